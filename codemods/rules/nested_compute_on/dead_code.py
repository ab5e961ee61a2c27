"""The calls that never reach lowering, which is where the new form looks for nesting."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from jaxfix.codemods.analysis.calls import Layer
from jaxfix.codemods.analysis.evaluator import Evaluator
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, scope_of, uses_of
from jaxfix.codemods.analysis.values import Expr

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
_PURE = ("jax.numpy.", "jax.nn.")
_EFFECTS = ("jax.debug.", "jax.experimental.io_callback", "jax.experimental.checkify.", "jax.ref.")
_PASSES_ON = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Attribute, ast.Subscript, ast.Tuple, ast.List)


def is_dropped(
    evaluator: Evaluator, site: Expr, through: Sequence[Layer], has_effects: Callable[[], bool]
) -> bool:
    if any(layer.name in _ONLY_TRACING for layer in through) or _is_evaluated_early(evaluator, site):
        return True
    return not _is_used(evaluator, site) and not has_effects()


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


def _is_evaluated_early(evaluator: Evaluator, site: Expr) -> bool:
    if b"ensure_compile_time_eval" not in site.module.code:
        return False
    for node in site.module.ancestors(site.node):
        markers = [item.context_expr for item in node.items] if isinstance(node, ast.With) else []
        for marker in (*markers, *getattr(node, "decorator_list", ())):
            called = marker.func if isinstance(marker, ast.Call) else marker
            if evaluator.name(site.at(called)) == "jax.ensure_compile_time_eval":
                return True
    return False


def _is_used(evaluator: Evaluator, site: Expr) -> bool:
    """Whether the value of a call, rather than its shape, may get out of its function."""
    pending: list[ast.AST] = [site.node]
    seen = set(pending)
    for node in pending:
        following = _consumers(evaluator, site, node)
        if following is None:
            return True
        pending += [consumer for consumer in following if consumer not in seen]
        seen.update(following)
    return False


def _consumers(evaluator: Evaluator, site: Expr, node: ast.AST) -> Sequence[ast.AST] | None:
    """The nodes that a node's value flows into; None if it may go anywhere."""
    parent = site.module.parent(node)
    if isinstance(parent, ast.Expr) or (isinstance(parent, ast.Attribute) and parent.attr in METADATA):
        return []
    if isinstance(parent, _PASSES_ON):
        return [parent] if isinstance(getattr(parent, "ctx", ast.Load()), ast.Load) else None
    if isinstance(parent, ast.Call):
        name = evaluator.name(site.at(parent.func))
        if name in _READS_METADATA and (node is parent.args[0] if parent.args else False):
            return []
        return [parent] if node is parent.func or name.startswith(_PURE) else None
    if isinstance(parent, ast.Assign):
        return _reads_of(site.module, parent.targets)
    return _reads_of(site.module, [parent.target]) if isinstance(parent, ast.AnnAssign) else None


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
