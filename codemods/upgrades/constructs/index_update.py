"""`jax.ops.index_update` and its family become `.at[...]`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis import arrays
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Call, Expr, Items
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement
from jaxfix.codemods.upgrades.constructs.indices import subscript_text

_INDEX = "jax.ops.index"
_METHODS = {
    "jax.ops.index_update": "set",
    "jax.ops.index_add": "add",
    "jax.ops.index_mul": "multiply",
    "jax.ops.index_min": "min",
    "jax.ops.index_max": "max",
}
_OPTIONS = ("indices_are_sorted", "unique_indices")
_PARAMETERS = "x, idx, y, indices_are_sorted=False, unique_indices=False"
_ADVICE = "Write jnp.asarray(x).at[idx].set(y), or .add, .multiply, .min or .max."


def check(context: Context, module: Module) -> Iterator[Finding]:
    retirement = Retirement(
        [*_METHODS, _INDEX], _rewrite, _ADVICE, lambda name: "jax.numpy.s_" if name == _INDEX else ""
    )
    return check_retirement(context, module, retirement)


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module, name = use.module, context.analysis.name(use)
    if name == _INDEX:
        return _rewrite_index(context, builder, use)
    call, method = arguments.call_of(use), _METHODS[name]
    if call is None:
        given = {k.arg for stage in arguments.stages(context.analysis, use) for k in stage.call.keywords}
        if not given <= {"x", "idx", "y"} or isinstance(module.parent(use.node), ast.Attribute):
            raise Declined(
                "it is given options, or used as an object, where its calls are out of sight",
                "arguments-out-of-sight",
            )
        asarray = builder.spell(module, use.node, "jax.numpy.asarray")
        text = f"lambda x, idx, y: {asarray}(x).at[idx].{method}(y)"
        is_item = isinstance(
            module.parent(use.node), ast.Call | ast.keyword | ast.Dict | ast.List | ast.Tuple
        )
        builder.replace(module, use.node, text if is_item else f"({text})")
        return Remedy(f"The fix passes a lambda that calls .at[idx].{method}(y).")
    bound = arguments.written(call, _PARAMETERS)
    array, index = _array_text(context, builder, use.at(bound["x"])), use.at(bound["idx"])
    key = subscript_text(context.analysis, index)
    if _is_list_of_numbers(context, index):
        key = f"{builder.spell(module, use.node, 'jax.numpy.array')}({key})"  # a list is no index any more
    options = [f"{option}={module.text(bound[option])}" for option in _OPTIONS if option in bound]
    values = ", ".join([module.text(bound["y"]), *options])
    builder.replace_keeping_comments(module, call, f"{array}.at[{key}].{method}({values})")
    return Remedy(f"The fix uses .at[...].{method}(), after jnp.asarray where the array may be NumPy's.")


def _is_list_of_numbers(context: Context, index: Expr) -> bool:
    if isinstance(index.node, ast.Subscript) and context.analysis.name(index.at(index.node.value)) == _INDEX:
        index = index.at(index.node.slice)
    value, numbers = context.analysis.value(index), context.analysis.constant(index) or ()
    is_list = isinstance(value, Items) and value.kind == "list"
    return is_list and bool(numbers) and all(isinstance(number, int) for number in numbers)


def _rewrite_index(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    subscript = use.module.parent(use.node)
    call = use.module.enclosing(use.node, ast.Call)
    if call and subscript in call.args[1:2] and context.analysis.name(use.at(call.func)) in _METHODS:
        return _rewrite(context, builder, use.at(call.func))
    builder.rename(use.module, use.node, "jax.numpy.s_")
    return Remedy("The fix uses jnp.s_, which builds the same index.")


def _array_text(context: Context, builder: FixBuilder, array: Expr) -> str:
    """The old functions took NumPy arrays and lists, which have no `.at`."""
    value = context.analysis.value(array)
    maker = value.name if isinstance(value, Call) else ""  # an annotation does not keep NumPy's arrays out
    if maker in _METHODS or (
        maker.startswith("jax.") and arrays.array(context.analysis, array).kind == "jax"
    ):
        return operand_text(array.module, array.node)
    return f"{builder.spell(array.module, array.node, 'jax.numpy.asarray')}({array.text})"
