"""Whether a `shard_map` body means the same once values are typed by the axes over which they vary.

Until JAX 0.6.0, `check_rep` looked at a body only after tracing it. Now the types take part in tracing: the
gradient of a replicated input comes already summed, a loop's carry must vary from its first value on, and a
reduction over several axes needs an operand that varies over all or none of them.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Literal

from jaxfix.codemods.analysis.arrays.operations import METHODS
from jaxfix.codemods.analysis.calls import targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of
from jaxfix.codemods.analysis.values import Attribute, Call, Expr, External, Function, Value

TYPED_FROM = (0, 6, 0)

Dependence = Literal["gradient", "possible", "none"]

_DIFFERENTIATES = re.compile(r"\b(\w+_)?(grad|vjp|jacrev|jacobian|hessian|linear_transpose)$")
_PLAIN = re.compile(
    r"(builtins|math|operator|numpy|einops|jax\.(numpy|nn|random|debug|tree|tree_util|scipy\.special))\..*"
    r"|jax\.lax\.(?!scan|map|fori_loop|while_loop|cond|switch|custom_|platform_).*"
    r"|jax\.(jit|vmap|named_\w+|checkpoint|remat|tree_\w+)|functools\.partial"
)
_REDUCTIONS = tuple(f"jax.lax.p{word}" for word in ("sum", "mean", "max", "min"))
_ARRAY_METHODS = METHODS | {"add", "get", "multiply", "set"}  # with those of `x.at[...]`


def dependence_of(analysis: Analysis, body: Value) -> Dependence:
    """Only a body whose every call is known, and is plain arithmetic or a collective, has none."""
    names = set(_callee_names(analysis, body))
    if any(_DIFFERENTIATES.search(name) and "custom_" not in name for name in names):
        return "gradient"
    return "none" if all(map(_PLAIN.fullmatch, names)) else "possible"


def _callee_names(analysis: Analysis, body: Value) -> Iterator[str]:
    """The transforms and outside functions that it reaches; "" for one that is not known."""
    pending, seen = [Call(body, open=True)], set()
    for call in pending:
        for target in targets(analysis, call):
            yield from (layer.name for layer in target.through if "shard_map" not in layer.name)
            match target.call.func:
                case Function(module, node) as function:
                    frame = analysis.frame(function, target.call)
                    parts = () if node in seen else (n for part in body_of(node) for n in ast.walk(part))
                    pending += [
                        analysis.call(Expr(module, n, frame)) for n in parts if isinstance(n, ast.Call)
                    ]
                    seen.add(node)
                case External(name) if name in _REDUCTIONS:
                    axis = target.call.argument(1, "axis_name")
                    yield name if axis and isinstance(analysis.constant(axis), str) else ""
                case External(name):
                    yield name
                case Attribute(_, name) if name in _ARRAY_METHODS:
                    pass
                case _:
                    yield ""
