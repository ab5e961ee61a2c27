"""`pltpu.repeat` lays whole copies side by side, as `jnp.tile` does and `jnp.repeat` does not."""

from __future__ import annotations

from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs import TPU, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement

_TILE_LOWERS = (0, 9, 0)
_ADVICE = "Use jnp.tile along that axis; jnp.repeat gives another order."


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement([f"{TPU}.repeat"], _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module, call = use.module, arguments.direct_call(use)
    bound = arguments.bind(call, ("x", "repeats", "axis"), required=3)
    array, repeats, axis = (module.text(bound[name]) for name in ("x", "repeats", "axis"))
    # jnp.tile counts axes from the end, so any other axis would need the array's rank.
    if axis in ("-1", "-2") and context.settings.minimum >= _TILE_LOWERS:
        function, rest = "tile", f"{array}, {repeats if axis == '-1' else f'({repeats}, 1)'}"
    else:
        count = repeats if repeats.isdigit() else operand_text(module, bound["repeats"])
        function, rest = "concatenate", f"[{array}] * {count}, axis={axis}"
    spelled = builder.spell(module, use.node, f"jax.numpy.{function}")
    arguments.replace_keeping_comments(builder, module, call, f"{spelled}({rest})")
    needs = _TILE_LOWERS if function == "tile" else None
    return Remedy(f"The fix uses jnp.{function}, which lays the copies out in the same order.", needs)
