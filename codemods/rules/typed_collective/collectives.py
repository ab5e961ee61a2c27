"""A call of a collective or a cast, in either spelling, and what it does to its operand's type."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from jaxfix.codemods.analysis import facts
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.frames import redirected
from jaxfix.codemods.analysis.recursion import recursive
from jaxfix.codemods.analysis.values import Call, Const, Expr, External, Items, Lazy, Unknown
from jaxfix.codemods.catalogue.collectives import SPELLINGS, Spelling
from jaxfix.codemods.rules.typed_collective.axis_types import INVARYING, VARYING, Axis, AxisTypes

FINISHES = {"psum": "sum", "pmean": "sum", "psum_scatter": "sum", "pmax": "max", "pmin": "min"}
_RESULTS = {
    **dict.fromkeys(("psum", "pmean", "pmax", "pmin"), INVARYING),
    **dict.fromkeys(("psum_scatter", "all_gather", "all_to_all", "pswapaxes"), VARYING),
    **dict.fromkeys(("ppermute", "pshuffle", "pbroadcast"), VARYING),
    "pcast": "",
}
_PUBLIC_HOMES = ("jax.lax", "jax._src.lax.parallel")
_COLLECTIONS = ("builtins.tuple", "builtins.list", "builtins.set", "builtins.frozenset")


class Collective(NamedTuple):
    name: str  # of the public function
    result: str  # the state that it leaves on its axes
    spelling: Spelling | None  # if it is low-level
    operand: Lazy
    axes: tuple[Axis, ...]
    call: Call
    site: Expr

    @property
    def written(self) -> str:
        return self.spelling.name if self.spelling else self.name

    def applied_to(self, typed: AxisTypes) -> AxisTypes:
        keeps_extreme = self.name == "pcast" or FINISHES.get(self.name) == typed.extreme
        return typed.with_state(self.axes, self.result)._replace(
            extreme=typed.extreme if keeps_extreme else "",
            origins=frozenset([self.site.node]),
            is_public_result=self.spelling is None,
        )


def collective_of(analysis: Analysis, call: Call) -> Collective | None:
    home, _, name = call.name.rpartition(".")
    spelling = SPELLINGS.get(home if name == "bind" else call.name)
    if spelling is None and (home not in _PUBLIC_HOMES or name not in _RESULTS):
        return None
    operand, axes = call.argument(0, "x"), call.argument(1, "axis_name", "axes")
    if call.site is None:
        return None
    name = spelling.public if spelling else name
    to = spelling.to if spelling else analysis.constant(call.argument(None, "to") or Const(""))
    result = "" if to is None or (call.open and not to and name == "all_gather") else to or _RESULTS[name]
    if analysis.value(call.argument(None, "axis_index_groups") or Const(None)) != Const(None):
        result = ""
    return Collective(
        name,
        "sum" if result == "unreduced" else str(result),
        spelling,
        operand or Unknown(),
        axes_of(analysis, axes or Unknown()),
        call,
        call.site,
    )


def observed_collectives(analysis: Analysis, call: Call) -> Iterator[Collective]:
    """Those that a run saw called, where the source does not show the callee."""
    seen = analysis.facts.at(*call.site[:2], facts.Collective) if call.site and not call.name else []
    for name in dict.fromkeys(made.name for fact, made in seen if fact.site.span and len(call.args) > 1):
        if collective := collective_of(analysis, redirected(call, External(f"jax.lax.{name}"))):
            yield collective


def collective_at(analysis: Analysis, expr: Expr) -> Collective | None:
    return collective_of(analysis, analysis.call(expr)) if isinstance(expr.node, ast.Call) else None


@recursive(otherwise=(Unknown(),))
def axes_of(analysis: Analysis, given: Lazy) -> tuple[Axis, ...]:
    """The axes in a name, a collection of names or None."""
    match value := analysis.value(given):
        case Const(None):
            return ()
        case Items(items, _, False):
            return tuple(dict.fromkeys(axis for item in items for axis in axes_of(analysis, item)))
        case Call(args=(source,)) if value.name in _COLLECTIONS:
            return axes_of(analysis, source)
    return (value,)
