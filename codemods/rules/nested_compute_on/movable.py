"""Whether a nested call can leave its region: it must run once, always, and take no other work along."""

from __future__ import annotations

import ast
from contextlib import suppress

from jaxfix.codemods.analysis.calls import targets, wrapped_functions
from jaxfix.codemods.analysis.flow import calls_in, evaluated, statements_of
from jaxfix.codemods.analysis.frames import is_running
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.scopes import Comprehension
from jaxfix.codemods.analysis.values import Attribute, Call, Expr, Frame, Function
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.effects import effect_in
from jaxfix.codemods.rules.nested_compute_on.members import overriding_class, property_call
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting, block_of
from jaxfix.codemods.rules.nested_compute_on.placements import block_placement, layer_placement

# Transforms that add no operation of their own to a placed function.
TRANSPARENT = (
    "jax.jit",
    "jax.vmap",
    "jax.checkpoint",
    "jax.remat",
    "jax.named_call",
    "jax.ad_checkpoint.checkpoint",
)
_MOVES_WITH_IT = (*TRANSPARENT, "jax.grad", "jax.value_and_grad", "builtins.staticmethod")
ARRAY_ATTRIBUTES = ("T", "mT", "real", "imag")  # which compute another array
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Return, ast.Expr)


def check_movable(context: Context, nesting: Nesting) -> None:
    body, site = nesting.body, nesting.edge.site
    if body is None:
        raise Declined("both placements are on one function", reason="not-a-call")
    if not nesting.is_general and nesting.region.placement.is_new:
        raise Declined("only some callers make it a placed function", reason="depends-on-caller")
    if nesting.region.placement.is_optional or nesting.inner.is_optional:
        raise Declined("one of the two placements is not always entered", reason="conditional")
    is_block = nesting.edge.target is None and not nesting.is_guess
    if nesting.edge.is_rule:
        raise Declined("it runs in a derivative rule", reason="not-a-call")
    if nesting.edge.target and not isinstance(site.node, ast.Call):
        raise Declined("it runs in a property or an operator", reason="not-a-call")
    _check_runs_once(context, site, body.node, is_block=is_block, is_new=nesting.region.placement.is_new)
    if is_block:
        if nesting.region.placement.is_new:
            raise Declined("a block cannot leave a traced function", reason="not-a-call")
        if not only_sets_up(context, site, block_of(nesting.edge), but=site.node):
            raise Declined("the inner `with` does more than place", reason="other-block")
        return
    if not nesting.is_guess and not (nesting.edge.is_observed and nesting.edge.placements):
        _check_moves_whole(context, site if nesting.is_general else site._replace(frame=None))
    _check_order(context, site)


def _check_runs_once(context: Context, site: Expr, owner: ast.AST, *, is_block: bool, is_new: bool) -> None:
    child: ast.AST = site.node
    for parent in site.module.ancestors(site.node):
        if parent is owner:
            return
        is_conditional = (
            (isinstance(parent, ast.IfExp) and child is not parent.test)
            or (isinstance(parent, ast.BoolOp) and child is not parent.values[0])
            or isinstance(
                parent, ast.If | ast.Match | ast.match_case | ast.Try | ast.ExceptHandler | ast.Assert
            )
        )
        if is_conditional:
            raise Declined("it is in a branch", reason="conditional")
        if isinstance(parent, Comprehension | ast.For | ast.While):
            raise Declined("it is in a loop", reason="in-a-loop")
        is_own_block = is_block and isinstance(child, ast.withitem)
        is_block_round_it = isinstance(parent, ast.stmt) and not (isinstance(parent, _SIMPLE) or is_own_block)
        is_kept = (
            isinstance(parent, ast.With) and child in parent.body and only_sets_up(context, site, parent)
        )
        if is_block_round_it and not (is_kept and (not is_new or _is_label(context, site, parent))):
            raise Declined("it is inside another block", reason="other-block")
        child = parent


def only_sets_up(context: Context, at: Expr, block: ast.With, but: ast.expr | None = None) -> bool:
    """Whether a block's managers compute and place nothing, as `jax.named_scope("a")` or a mesh."""
    for manager in (item.context_expr for item in block.items if item.context_expr is not but):
        value = context.analysis.value(at.at(manager))
        if (
            not (isinstance(value, Call) and value.name.startswith("jax."))
            or block_placement(context, at.at(manager))
            or calls_in(*arguments_of(manager))
        ):
            return False
    return True


def _is_label(context: Context, site: Expr, block: ast.AST) -> bool:
    managers = [item.context_expr for item in block.items] if isinstance(block, ast.With) else []
    calls = (manager.func if isinstance(manager, ast.Call) else manager for manager in managers)
    return {context.analysis.name(site.at(call)) for call in calls} == {"jax.named_scope"}


