"""What the findings say."""

from __future__ import annotations

import ast
import textwrap

from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.values import External, Function
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.placements import Placement, is_same_place
from jaxfix.codemods.rules.nested_compute_on.regions import Region

_AT_LOWERING = "ValueError: Nesting `compute_on` with different compute types is not allowed"
_ON_ENTRY = "NotImplementedError: Nesting `compute_on` with different compute types is not supported yet"
RETRACED = " The new parts are defined inside the function, so outside `jit` each call compiles them again."
BY_FLAG = " The region sets a flag that the inner function asks, so nothing between the two changes."


def problem(nesting: Nesting) -> str:
    outer, inner = nesting.region.placement, nesting.inner
    raises = f'JAX raises "{_AT_LOWERING if outer.is_new else _ON_ENTRY}"'
    if nesting.is_guess:
        return f"`{_callee(nesting, 0)}` may be what enters a region inside {_outer(nesting)}. {raises}."
    way = f" It is reached by way of `{_callee(nesting, 0)}`." if len(nesting.path) > 1 else ""
    same = ", even for equal types" if outer.is_new and outer.kind == inner.kind and outer.kind else ""
    runs = "may run" if nesting.is_possible else "runs"
    return f"{_inner(nesting)} {runs} inside {_outer(nesting)}.{way} {raises}{same}."


def unexplained(region: Region) -> str:
    return (
        f"JAX refused a region inside this {_kind(region.placement, 'compute_on')} region. "
        "No call written in it explains that. Look for an overloaded operator or an attribute that computes, "
        "and run that outside the region."
    )


def hoisted(nesting: Nesting, caveat: str) -> str:
    how = "splits the outer region" if nesting.region.placement.is_new else "closes the outer block"
    return f"The fix hoists it out and {how} round it; {caveat or 'both placements are kept'}."


def inlined(context: Context, nesting: Nesting, unhoistable: str, caveat: str) -> str:
    outer, inner = nesting.region.placement, nesting.inner
    if is_same_place(context, outer, inner) and not caveat:
        return "The fix inlines its body, which loses no placement."
    lost = _kind(inner, "inner") + " placement" + " and its compiler_options" * (inner.options is not None)
    why = f"It cannot be hoisted ({unhoistable}), so the" if unhoistable else "The"
    others = (
        f"; {caveat}"
        if caveat
        else "; other callers keep theirs" * bool(nesting.body and nesting.path[-1].target)
    )
    cost = f"here it runs under the outer placement and loses the {lost}{others}"
    return f"{why} fix inlines its body: {cost}."


def not_fixed(unhoistable: str, uninlinable: str) -> str:
    if not uninlinable:
        hint = "`--compute-on inline` runs its body under the outer placement"
        return f"It cannot be hoisted: {unhoistable}. {hint}."
    hoisting = f"it cannot be hoisted ({unhoistable}) or" if unhoistable else "it cannot be"
    return (
        f"No fix: {hoisting} inlined ({uninlinable}). "
        "Call it outside the region, or give the region an unplaced version of it."
    )


def _kind(placement: Placement, otherwise: str) -> str:
    return f'"{placement.kind}"' if placement.kind else otherwise


def _outer(nesting: Nesting) -> str:
    name = getattr(nesting.body.node if nesting.body else nesting.region.node, "name", "")
    return f"the {_kind(nesting.region.placement, 'outer')} region" + f" of `{name}`" * bool(name)


def _inner(nesting: Nesting) -> str:
    kind = _kind(nesting.inner, "compute_on")
    if nesting.path[-1].target is None or nesting.body is None:
        return f"A {kind} region"
    return f"`{_callee(nesting, -1)}`, a {kind} region,"


def _callee(nesting: Nesting, index: int) -> str:
    """The function that an edge runs: as the call spells it, or by its own name if it was handed on."""
    edge = nesting.path[index]
    site = edge.site
    node = site.node.func if isinstance(site.node, ast.Call) else site.node
    bindings = reaching(site.module, node.id, node) if isinstance(node, ast.Name) else []
    is_handed_on = (
        isinstance(node, ast.Call | ast.Subscript)
        or any(binding.kind in ("parameter", "loop") for binding in bindings)
        or any(binding.kind == "assign" and binding.scope.parent for binding in bindings)
        or any(layer.call.site == site for layer in edge.through)
    )
    function = edge.target.call.func if edge.target and is_handed_on else None
    name = function.name if isinstance(function, Function | External) else ""
    is_telling = name and not name.startswith(("<", "__"))
    return name if is_telling else textwrap.shorten(ast.unparse(node), 60, placeholder="...")
