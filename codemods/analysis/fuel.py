"""The one budget of an analysis, which makes it end on every input."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.module import Module

TANK = 100_000  # steps for one rule on one file, besides one for each byte of the file
EXACT_CALLS = 12  # of one function in a walk: later calls keep only the arguments that matter most
_RATION = 600  # of those, for one question: a runaway answer must not starve the others
_GUESS = 200  # for one that is asked of many places, where the answer is seldom yes
DEEPEST = 240  # nested steps, so that Python's own stack holds
DEEPEST_WALK = 60


class Fuel:
    """Reading the source as it stands takes time in proportion to its size, and is free.

    Whatever can multiply that burns fuel: following a call, unrolling a loop, and each step of a walk.
    """

    def __init__(self) -> None:
        self.depth = self.walk_depth = 0
        self.is_guessing = False
        self.refill()

    def refill(self, extra: int = 0) -> None:
        self._left, self._ration = TANK + extra, _RATION
        self.ran_out_at: tuple[Module, ast.AST] | None = None

    def burn(self, is_in_a_call: bool) -> None:
        """Pay for evaluating one expression."""
        self._left -= is_in_a_call
        self._ration -= is_in_a_call or self.is_guessing

    def spend(self, module: Module, node: ast.AST, steps: int = 1) -> bool:
        """Pay for a step of a walk. If this is false, stop: the user will be told the place."""
        self._left -= steps
        self._ration -= steps
        if self._left < 0 and self.ran_out_at is None:
            self.ran_out_at = module, node
        return self._left >= 0 and (self.has_ration or not self.is_guessing)

    def allows(self, module: Module, node: ast.AST, steps: int = 1) -> bool:
        """Pay for a step towards the answer to a question. If this is false, the answer is unknown."""
        return self.spend(module, node, steps) and (not self.depth or self.has_ration)

    @property
    def has_ration(self) -> bool:
        return self._ration >= 0

    def begin_a_guess(self) -> None:
        """From now on every step counts, and all questions until the next guess share one small ration."""
        self.is_guessing, self._left, self._ration = True, TANK, _GUESS

    def steps(self, module: Module, node: ast.AST) -> Iterator[int]:
        """Pay for the passes of a loop that answers one question, for as long as its ration lasts."""
        for step in range(_RATION):
            if not self.spend(module, node):
                return
            yield step
        self.ran_out_at = self.ran_out_at or (module, node)

    @contextmanager
    def deeper(self, module: Module, node: ast.AST) -> Iterator[bool]:
        """For a step of a recursive walk that asks questions of its own. Tells whether the walk may go on."""
        self.walk_depth += 1
        try:
            yield self.walk_depth <= DEEPEST_WALK and self.spend(module, node)
        finally:
            self.walk_depth -= 1

    def descend(self) -> bool:
        """Go one step deeper, unless that is too deep. The caller takes one from `depth` afterwards."""
        if not self.depth and not self.is_guessing:
            self._ration = _RATION
        if self.depth >= DEEPEST or (self.is_guessing and not self.has_ration):
            return False
        self.depth += 1
        return True
