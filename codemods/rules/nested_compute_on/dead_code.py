"""The calls that never reach lowering, which is where the new form looks for nesting."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import Layer, Target, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.frames import merged
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import user_of
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, scope_for, scope_of
from jaxfix.codemods.analysis.values import Attribute, Call, Const, Expr, Frame, Function
from jaxfix.codemods.models.jax import TREE_MAPS

METADATA = frozenset({"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "weak_type", "aval"})
_READS_METADATA = frozenset(
    {"builtins.len", "builtins.isinstance", "jax.typeof", "jax.eval_shape", "jax.numpy.finfo"}
    | {
        f"{numpy}.{name}"
        for numpy in ("numpy", "jax.numpy")
        for name in ("shape", "ndim", "size", "result_type")
    }
    | {f"jax.numpy.{name}_like" for name in ("zeros", "ones", "empty", "full")}
)
_PURE = ("jax.numpy.", "jax.nn.", "jax.lax.", "jax.scipy.", "jax.device_put", "builtins.sum", "builtins.abs")
_PRINTS = ("builtins.print", "logging.", "absl.logging.")  # they show a tracer, which has no value yet
_EFFECTS = ("jax.debug.", "jax.experimental.io_callback", "jax.experimental.checkify.", "jax.ref.")
_STORES = ("append", "extend", "update")
_PASSES_ON = (
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute, ast.Subscript, ast.Tuple, ast.List, ast.Dict),
    *(ast.IfExp, ast.ListComp, ast.DictComp, ast.GeneratorExp, ast.FormattedValue, ast.JoinedStr),
)
# JAX prunes the unused results of these one by one.
_PRUNED = frozenset(
    {"jax.jit", "jax.vmap", "jax.checkpoint", "jax.remat", "jax.lax.cond", "jax.lax.switch", "jax.lax.map"}
)

Path = tuple[object, ...]  # the keys that lead to a value within tuples and dicts
ANYWHERE: Path = ()


class _Flow(NamedTuple):
    """An expression that holds the value being followed."""

    expr: Expr
    path: Path = ANYWHERE


def is_dropped(
    analysis: Analysis, site: Expr, through: Sequence[Layer], has_effects: Callable[[], bool]
) -> bool:
    if any(Trait.ONLY_TRACES in layer.traits for layer in through) or is_evaluated_early(analysis, site):
        return True
    return not is_used(analysis, site) and not has_effects()


def is_effect(analysis: Analysis, module: Module, node: ast.AST) -> bool:
    """Whether a node may keep a computation alive without returning it."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Global() | ast.Nonlocal():
            return True
        case ast.Call(func):
            is_stored = isinstance(module.parent(node), ast.Expr) and last_word(func) in _STORES
            return is_stored or analysis.name(Expr(module, func)).startswith(_EFFECTS)
    return False


def is_evaluated_early(analysis: Analysis, site: Expr) -> bool:
    if b"ensure_compile_time_eval" not in site.module.code:
        return False
    for node in site.module.ancestors(site.node):
        markers = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
        for marker in (*markers, *getattr(node, "decorator_list", ())):
            called = marker.func if isinstance(marker, ast.Call) else marker
            if analysis.name(site.at(called)) == "jax.ensure_compile_time_eval":
                return True
    return False


def seen_through(layers: Sequence[Layer], path: Path) -> Path:
    """Where a part of a function's result is found in the result of its transforms."""
    for layer in reversed(layers):
        is_second = path[:1] == (1,)  # the auxiliary data of a loss, or the stacked output of a scan
        if is_second and layer.name == "jax.value_and_grad":
            path = (0, *path)
        elif not (layer.name in _PRUNED or (is_second and layer.name in ("jax.grad", "jax.lax.scan"))):
            return ANYWHERE
    return path


def is_used(analysis: Analysis, site: Expr, path: Path = ANYWHERE) -> bool:
    """Whether a part of a call's value, rather than its shape, may get out of its function."""
    return next(_exits(analysis, _Flow(site, path)), None) is not None


def exits(analysis: Analysis, site: Expr, path: Path) -> set[Path]:
    """Where in the result of its function a part of a call's value may end up."""
    return set(_exits(analysis, _Flow(site, path)))


def _exits(analysis: Analysis, start: _Flow) -> Iterator[Path]:
    pending, seen = [start], {start}
    owner = function_of(start.expr.module, start.expr.node)
    calls: dict[Frame | None, Expr] = {}  # for each helper that the value is handed to, its call
    for flow in pending:
        if owner and _returned_by(flow.expr) is owner and flow.expr.frame not in calls:
            yield flow.path
            continue
        following = _consumers(analysis, flow, calls)
        if following is None or not analysis.fuel.spend(*flow.expr[:2]):
            yield ANYWHERE
            return
        pending += [consumer for consumer in following if consumer not in seen]
        seen.update(following)


