"""`pl.dot` accumulates in float32 or int32 and can transpose its operands; so must its replacement."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Attribute, Call, Expr, External, Item, Lazy, OneOf, Operation
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs import PALLAS, TRITON, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement, since
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in
from jaxfix.codemods.upgrades.constructs.pallas_memory import backends_of

_MOVED = f"{TRITON}.dot"
_PARAMETERS = ("a", "b", "trans_a", "trans_b", "allow_tf32", "precision")
_NARROW_FLOAT = re.compile(r"(jax\.)?numpy\.(b?float16|float32)")
_FLOAT_FUNCTIONS = ("jax.numpy.exp", "jax.numpy.exp2", "jax.numpy.tanh", "jax.nn.softmax")
_DEEPEST = 6
_DROP_IN = '''\
def _pallas_dot(a, b, trans_a=False, trans_b=False, allow_tf32=None, precision=None):
    """A matrix product that accumulates in at least 32 bits."""
    if allow_tf32 is not None:
        precision = jax.lax.Precision.HIGH if allow_tf32 else jax.lax.Precision.HIGHEST
    dtypes = a.dtype, b.dtype
    is_integer = all(jax.numpy.issubdtype(dtype, jax.numpy.integer) for dtype in dtypes)
    result = "int32" if is_integer else "float64" if "float64" in dtypes else "float32"
    contracted = (0 if trans_a else 1,), (1 if trans_b else 0,)
    return jax.lax.dot_general(a, b, (contracted, ((), ())), precision, jax.numpy.dtype(result))
'''
_ADVICE = (
    "Use jnp.dot with preferred_element_type (float32, or int32 for integers), and .T for trans_a or trans_b."
)


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(
        context, module, Retirement([f"{PALLAS}.dot"], _rewrite, _ADVICE, lambda _: _MOVED)
    )


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    moved_in, call = since(_MOVED), arguments.call_of(use)
    can_move = moved_in is not None and moved_in <= context.settings.minimum
    is_float = call is not None and any(_is_float(context.analysis, use.at(node)) for node in call.args[:2])
    if is_float and not (can_move and TRITON in backends_of(context, use.module)):
        with suppress(Declined):
            _write_numpy_dot(context, builder, use)
            return Remedy(
                "The fix uses jnp.dot with a float32 result, and transposes where trans_a or trans_b did."
            )
    if can_move:
        builder.rename(use.module, use.node, _MOVED)
        return Remedy(
            f"The fix uses {_MOVED}, which is the same function, for any dtype and backend.", moved_in
        )
    name = add_drop_in(builder, use.module, use.node, _DROP_IN)
    builder.replace(use.module, use.node, name)
    return Remedy(f"The oldest release lacks {_MOVED}, so the fix adds {name}, which does the same.")


def _write_numpy_dot(context: Context, builder: FixBuilder, use: Expr) -> None:
    module, call = use.module, arguments.direct_call(use)
    bound = arguments.bind(call, _PARAMETERS, required=2)
    flags = {name: bound[name] for name in _PARAMETERS[2:5] if not arguments.is_none(bound.get(name))}
    if not all(isinstance(node, ast.Constant) for node in flags.values()):
        raise Declined("trans_a, trans_b or allow_tf32 is not a literal", "not-written-out")
    holds = {name: bool(context.analysis.constant(use.at(node))) for name, node in flags.items()}
    texts = [
        f"{operand_text(module, bound[name])}.T" if holds.get(f"trans_{name}") else module.text(bound[name])
        for name in ("a", "b")
    ]
    if "allow_tf32" in holds:
        level = "HIGH" if holds["allow_tf32"] else "HIGHEST"
        texts.append(f"precision={builder.spell(module, use.node, f'jax.lax:Precision.{level}')}")
    elif "precision" in bound:
        texts.append(f"precision={module.text(bound['precision'])}")
    texts.append(f"preferred_element_type={builder.spell(module, use.node, 'jax.numpy.float32')}")
    function = builder.spell(module, use.node, "jax.numpy.dot")
    arguments.replace_keeping_comments(builder, module, call, f"{function}({', '.join(texts)})")


def _is_float(analysis: Analysis, operand: Lazy, depth: int = _DEEPEST) -> bool:
    match analysis.value(operand) if depth else None:
        case Call(Attribute(_, "astype"), (dtype, *_)):
            return bool(_NARROW_FLOAT.fullmatch(analysis.name(dtype)))
        case Call(External(name), (inner, *_)) if name in _FLOAT_FUNCTIONS:
            return _is_float(analysis, inner, depth - 1)
        case Attribute(inner, "T") | Item(inner):
            return _is_float(analysis, inner, depth - 1)
        case Operation(ast.Add | ast.Sub | ast.Mult | ast.Div, operands):
            return any(_is_float(analysis, inner, depth - 1) for inner in operands)
        case OneOf(options):
            return len(options) < _DEEPEST and all(_is_float(analysis, one, depth - 1) for one in options)
    return False
