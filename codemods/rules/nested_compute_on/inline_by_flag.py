"""Inlining where no call can be redirected: the inner function asks a flag that the outer region sets.

Nothing on the way changes, so this is right whoever else runs that code. The flag is a
`jax.make_user_context`, since `jit` must not reuse a trace that was made for the other answer.
"""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.skim import imported_on_the_way
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.spelling import import_name
from jaxfix.codemods.editing.transformers import Regroup
from jaxfix.codemods.rules.nested_compute_on import memory_spaces
from jaxfix.codemods.rules.nested_compute_on.call_graph import CallGraph, Edge
from jaxfix.codemods.rules.nested_compute_on.flags import Flag, flag_asked_at, flags_set_at
from jaxfix.codemods.rules.nested_compute_on.inline import NO_CALL_SITE
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.placements import layer_placement
from jaxfix.codemods.rules.nested_compute_on.regions import Region, region_at

Added = dict[tuple[Module, ast.stmt], list[str]]  # the definitions that go above a statement
_DECORATOR = '''\
def {name}(place):
    """Regions do not nest, so inside an outer one a function keeps the outer placement."""

    def decorate(f):
        placed = place(f)

        @{wraps}(f)
        def call(*args, **kwargs):
            if {flag}.value:
                return {plain}
            return placed(*args, **kwargs)

        return call

    return decorate'''
_WRAPPER = """\
def {name}(f):
    @{wraps}(f)
    def call(*args, **kwargs):
        {lookups}with {managers}:
            return f(*args, **kwargs)

    return call"""


def inline_by_flag(graph: CallGraph, builder: FixBuilder, nesting: Nesting) -> None:
    analysis, outer = graph.analysis, nesting.region.placement
    search = graph.search(outer, differentiated=True)
    below = (edge for body in search.bodies_below(nesting.edge) for edge in search.nesting_edges(body))
    is_deferred = any(edge.is_rule for edge in (nesting.edge, *below))  # until the block has ended
    if not outer.is_new or nesting.body is None or is_deferred:
        raise Declined(*NO_CALL_SITE)
    flags: set[Flag] = set()
    inner: dict[Module, dict[ast.AST, Region]] = {}
    for edge in search.last_edges(nesting.edge):
        if flag := flag_asked_at(analysis, edge.site):
            flags.add(flag)
        elif len(edge.placements) > 1 or (edge.callee and search.witness(edge.callee)):
            raise Declined("the inner region holds a third, which must be fixed first", reason="no-call-site")
        else:
            region = _region_of(graph, edge)
            inner.setdefault(region.module, {})[region.marker.node] = region
    if not flags and not inner:
        raise Declined(*NO_CALL_SITE)
    added: Added = {}
    for regions in inner.values():
        flags.add(_make_conditional(graph, builder, [*regions.values()], nesting.region, added))
    _set_flags(analysis, builder, nesting, sorted(flags - flags_set_at(analysis, nesting.edge.site)), added)
    for (module, statement), definitions in added.items():
        builder.transform(module, [statement], Regroup(("BODY", [*definitions, 0])))


def _set_flags(
    analysis: Analysis, builder: FixBuilder, nesting: Nesting, flags: list[Flag], added: Added
) -> None:
    """A function that is placed by a call may have other users, so a wrapper sets them for it."""
    region, module = nesting.region, nesting.region.module
    given = region.function if isinstance(region.function, Expr) else None
    at = _top(module, given.node) if given else module.statement(nesting.edge.site.node)
    lookups, names = [], []
    for path, name in flags:
        source = _source(analysis, module, path) if path != module.path else ""
        is_circular = source and module.path in imported_on_the_way(analysis.project, path)
        lookups += [f"from {source} import {name}"] if is_circular else []
        names.append(builder.spell(module, at, f"{source}:{name}") if source and not is_circular else name)
    managers = ", ".join(f"{name}(True)" for name in names)
    if not given:
        builder.transform(module, [at], Regroup(("\n".join([*lookups, f"with {managers}:\n    BODY"]), [0])))
        return
    name, wraps = builder.fresh_name(module, "_as_outer"), builder.spell(module, at, "functools.wraps")
    imports = "".join(f"{line}\n        " for line in lookups)
    builder.wrap(module, given.node, f"{name}(", ")")
    added.setdefault((module, at), []).append(
        _WRAPPER.format(name=name, wraps=wraps, lookups=imports, managers=managers)
    )


