"""Optax: a transformation's `init` and `update` run those of the transformations that it is made of."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.loops import all_arguments
from jaxfix.codemods.analysis.model import Model, Runs, Trait, rows
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Entries,
    Function,
    Partial,
    SomeItems,
    Unknown,
    Value,
    possibilities,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_PAIRS = ("GradientTransformation", "GradientTransformationExtraArgs")
_METHODS = ("init", "update")
# These take one transformation, or a table of them, first. Any other function of Optax may take schedules.
_WRAPPERS = frozenset(
    {"MultiSteps", "apply_if_finite", "conditionally_mask", "conditionally_transform", "flatten", "lookahead"}
    | {"masked", "maybe_update", "multi_transform", "partition", "schedule_free", "with_extra_args_support"}
)


class Optax(Model):
    plumbing = ("optax.chain", "optax.named_chain", "optax.masked", "optax.inject_hyperparams")
    passes_through = rows("optax", "apply_updates", (0, "params"))

    def attribute(self, analysis: Analysis, base: Value, name: str) -> Value | None:
        if name in _METHODS and isinstance(base, Call) and _word(base) in _PAIRS:
            given = base.argument(_METHODS.index(name), name)
            return given and analysis.value(given)
        return None

    def result(self, analysis: Analysis, call: Call) -> Value | None:
        match call.func:
            case Call(_, (factory, *_)) as injector if _word(injector) == "inject_hyperparams":
                return analysis.result(
                    Call(analysis.value(factory), call.args, call.keywords, call.site, call.open)
                )
            case Attribute(Call() as steps, "gradient_transformation") if _word(steps) == "MultiSteps":
                return steps
        return None

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        match call.func:
            case Attribute(Call() as made, method) if method in _METHODS and _word(made):
                calls = list(_calls(analysis, made, method, call))
                is_chain = _word(made) == "chain" and not made.open
                return Runs(made.name, calls, Trait.PLAIN if is_chain else Trait.REPEATS) if calls else None
        return None


def _word(made: Call) -> str:
    return made.name.rpartition(".")[2] if made.name.startswith("optax.") else ""


def _calls(analysis: Analysis, made: Call, method: str, call: Call) -> Iterator[Call]:
    given = [analysis.value(each) for each in (*made.args, *made.keywords.values())]
    word, parts = _word(made), list[Value]()
    if word in ("chain", "named_chain"):
        links = all_arguments(analysis, made)
        parts = [
            *map(analysis.value, links.items),
            *[Unknown()] * (links.open and not isinstance(links, SomeItems)),
        ]
        parts = [analysis.item(each, Const(1)) for each in parts] if word == "named_chain" else parts
    elif word in _WRAPPERS and given:
        first = given[0]
        parts = (
            list(possibilities(folding.held(first, analysis.value)))
            if isinstance(first, Entries)
            else [first]
        )
    for index, part in enumerate(parts):
        is_first = method == "init" or (index == 0 and word == "chain" and not made.open)
        args = [*call.args[:is_first], *(Unknown() for _ in call.args[is_first:])]
        yield Call(analysis.attribute(part, method), args, call.keywords, call.site, call.open)
    for each in given if method == "update" else ():
        if isinstance(each, Function | Partial):
            yield Call(each, (Unknown(),), site=call.site, open=True)
