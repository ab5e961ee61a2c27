"""Which fixes can be applied in one pass, and which files must change together."""

from __future__ import annotations

from collections.abc import Iterable

from jaxfix.codemods.editing.fix import Edit, Fix, overlap


class Batch:
    """Fixes that do not get in each other's way. Equal edits are made once."""

    def __init__(self) -> None:
        self._fixes: set[Fix] = set()
        self._edits: dict[str, set[Edit]] = {}
        self._claims: dict[str, set[Edit]] = {}
        self._bound: dict[tuple[str, str], str] = {}

    def __contains__(self, fix: Fix) -> bool:
        return fix in self._fixes

    def admits(self, fix: Fix) -> bool:
        if fix in self._fixes:
            return True
        new = [edit for edit in fix.edits if edit not in self._edits.get(edit.path, ())]
        return not (
            _touch(new + list(fix.claims), self._edits)
            or _touch(new + list(fix.claims), self._claims)
            or any(self._bound.get((c.path, c.bound), c.value) != c.value for c in fix.imports if not c.drop)
        )

    def add(self, fix: Fix) -> None:
        self._fixes.add(fix)
        for edits, table in ((fix.edits, self._edits), (fix.claims, self._claims)):
            for edit in edits:
                table.setdefault(edit.path, set()).add(edit)
        self._bound.update(((c.path, c.bound), c.value) for c in fix.imports if not c.drop)


def _touch(edits: list[Edit], table: dict[str, set[Edit]]) -> bool:
    return any(overlap(edit, other) for edit in edits for other in table.get(edit.path, ()))


def linked_files(ties: Iterable[Iterable[str]]) -> dict[str, tuple[str, ...]]:
    """For each file, all the files that are tied to it through any chain, itself included."""
    groups: dict[str, tuple[str, ...]] = {}
    for paths in ties:
        group = tuple(sorted({member for path in paths for member in groups.get(path, (path,))}))
        groups.update(dict.fromkeys(group, group))
    return groups