def _check_moves_whole(context: Context, site: Expr) -> None:
    analysis = context.analysis
    assert isinstance(site.node, ast.Call)
    if not is_plain(context, site.at(site.node.func), builds_functions=True):
        raise Declined("making the function takes operations of the outer region", reason="takes-other-work")
    if reason := overriding_class(context, site.at(site.node.func)):
        raise Declined(reason, reason="overridden")
    for target in targets(analysis, analysis.call(site)):
        for layer in target.through:
            if layer_placement(context, layer):
                break
            if layer.name not in _MOVES_WITH_IT:
                raise Declined(f"it is run by {layer.name or 'a decorator'}", reason="takes-other-work")
        else:
            function = target.call.func
            if (
                not isinstance(function, Function)
                or is_running(function, site)
                or not analysis.fuel.spend(*site[:2], 20)
            ):
                raise Declined(
                    "it is only one of several functions that may be called there", reason="takes-other-work"
                )
            _check_forwards(context, analysis.frame(function, target.call))


def _check_forwards(context: Context, frame: Frame) -> None:
    """A helper moves only if all that it does is done in regions."""
    function = frame.function
    node, module = function.node, function.module
    for statement in [ast.Return(node.body)] if isinstance(node, ast.Lambda) else statements_of(node):
        match statement:
            case ast.With([item]) if block_placement(context, Expr(module, item.context_expr, frame)):
                continue
            case ast.Return(ast.expr() as value) | ast.Assign([ast.Name()], value):
                if is_plain(context, expr := Expr(module, value, frame)):
                    continue
                if isinstance(value, ast.Call) and all(
                    is_plain(context, expr.at(a)) for a in arguments_of(value)
                ):
                    with suppress(Declined):
                        _check_moves_whole(context, expr)
                        continue
        raise Declined(f"{function.name} has operations of its own", reason="takes-other-work")


def is_plain(context: Context, expr: Expr, *, builds_functions: bool = False) -> bool:
    """Whether an expression only names things, so that it matters to no placement where it is evaluated."""
    if context.analysis.constant(expr) is not None and not calls_in(expr.node):
        return True
    for node in evaluated(expr.node):
        if isinstance(node, ast.Call):
            name = context.analysis.name(expr.at(node.func))
            if not builds_functions or name.startswith(("jax.numpy.", "jax.lax.", "jax.nn.")):
                return False
        elif isinstance(node, ast.Attribute) and (
            node.attr in ARRAY_ATTRIBUTES or (not builds_functions and is_computed(context, expr.at(node)))
        ):
            return False
        elif isinstance(node, ast.Subscript) and not builds_functions:
            is_key = isinstance(node.slice, ast.Constant) and isinstance(node.slice.value, str)
            if not is_key and not (isinstance(node.value, ast.Attribute) and node.value.attr == "shape"):
                return False
        elif isinstance(node, ast.BinOp | ast.Compare | ast.NamedExpr | ast.IfExp | Comprehension) or (
            isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.Constant)
        ):
            return False
    return True


def is_computed(context: Context, read: Expr) -> bool:
    """Whether an attribute is a property with operations. On an unknown object, its name has to tell."""
    assert isinstance(read.node, ast.Attribute)
    module, name = read.module, read.node.attr
    getters: list[ast.AST] = []
    if getter := property_call(context.analysis, read):
        getters += [function.node for function in wrapped_functions(context.analysis, getter.func)]
    elif b"property" in module.code and isinstance(context.analysis.value(read), Attribute):
        for node in module.statements_with(name, ast.FunctionDef):
            getters += [node] * (node.name == name and "property" in map(last_word, node.decorator_list))
    return any(isinstance(node, ast.Call | ast.BinOp) for root in getters for node in ast.walk(root))


def _check_order(context: Context, site: Expr) -> None:
    """The call will run before the rest of its statement, which must not notice."""
    module, analysis = site.module, context.analysis
    statement = module.enclosing(site.node, ast.stmt, ast.Lambda)
    nodes = list(evaluated(statement.body if isinstance(statement, ast.Lambda) else statement or site.node))
    if any(isinstance(node, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom) for node in nodes):
        raise Declined("its statement also binds a name or yields", reason="side-effect")
    before = nodes[: nodes.index(next(evaluated(site.node)))]
    earlier = [node for node in before if isinstance(node, ast.Call)]
    effect = effect_in(analysis, site, *earlier, spares_own=False)
    if not effect and any(isinstance(node, ast.Subscript) for node in before):  # which it may change
        effect = effect_in(analysis, site, site.node, spares_own=False)
    if effect:
        raise Declined(f"its statement, whose order would change, {effect}", reason=effect.reason)


def arguments_of(call: ast.expr) -> list[ast.expr]:
    if not isinstance(call, ast.Call):
        return []
    given = (*call.args, *(keyword.value for keyword in call.keywords))
    return [argument.value if isinstance(argument, ast.Starred) else argument for argument in given]


def parts_of(node: ast.AST) -> list[ast.expr]:
    """The expressions that one is made of."""
    children = (c.iter if isinstance(c, ast.comprehension) else c for c in ast.iter_child_nodes(node))
    parts = (child.value if isinstance(child, ast.keyword | ast.Starred) else child for child in children)
    return [part for part in parts if isinstance(part, ast.expr)]
