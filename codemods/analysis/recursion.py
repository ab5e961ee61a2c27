"""Questions that ask themselves about a value's parts. Values share their parts, and may hold themselves."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

from jaxfix.codemods.analysis.fuel import DEEPEST_WALK

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

AnswerT = TypeVar("AnswerT")
Asked = TypeVarTuple("Asked")


def recursive(
    otherwise: object,
) -> Callable[[Callable[[Analysis, *Asked], AnswerT]], Callable[[Analysis, *Asked], AnswerT]]:
    """Answer each question once. One that comes up again meanwhile, or lies too deep, gets `otherwise`."""

    def decorate(ask: Callable[[Analysis, *Asked], AnswerT]) -> Callable[[Analysis, *Asked], AnswerT]:
        @wraps(ask)
        def recall(analysis: Analysis, *asked: *Asked) -> AnswerT:
            known, fuel = analysis.memo(f"{ask.__module__}.{ask.__name__}"), analysis.fuel
            if asked not in known and fuel.walk_depth <= DEEPEST_WALK:
                known[asked] = otherwise
                fuel.walk_depth += 1
                try:
                    known[asked] = ask(analysis, *asked)
                finally:
                    fuel.walk_depth -= 1
            answer: AnswerT = known.get(asked, otherwise)
            return answer

        return recall

    return decorate
