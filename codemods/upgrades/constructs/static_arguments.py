"""`jax.jit` raises for a static or donated argument that the function does not have. It used to warn."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import Expr, Function
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import PJIT, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, live_uses
from jaxfix.codemods.upgrades.constructs.arguments import Stage

_RAISES = (0, 4, 27)
_OPTIONS = [f"{kind}_arg{form}" for kind in ("static", "donate") for form in ("names", "nums")]
_ADVICE = "Take it out, or correct it if a parameter was renamed."


def check(context: Context, module: Module) -> Iterator[Finding]:
    for use in live_uses(context, module, ["jax.jit", PJIT]) if context.settings.target >= _RAISES else ():
        for stage in arguments.stages(context.analysis, use):
            keywords = [keyword for keyword in stage.call.keywords if keyword.arg in _OPTIONS]
            function = _jitted(context, stage) if keywords else None
            for keyword in keywords if function else ():
                listed = context.analysis.constant(Expr(stage.module, keyword.value), ())
                entries = listed if isinstance(listed, tuple | frozenset) else (listed,)
                if function and (stale := [entry for entry in entries if _is_stale(function.args, entry)]):
                    lists = f"{keyword.arg} lists {', '.join(map(repr, stale))}, which the function lacks."
                    problem = f"{lists} That raises from JAX 0.4.27."
                    rewrite = partial(_rewrite, stage, keyword, stale)
                    yield answer(context, stage.module, keyword, problem, rewrite, _ADVICE)


def _jitted(context: Context, stage: Stage) -> FunctionNode | None:
    """The function, if nothing stands between it and `jit` that may change its signature."""
    holder = stage.module.parent(stage.call)
    if isinstance(holder, ast.FunctionDef):
        return holder if holder.decorator_list[-1:] == [stage.call] else None
    given = stage.argument(0)
    value = context.analysis.value(given) if given else None
    is_bare = isinstance(value, Function) and not getattr(value.node, "decorator_list", ())
    return value.node if isinstance(value, Function) and is_bare else None


def _is_stale(signature: ast.arguments, entry: object) -> bool:
    if isinstance(entry, str):
        return not signature.kwarg and entry not in [
            node.arg for node in signature.args + signature.kwonlyargs
        ]
    count = len(signature.posonlyargs + signature.args)
    return isinstance(entry, int) and not signature.vararg and not -count <= entry < count


def _rewrite(stage: Stage, keyword: ast.keyword, stale: list[object], builder: FixBuilder) -> Remedy:
    module, value = stage.module, keyword.value
    items = value.elts if isinstance(value, ast.Tuple | ast.List | ast.Set) else [value]
    if not all(isinstance(item, ast.Constant) for item in items):
        raise Declined("the list is not written out here", "not-written-out")
    kept = [module.text(item) for item in items if ast.literal_eval(item) not in stale]
    # Alone, either of `_argnames` and `_argnums` is derived from the other.
    has_partner = sum((other.arg or "")[:6] == (keyword.arg or "")[:6] for other in stage.call.keywords) > 1
    if kept or has_partner:
        text = (
            f"[{', '.join(kept)}]"
            if isinstance(value, ast.List)
            else f"({', '.join(kept)}{',' * (len(kept) == 1)})"
        )
        builder.replace(module, value, text)
    else:
        builder.edit_arguments(module, stage.call, remove=[keyword])
    return Remedy("It had no effect, so the fix takes it out.")
