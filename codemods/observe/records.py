"""What one run of the user's command came to, read from the probe's records."""

from __future__ import annotations

import io
import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.facts import (
    Block,
    Collective,
    ErrorCheck,
    Fact,
    Mesh,
    PallasCall,
    Raised,
    Region,
    Seen,
    Site,
    Stack,
)
from jaxfix.codemods.observe.blame import Installed, culprit
from jaxfix.codemods.observe.crash_log import read_crashes
from jaxfix.codemods.observe.crash_places import FrameMatcher
from jaxfix.codemods.observe.results import Results

Function = tuple[str, str]  # a file, and a name in it


class Failure(NamedTuple):
    site: Site | None  # None if no frame is the project's
    text: str
    library: Installed | None


class Comparison(NamedTuple):
    """Old values against new, for one kernel or a function round it."""

    function: Function
    level: str  # "kernel" or "function" on the observed shapes, or "second" on others
    shapes: tuple[tuple[int, ...], ...]
    problem: str


class Run:
    def __init__(self, status: int | None, output: bytes, files: Iterable[Path]) -> None:
        self.status = status  # None if the time ran out
        self.output = output  # the end of it
        self.has_probe = False
        self.jax = self.site = ""  # the release that it imported, and the folder in which that is installed
        self.facts: list[Fact] = []
        self.failures: list[Failure] = []
        self.unknown: dict[str, str] = {}  # each hook that this JAX did not suit, and the error
        self.reached: dict[tuple[str, int], str] = {}  # each marked line that ran, and its function
        self.callers: dict[Function, list[Function]] = {}  # of each function with a kernel in it
        self.comparisons: list[Comparison] = []
        self.reported: set[str] = set()  # the messages that `raise_if_error` raised
        self.swallowed: set[Site] = set()  # the contexts that kept a recorded error from being raised
        self._tests: dict[str, bool] = {}
        for record in _records(files):
            with suppress(LookupError, TypeError, ValueError):  # the program can write there too
                self._take(record)
        self.tests = Results.of(self._tests) if self._tests else Results.printed(output)

    def _take(self, record: dict[str, Any]) -> None:
        match record["kind"]:
            case "python":
                self.has_probe = True
            case "jax":
                self.jax, self.site = record["version"], record["site"]
            case "test":
                self._tests[record["name"]] = self._tests.get(record["name"], True) and record["passed"]
            case "unknown":
                self.unknown[record["where"]] = record["error"]
            case "reached":
                self.reached[record["path"], record["line"]] = record["function"]
            case "reported":
                self.reported.add(record["message"])
            case "swallowed":
                self.swallowed.add(_site(record["site"]))
            case "comparison":
                function, shapes = (record["path"], record["function"]), _frozen(record["shapes"])
                self.comparisons.append(Comparison(function, record["level"], shapes, record["problem"]))
            case _:
                self._take_fact(record)

    def _take_fact(self, record: dict[str, Any]) -> None:
        kind, stack, fields = record["kind"], _stack(_frozen(record["stack"])), _frozen(record["data"])
        if kind in ("exception", "warning"):
            library = culprit(record["beyond"], fields[1])
            data: Any = Raised(fields[0], fields[1], library=library.package if library else "")
            if kind == "exception":
                self.failures.append(Failure(stack[-1] if stack else None, data.text, library))
        else:
            data = _READERS[kind](*fields)
        if kind == "pallas_call":
            own = stack[-1].path, stack[-1].function
            self.callers.setdefault(own, [own]).extend(_frozen(record["callers"]))
        self.facts += [Fact(stack[-1], stack, kind, data)] if stack else []

    def add_printed_errors(self, matcher: FrameMatcher) -> None:
        """Read the output as a log, for the exceptions that were caught, or raised in a pool's worker."""
        known = {site[:2] for site, _, _ in self.failures if site}
        for crash in read_crashes(io.BytesIO(self.output)):
            for fact in matcher.facts_of(crash):
                if fact.kind == "exception" and fact.site[:2] not in known:
                    known.add(fact.site[:2])
                    self.facts.append(fact)
                    self.failures.append(Failure(fact.site, crash.text, matcher.culprit(crash)))

    @property
    def is_clean(self) -> bool:
        """`pytest | tee log` exits with 0 whatever its tests do."""
        return self.status == 0 and not (self.tests and self.tests.failed)

    @property
    def rejections(self) -> list[tuple[Fact, Block]]:
        calls = ((fact, fact.data) for fact in self.facts if isinstance(fact.data, PallasCall))
        return [(fact, block) for fact, call in calls for block in call.blocks if block.rejected]


def _records(files: Iterable[Path]) -> Iterator[dict[str, Any]]:
    lines = (line for file in files for line in file.read_bytes().splitlines())
    for line in dict.fromkeys(lines):  # workers repeat each other
        with suppress(ValueError):  # a killed process may leave half a line
            yield json.loads(line)


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _site(fields: Any) -> Site:
    site = Site(*_frozen(fields))
    return site._replace(values=_items(site.values))


def _optional_site(fields: Any) -> Site | None:
    return _site(fields) if fields else None


def _stack(sites: Any) -> Stack:
    return tuple(map(_site, sites))


def _items(pairs: Any) -> Any:
    found = ((key, Seen(*fields)) for key, fields in pairs)
    return tuple(
        (key, s._replace(items=_items(s.items), defined=_optional_site(s.defined))) for key, s in found
    )


def _region(compute_type: str, function: Any, made: Any, outer: Any, depth: int) -> Region:
    enclosing = _region(*outer) if outer else None
    return Region(compute_type, _optional_site(function), _optional_site(made), enclosing, depth)


def _error_check(action: Any, *fields: Any) -> ErrorCheck:
    state, current, predicate = (None if mesh is None else Mesh(*mesh) for mesh in fields[:3])
    return ErrorCheck(
        action, state, current or Mesh(), predicate, _stack(fields[3]), _stack(fields[4]), *fields[5:]
    )


def _pallas_call(kernel: Any, grid: Any, blocks: Any, chip: str, is_interpreted: bool) -> PallasCall:
    read = tuple(Block(*fields)._replace(spec=_optional_site(fields[4])) for fields in blocks)
    return PallasCall(_optional_site(kernel), grid, read, chip, is_interpreted)


_READERS: dict[str, Any] = {
    "region": _region,
    "error_check": _error_check,
    "pallas_call": _pallas_call,
    "collective": Collective,
}
