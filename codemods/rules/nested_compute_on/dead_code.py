"""The calls that never reach lowering, which is where the new form looks for nesting."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from itertools import compress

from jaxfix.codemods.analysis.calls import Layer, Target, invocations, targets
from jaxfix.codemods.analysis.evaluator import Evaluator, merged
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, scope_for, scope_of, uses_of
from jaxfix.codemods.analysis.transforms import DRIVERS
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function

METADATA = frozenset({"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "weak_type", "aval"})
ARRAY_METHODS = frozenset(
    """add all any argmax argmin argsort astype clip conj copy cumprod cumsum diagonal dot flatten get max
    mean min multiply prod ravel repeat reshape round set sort squeeze std sum swapaxes take trace transpose
    var""".split()  # noqa: SIM905
)
_ONLY_TRACING = frozenset({"jax.eval_shape", "jax.make_jaxpr", ".lower", ".trace", ".eval_shape"})
_READS_METADATA = frozenset(
    {"builtins.len", "builtins.isinstance", "builtins.print", "jax.typeof", "jax.eval_shape"}
    | {
        f"{numpy}.{name}"
        for numpy in ("numpy", "jax.numpy")
        for name in ("shape", "ndim", "size", "result_type")
    }
    | {f"jax.numpy.{name}_like" for name in ("zeros", "ones", "empty", "full")}
)
_PURE = ("jax.numpy.", "jax.nn.", "jax.lax.", "jax.scipy.", "jax.device_put")
_TREE_MAPS = ("jax.tree.map", "jax.tree_util.tree_map")
_MOST_NODES = 400
_EFFECTS = ("jax.debug.", "jax.experimental.io_callback", "jax.experimental.checkify.", "jax.ref.")
_PASSES_ON = (
    ast.BinOp,
    ast.UnaryOp,
    ast.Compare,
    ast.Attribute,
    ast.Subscript,
    ast.Tuple,
    ast.List,
    ast.Dict,
    ast.FormattedValue,
    ast.JoinedStr,
)


def is_dropped(
    evaluator: Evaluator, site: Expr, through: Sequence[Layer], has_effects: Callable[[], bool]
) -> bool:
    if any(layer.name in _ONLY_TRACING for layer in through) or is_evaluated_early(evaluator, site):
        return True
    return not is_used(evaluator, site) and not has_effects()


def is_effect(evaluator: Evaluator, module: Module, node: ast.AST) -> bool:
    """Whether a node may keep a computation alive without returning it."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Global() | ast.Nonlocal():
            return True
        case ast.Call(func):
            is_statement = isinstance(module.parent(node), ast.Expr) and last_word(func) in (
                "append",
                "extend",
                "update",
            )
            return is_statement or evaluator.name(Expr(module, func, None)).startswith(_EFFECTS)
    return False


def is_evaluated_early(evaluator: Evaluator, site: Expr) -> bool:
    if b"ensure_compile_time_eval" not in site.module.code:
        return False
    for node in site.module.ancestors(site.node):
        markers = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
        for marker in (*markers, *getattr(node, "decorator_list", ())):
            called = marker.func if isinstance(marker, ast.Call) else marker
            if evaluator.name(site.at(called)) == "jax.ensure_compile_time_eval":
                return True
    return False


def ignored_results(evaluator: Evaluator, site: Expr) -> list[ast.expr]:
    """The `b` of a callee's `return a, b`, when it is called as `y, _ = f(x)`."""
    match site.module.parent(site.node):
        case ast.Assign([ast.Tuple(names)]) if len(runs := invocations(evaluator, site)) == 1:
            is_flat = not any(isinstance(name, ast.Starred) for name in names)
            unread = [is_flat and _reads_of(site.module, [name]) == [] for name in names]
            tuples = [r.elts for r in returns_of(runs[0].function.node) or () if isinstance(r, ast.Tuple)]
            return [p for parts in tuples if len(parts) == len(names) for p in compress(parts, unread)]
    return []


def is_used(evaluator: Evaluator, site: Expr, ignored: Sequence[ast.expr] = ()) -> bool:
    """Whether the value of a call, rather than its shape, may get out of its function."""
    pending, seen = [site], {site}
    exits: dict[Frame | None, Expr] = {}  # for each helper that the value is handed to, its call
    for expr in pending:
        following = [] if expr.node in ignored else _consumers(evaluator, expr, exits)
        if following is None or len(pending) > _MOST_NODES:
            return True
        pending += [consumer for consumer in following if consumer not in seen]
        seen.update(following)
    return False


def _consumers(evaluator: Evaluator, expr: Expr, exits: dict[Frame | None, Expr]) -> list[Expr] | None:
    """The expressions that a value flows into; None if it may go anywhere."""
    module, node = expr.module, expr.node
    parent = module.parent(node)
    parent = module.parent(parent) if isinstance(parent, ast.keyword) else parent
    reads: list[ast.Name] | None = None
    match parent:
        case ast.Expr() | ast.Delete():
            return []
        case ast.Attribute(_, name) if name in METADATA:
            return []
        case ast.Call():
            return _in_call(evaluator, expr, parent, exits)
        case ast.Return() | ast.Lambda():
            is_own = expr.frame and expr.frame.function.node is (
                parent if isinstance(parent, ast.Lambda) else function_of(module, parent)
            )
            return [exits[expr.frame]] if is_own and expr.frame in exits else None
        case ast.Assign(names):
            reads = _reads_of(module, names)
        case ast.AnnAssign(target) | ast.AugAssign(target):
            reads = _reads_of(module, [target])
        case _ if isinstance(parent, _PASSES_ON):
            return [expr.at(parent)] if isinstance(getattr(parent, "ctx", ast.Load()), ast.Load) else None
    return None if reads is None else [expr.at(read) for read in reads]


def _in_call(
    evaluator: Evaluator, expr: Expr, node: ast.Call, exits: dict[Frame | None, Expr]
) -> list[Expr] | None:
    site = expr.at(node)
    if expr.node is node.func:
        return [site]
    call = evaluator.call(site)
    if call.name in _TREE_MAPS and call.args and expr in call.args[1:]:
        call = merged(Call(evaluator.value(call.args[0]), call.args[1:], site=site))
    if call.name in _READS_METADATA and (call.args[:1] == (expr,) or call.name == "builtins.print"):
        return []
    if call.name.startswith(_PURE) and call.name not in DRIVERS:
        return [site]
    match list(targets(evaluator, call)):
        case [Target(Call(Function() as function) as inner, through)]:
            frame = evaluator.frame(function, inner)
        case _:
            return None
    exits[frame] = site
    table = scope_for(function.module, function.node).table
    parameters = [table[name][0] for name, given in frame.arguments.items() if given == expr]
    reads = [Expr(given.module, read, frame) for given in parameters for read in uses_of(given)]
    return reads + [site] * bool(through) if parameters else None  # a transform may keep what it is given


def _reads_of(module: Module, targets: list[ast.expr]) -> list[ast.Name] | None:
    reads = []
    for target in targets:
        for node in target.elts if isinstance(target, ast.Tuple | ast.List) else [target]:
            binding = binding_of(module, node) if isinstance(node, ast.Name) else None
            is_local = isinstance(function_of(module, node), FunctionNode)
            if (
                binding is None
                or not is_local
                or scope_of(module, node).owner(binding.name) is not binding.scope
            ):
                return None
            reads += uses_of(binding)
    return reads
