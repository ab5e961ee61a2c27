"""Inlining where no call can be redirected: the inner function asks a flag that the outer region sets.

Nothing on the way changes, so this is right whoever else runs that code. The flag is a
`jax.make_user_context`, since `jit` must not reuse a trace that was made for the other answer.
"""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import scope_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.spelling import import_name
from jaxfix.codemods.editing.transformers import Regroup, WrapInWith
from jaxfix.codemods.rules.nested_compute_on import memory_spaces
from jaxfix.codemods.rules.nested_compute_on.call_graph import CallGraph, Edge
from jaxfix.codemods.rules.nested_compute_on.flags import Flag, flag_asked_at, flags_set_at
from jaxfix.codemods.rules.nested_compute_on.inline import NO_CALL_SITE
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.placements import layer_placement
from jaxfix.codemods.rules.nested_compute_on.regions import Region, region_at
from jaxfix.codemods.rules.nested_compute_on.steps import moved_text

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


def inline_by_flag(graph: CallGraph, builder: FixBuilder, nesting: Nesting) -> None:
    analysis, site, outer = graph.analysis, nesting.edge.site, nesting.region.placement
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
    flags.update(_make_conditional(graph, builder, [*regions.values()]) for regions in inner.values())
    managers = []
    for path, name in sorted(flags - flags_set_at(analysis, site)):
        source = import_name(analysis.project, site.module, path)
        if path != site.module.path and (
            source is None or path in analysis.project.importers(site.module.path)
        ):
            raise Declined("the inner function's module cannot be imported here", reason="cannot-import")
        is_own = path == site.module.path
        managers.append(
            f"{name if is_own else builder.spell(site.module, site.node, f'{source}:{name}')}(True)"
        )
    _set_flags(builder, site, nesting.body.node, managers)


def _set_flags(builder: FixBuilder, site: Expr, region: ast.AST, managers: list[str]) -> None:
    module, statement = site.module, site.module.statement(site.node)
    if not isinstance(region, ast.Lambda):
        builder.transform(module, [statement], WrapInWith(*managers))
        return
    scope = scope_of(module, region)
    if scope is not scope_of(module, statement) or isinstance(scope.node, ast.ClassDef):
        raise Declined(*NO_CALL_SITE)
    name, result = builder.fresh_name(module, "_region"), f"return {moved_text(builder, module, region.body)}"
    template = f"def {name}({ast.unparse(region.args)}):\n    with {', '.join(managers)}:\n        BODY"
    builder.replace(module, region, name)
    builder.transform(module, [statement], Regroup((template, [result]), ("BODY", [0])))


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


def _make_conditional(graph: CallGraph, builder: FixBuilder, regions: list[Region]) -> Flag:
    """Wrap some placements of one module, and define the wrapper and the flag above the first."""
    context, module = graph.context, regions[0].module
    first = min((region.marker.node for region in regions), key=module.start)
    top = next(node for node in module.tree.body if node in module.ancestors(first))
    at, flag = Expr(module, first), builder.fresh_name(module, "in_outer_region")

    def spell(name: str) -> str:
        return builder.spell(module, top, name)

    decorators: dict[str, str] = {}
    for region in regions:
        plain, node, placement = (
            f"{spell('jax.jit')}(f)(*args, **kwargs)",
            region.marker.node,
            region.placement,
        )
        spaces = memory_spaces.spaces_of(context, placement)
        if not memory_spaces.is_all_device(spaces) or memory_spaces.is_host_in_play(context):
            plain = f"{spell('jax.device_put')}({plain}, {memory_spaces.spelled(builder, at, spaces)})"
        name = decorators[plain] = decorators.get(plain) or builder.fresh_name(module, "_unless_nested")
        if not isinstance(region.node, ast.Call) or len([*region.node.args, *region.node.keywords]) == 1:
            builder.wrap(module, getattr(region.node, "func", node), f"{name}(", ")")
        elif isinstance(region.function, Expr):
            builder.replace(module, region.function.node, "f")
            builder.wrap(module, node, f"{name}(lambda f: ", f")({region.function.text})")
    words = {"flag": flag, "wraps": spell("functools.wraps")}
    added = [f"{flag} = {spell('jax.make_user_context')}(False)"]
    added += (_DECORATOR.format(name=name, plain=plain, **words) for plain, name in decorators.items())
    builder.transform(module, [top], Regroup(("BODY", [*added, 0])))
    return module.path, flag