def _returned_by(expr: Expr) -> FunctionNode | None:
    parent = expr.module.parent(expr.node)
    if isinstance(parent, ast.Return):
        return function_of(expr.module, parent)
    return parent if isinstance(parent, ast.Lambda) else None


def _consumers(analysis: Analysis, flow: _Flow, calls: dict[Frame | None, Expr]) -> list[_Flow] | None:
    """The expressions that a value flows into; None if it may go anywhere."""
    (expr, path), parent = flow, user_of(flow.expr)
    if not isinstance(getattr(parent, "ctx", ast.Load()), ast.Load):
        return None
    match parent:
        case ast.Expr() | ast.Delete() | ast.Compare(_, [ast.Is() | ast.IsNot()]):
            return []
        case ast.Attribute(_, name) if name in METADATA:
            return []
        case ast.Call():
            found = _in_call(analysis, expr, parent, calls)
            return None if found is None else [*map(_Flow, found)]
        case ast.Return() | ast.Lambda():
            is_own = expr.frame and expr.frame.function.node is _returned_by(expr)
            return [_Flow(calls[expr.frame])] if is_own and expr.frame in calls else None
        case ast.Assign(names):
            return _reads_of(expr, [(name, path) for name in names])
        case ast.AnnAssign(target) | ast.AugAssign(target):
            return _reads_of(expr, [(target, ANYWHERE)])
        case ast.Tuple(items) if not _has_star(items):
            return [_Flow(expr.at(parent), (items.index(expr.node), *path))]
        case ast.Dict(keys, values) if expr.node in values:
            key = keys[values.index(expr.node)]
            if isinstance(key, ast.Constant) and isinstance(key.value, str):
                return [_Flow(expr.at(parent), (key.value, *path))]
        case ast.Subscript(base, index) if base is expr.node and path:
            match analysis.value(expr.at(index)):
                case Const(str() | int() as chosen) if isinstance(chosen, str) or chosen >= 0:
                    return [_Flow(expr.at(parent), path[1:])] * (chosen == path[0])
    return [_Flow(expr.at(parent))] if isinstance(parent, _PASSES_ON) else None


def _has_star(items: list[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def _in_call(
    analysis: Analysis, expr: Expr, node: ast.Call, calls: dict[Frame | None, Expr]
) -> list[Expr] | None:
    site = expr.at(node)
    if expr.node is node.func:
        return [site]
    call = analysis.call(site)
    if call.name in TREE_MAPS and call.args and expr in call.args[1:]:
        call = merged(Call(analysis.value(call.args[0]), call.args[1:], site=site))
    maker = call.func.base if isinstance(call.func, Attribute) else call  # as in `getLogger().info(y)`
    is_printed = isinstance(maker, Call) and maker.name.startswith(_PRINTS)
    if is_printed or (call.name in _READS_METADATA and call.args[:1] == (expr,)):
        return []
    if call.name.startswith(_PURE) and call.name not in analysis.models.drivers:
        return [site]
    match list(targets(analysis, call)):
        case [Target(Call(Function() as function) as inner, through)]:
            frame = analysis.frame(function, inner)
        case _:
            return None
    calls[frame] = site
    table = scope_for(function.module, function.node).table
    parameters = [table[name][0] for name, given in frame.arguments.items() if given == expr]
    reads = [Expr(given.module, read, frame) for given in parameters for read in uses_of(given)]
    return reads + [site] * bool(through) if parameters else None  # a transform may keep what it is given


def _reads_of(at: Expr, targets: list[tuple[ast.expr, Path]]) -> list[_Flow] | None:
    """The reads of the local names to which an assignment gives the value."""
    module, reads = at.module, []
    for target, path in targets:
        if isinstance(target, ast.Tuple | ast.List):
            is_told_apart = bool(path) and not _has_star(target.elts)
            for index, part in enumerate(target.elts):
                if not is_told_apart or index == path[0]:
                    name = part.value if isinstance(part, ast.Starred) else part
                    targets.append((name, path[1:] if is_told_apart else ANYWHERE))
            continue
        binding = binding_of(module, target) if isinstance(target, ast.Name) else None
        is_local = isinstance(function_of(module, target), FunctionNode)
        if (
            binding is None
            or not is_local
            or scope_of(module, target).owner(binding.name) is not binding.scope
        ):
            return None
        reads += [_Flow(at.at(read), path) for read in uses_of(binding)]
    return reads
