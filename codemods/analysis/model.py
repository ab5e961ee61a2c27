"""What the analysis asks of a model: what a library does with the functions and objects that it is given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from enum import Flag, auto
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from jaxfix.codemods.analysis.values import Call, Frame, Function, Lazy, Value

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

AnswerT = TypeVar("AnswerT")
Argument = tuple[int | None, str]  # its position and its keyword


class Trait(Flag):
    PLAIN = 0  # an ordinary Python call
    TRACES = auto()  # the function sees tracers
    CACHES = auto()  # its trace is kept, and may serve a later call
    MAPS = auto()  # it sees slices or shards of the arrays that were passed
    DIFFERENTIATES = auto()
    REPEATS = auto()  # it may run any number of times, or not at all
    ONLY_TRACES = auto()  # nothing is computed


class Transform(NamedTuple):
    """Something that takes a function. Without `functions`, it returns one that runs its first argument."""

    traits: Trait = Trait.PLAIN
    functions: tuple[Argument, ...] = ()  # those that it runs at once
    operands: int | tuple[Argument | None, ...] | None = None  # from which on it passes them, or which ones


class Runs(NamedTuple):
    """The calls that a library makes, in order, and the name under which a message may speak of it."""

    name: str
    calls: list[Call]
    traits: Trait = Trait.PLAIN


class Model:
    """One library. Each hook gives None for what is not that library's."""

    transforms: Mapping[str, Transform] = {}
    passes_through: Mapping[str, Argument] = {}  # functions whose result has the methods of an argument
    plumbing: Collection[str] = ()  # what it describes even where the library's source is part of the project

    def attribute(self, analysis: Analysis, base: Value, name: str) -> Value | None:
        """An attribute that the project's own code does not define."""
        return None

    def result(self, analysis: Analysis, call: Call) -> Value | None:
        """What a call into the library returns."""
        return None

    def behind_shim(self, options: tuple[Value, ...]) -> Value | None:
        """The one function that a variable means, which holds another spelling of it in each release."""
        return None

    def stand_in(self, analysis: Analysis, call: Call) -> Lazy | None:
        """Something with the same methods as a call's result, though it may hold other arrays."""
        place = self.passes_through.get(call.name)
        return call.argument(*place) if place else None

    def runs(self, analysis: Analysis, call: Call) -> Runs | None:
        """The calls that a call into the library makes."""
        return None

    def rules(self, analysis: Analysis, transform: Call) -> list[Lazy] | None:
        """The functions that a transform runs in place of its own, where it is differentiated."""
        return None

    def calls_of(self, analysis: Analysis, function: Function) -> list[Frame] | None:
        """The calls of a function that the library finds by itself, as pytest finds a test."""
        return None


class Models:
    def __init__(self, models: Iterable[Model]) -> None:
        self._models = tuple(models)
        self.transforms = {name: row for model in self._models for name, row in model.transforms.items()}
        self.drivers = {name for name, row in self.transforms.items() if row.functions}  # run them at once
        self.plumbing: dict[str, list[str]] = {}  # by the last word
        for name in (name for model in self._models for name in model.plumbing):
            self.plumbing.setdefault(name.rpartition(".")[2], []).append(name)
        self.wrappers = self.transforms.keys() - self.drivers

    def ask(self, hook: Callable[[Model], AnswerT | None]) -> AnswerT | None:
        return next((answer for model in self._models if (answer := hook(model)) is not None), None)


def rows(prefix: str, words: str, row: AnswerT) -> dict[str, AnswerT]:
    """The same row of a table for several names of a module."""
    return {f"{prefix}.{word}": row for word in words.split()}