def _source(analysis: Analysis, module: Module, path: str) -> str:
    if source := import_name(analysis.project, module, path):
        return source
    raise Declined("the two regions' modules cannot import each other", reason="cannot-import")


def _top(module: Module, node: ast.AST) -> ast.stmt:
    return next(statement for statement in module.tree.body if statement in module.ancestors(node))


def _is_above(analysis: Analysis, one: Module, other: Module) -> bool:
    """Whether a module is a script or a user of the other, which therefore must not import it."""
    project = analysis.project
    if one is other or one.path in imported_on_the_way(project, other.path):
        return False
    return not project.importers(one.path) or other.path in imported_on_the_way(project, one.path)


def _region_of(graph: CallGraph, edge: Edge) -> Region:
    """Where the placement that an edge enters was applied."""
    context, body = graph.context, edge.callee
    markers = [Expr(body.module, d) for d in getattr(body.node, "decorator_list", ())] if body else []
    for layer in edge.through:
        if layer_placement(context, layer) and isinstance(given := layer.function, Expr):
            markers = [given.at(call) for call in [given.module.enclosing(given.node, ast.Call)] if call]
    region = next(filter(None, (region_at(context, marker) for marker in markers)), None)
    if region is None or not region.placement.is_new:
        raise Declined(*NO_CALL_SITE)
    return region


def _make_conditional(
    graph: CallGraph, builder: FixBuilder, regions: list[Region], outer: Region, added: Added
) -> Flag:
    """Wrap some placements of one module, and define the wrapper and the flag above the first."""
    context, module = graph.context, regions[0].module
    first = min((region.marker.node for region in regions), key=module.start)
    top, at = _top(module, first), Expr(module, first)
    home = outer.module if _is_above(graph.analysis, module, outer.module) else module
    place = top if home is module else _top(home, outer.marker.node)
    flag = asked = builder.fresh_name(home, "in_outer_region")
    if home is not module:
        asked = builder.spell(module, top, f"{_source(graph.analysis, module, home.path)}:{flag}")

    def spell(name: str) -> str:
        return builder.spell(module, top, name)

    decorators: dict[str, str] = {}
    for region in regions:
        plain, node = f"{spell('jax.jit')}(f)(*args, **kwargs)", region.marker.node
        spaces = memory_spaces.spaces_of(context, region.placement)
        if not memory_spaces.is_all_device(spaces) or memory_spaces.is_host_in_play(context):
            plain = f"{spell('jax.device_put')}({plain}, {memory_spaces.spelled(builder, at, spaces)})"
        name = decorators[plain] = decorators.get(plain) or builder.fresh_name(module, "_unless_nested")
        if not isinstance(region.node, ast.Call) or len([*region.node.args, *region.node.keywords]) == 1:
            builder.wrap(module, getattr(region.node, "func", node), f"{name}(", ")")
        elif isinstance(region.function, Expr):
            builder.replace(module, region.function.node, "f")
            builder.wrap(module, node, f"{name}(lambda f: ", f")({region.function.text})")
    words = {"flag": asked, "wraps": spell("functools.wraps")}
    texts = (_DECORATOR.format(name=name, plain=plain, **words) for plain, name in decorators.items())
    added.setdefault((home, place), []).append(
        f"{flag} = {builder.spell(home, place, 'jax.make_user_context')}(False)"
    )
    added.setdefault((module, top), []).extend(texts)
    return home.path, flag
