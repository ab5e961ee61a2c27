"""Each file's findings, kept from run to run with the files and the project-wide queries they rest on."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.facts import Facts
from jaxfix.codemods.analysis.inputs import ALL_FILES, Input, Snapshot
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.checking.finding import Alternative, Finding, Place, Related
from jaxfix.codemods.editing.fix import Edit, Fix, ImportChange
from jaxfix.codemods.engine.cache_file import CacheFile
from jaxfix.codemods.engine.inspection import Inspection, Task, inspect
from jaxfix.codemods.engine.staleness import refresh, stamps_of

_RECORDS = {cls.__name__: cls for cls in (Alternative, Edit, Finding, Fix, ImportChange, Place, Related)}


class Recorded(NamedTuple):
    inspection: Inspection
    inputs: tuple[Input, ...] = ()
    seen: Snapshot | None = None  # what this process had not seen before


class _Entry(NamedTuple):
    inputs: tuple[Input, ...]  # a set would take several times the memory
    findings: str  # as JSON, so that an entry which stays is not encoded again


def inspect_recording(project: Project, facts: Facts, task: Task) -> Recorded:
    if not project.inputs.takes_snapshots:
        return Recorded(inspect(project, task._replace(facts=facts) if facts else task))
    with project.inputs.apart() as consulted:
        inspection = inspect(project, task)
        project.inputs.seen.skims[task.path] = skim_of(project, task.path).interface
    return Recorded(inspection, tuple(consulted), project.inputs.take_snapshot())


def is_cacheable(tasks: Iterable[Task]) -> bool:
    """Only what follows from the files alone is kept, and not what a log or a run has shown."""
    return "JAXFIX_NO_FILTER" not in os.environ and not any(t.facts for t in tasks)


class Cache:
    def __init__(self, project: Project, tasks: Sequence[Task], places: Sequence[str]) -> None:
        """`project` must not have read anything yet. `places` are the paths that the user gave."""
        self._project, self._is_consistent = project, True
        spelled = {
            settings: json.dumps(settings, default=_sorted) for settings in {t.settings for t in tasks}
        }
        distinct = sorted(spelled.values())
        numbers = {settings: distinct.index(text) for settings, text in spelled.items()}
        self._keys = {task: f"{numbers[task.settings]} {task.is_named:d} {task.path}" for task in tasks}
        # Messages name files relative to the working folder.
        self._file = CacheFile(json.dumps([os.getcwd(), places, project.roots, project.size_limit, distinct]))
        data = self._file.read()
        self._snapshot, table, entries = _loaded(data)
        # Taken before any reading, so that a write during the run shows in the next.
        self._stamps = stamps_of({*self._snapshot.files, *(task.path for task in tasks)})
        untouched = {path for path, _ in self._stamps.items() & data["stamps"].items()} if data else set()
        project.inputs.takes_snapshots = True
        stale = refresh(project, self._snapshot, untouched)
        self._has_changed = stale is None or bool(stale)
        if stale is None:
            self._snapshot, entries, stale = Snapshot.empty(), {}, set()
        for item in table if stale else ():  # a set stands after its members
            if isinstance(item, frozenset) and not stale.isdisjoint(item):
                stale.add(item)
        known = (key for key in self._keys.values() if key in entries)
        self._entries = {key: entries[key] for key in known if stale.isdisjoint(entries[key].inputs)}
        self._merge(project.inputs.take_snapshot())

    def get(self, task: Task) -> Inspection | None:
        entry = self._entries.get(self._keys[task])
        return entry and Inspection(_decoded(json.loads(entry.findings)) if entry.findings else ())

    def put(self, task: Task, recorded: Recorded) -> None:
        if recorded.seen:
            self._merge(recorded.seen)
        if not recorded.inspection.error:  # its cause may pass, as a killed worker's or a permission's does
            findings = recorded.inspection.findings
            text = json.dumps(_encoded(findings), separators=(",", ":")) if findings else ""
            self._entries[self._keys[task]] = _Entry(recorded.inputs, text)
            self._has_changed = True

    def save(self) -> None:
        self._project.inputs.takes_snapshots = False
        if self._has_changed and self._is_consistent:
            self._file.write(_stored(self._snapshot, self._entries) | {"stamps": self._stamps})

    def _merge(self, seen: Snapshot) -> None:
        """If two processes saw different things, the tree changed during the run, and nothing is saved."""
        parts: Iterable[tuple[Any, Any]] = zip(self._snapshot, seen, strict=True)
        for known, new in parts:
            for key, value in new.items():
                self._is_consistent &= known.setdefault(key, value) == value


def _sorted(value: object) -> object:
    return sorted(value) if isinstance(value, frozenset) else repr(value)


def _stored(snapshot: Snapshot, entries: dict[str, _Entry]) -> dict[str, Any]:
    """Each input is written once, in a table, and is known by its index there."""
    table: list[object] = []
    indexes: dict[Input, int] = {}

    def index(item: Input) -> int:
        if item not in indexes:
            table.append({"all": [index(part) for part in item]} if isinstance(item, frozenset) else item)
            indexes[item] = len(table) - 1
        return indexes[item]

    rows = {key: ([*map(index, entry.inputs)], entry.findings) for key, entry in entries.items()}
    used = [pair for pair in snapshot.answers.items() if pair[0] in indexes or pair[0] == ALL_FILES]
    answers = [(query, [index(path) for path in paths]) for query, paths in used]
    return {**snapshot._asdict(), "answers": answers, "inputs": table, "entries": rows}


def _loaded(data: dict[str, Any] | None) -> tuple[Snapshot, list[Any], dict[str, _Entry]]:
    if data is None:
        return Snapshot.empty(), [], {}
    table: list[Any] = []
    for item in data["inputs"]:
        if isinstance(item, dict):
            table.append(frozenset(map(table.__getitem__, item["all"])))
        else:
            table.append(item if isinstance(item, str) else tuple(item))
    answers = {tuple(query): [table[index] for index in paths] for query, paths in data["answers"]}
    entries = {
        key: _Entry(tuple(map(table.__getitem__, row)), text) for key, (row, text) in data["entries"].items()
    }
    return Snapshot(data["files"], data["folders"], answers, data["skims"]), table, entries


def _encoded(value: object) -> object:
    if isinstance(value, bytes):
        return {"bytes": value.decode("latin-1")}
    if isinstance(value, tuple):
        parts = [_encoded(part) for part in value]
        return {type(value).__name__: parts} if type(value).__name__ in _RECORDS else parts
    return value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        [(kind, parts)] = value.items()
        return parts.encode("latin-1") if kind == "bytes" else _RECORDS[kind](*map(_decoded, parts))
    return tuple(map(_decoded, value)) if isinstance(value, list) else value
