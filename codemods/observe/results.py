"""Which tests passed in a run, and which of them another run has lost."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

_PYTEST_TOTALS = re.compile(r"^[= ]*((?:\d+ [a-z]+(?:, )?)+) in [\d.]+s", re.MULTILINE)
_UNITTEST_TOTALS = re.compile(r"^Ran (\d+) tests? in .*\s+(?:OK|FAILED)(.*)", re.MULTILINE)
_FAILED = re.compile(
    r"^(?:(?:FAILED|ERROR) (\S+\.py.*?)(?: - .*)?|(?:FAIL|ERROR): (\w+ \(.*?\)).*)$", re.MULTILINE
)


class Results(NamedTuple):
    passes: int
    passed: frozenset[str]  # the names, if the probe was there to record them
    failed: frozenset[str]

    @classmethod
    def of(cls, outcomes: Mapping[str, bool]) -> Results:
        passed = frozenset(name for name, has_passed in outcomes.items() if has_passed)
        return cls(len(passed), passed, frozenset(outcomes) - passed)

    @classmethod
    def printed(cls, output: bytes) -> Results | None:
        """From the summary of a pytest or unittest that the probe could not enter, as in a container."""
        text = re.sub(r"\x1b\[[\d;]*m|\r", "", output.decode(errors="replace"))
        failed = frozenset(first or second for first, second in _FAILED.findall(text))
        counts = [sum(map(int, re.findall(r"(\d+) passed", line))) for line in _PYTEST_TOTALS.findall(text)]
        for total, others in _UNITTEST_TOTALS.findall(text):
            counts.append(max(0, int(total) - sum(map(int, re.findall(r"=(\d+)", others)))))
        return cls(sum(counts), frozenset(), failed) if counts else None

    def lost_in(self, later: Results | None) -> list[str]:
        later = later or Results.of({})
        if not self.passed or (later.passes and not later.passed):
            return self._lost_by_count(later)
        # A fix can rename a parametrised case, so a name that has gone counts only if its function has fewer.
        before, after = (Counter(map(_function, results.passed)) for results in (self, later))
        gone = self.passed - later.passed
        return sorted(
            name for name in gone if name in later.failed or after[_function(name)] < before[_function(name)]
        )

    def _lost_by_count(self, later: Results) -> list[str]:
        """A test that fails anew passed before, unless more tests ran than could then be loaded."""
        is_same_suite = later.passes + len(later.failed) <= self.passes + len(self.failed)
        unloaded = tuple(name for name in self.failed if "::" not in name)
        anew = sorted(name for name in later.failed - self.failed if not name.startswith(unloaded))
        if later.passes < self.passes:
            return anew or ["a test"]
        return anew if self.passes and (is_same_suite or all("::" in name for name in anew)) else []


def _function(name: str) -> str:
    return name.partition("[")[0]
