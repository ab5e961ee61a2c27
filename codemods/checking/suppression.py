"""`# jaxfix: ignore` and `# jaxfix: ignore[rule]` comments."""

from __future__ import annotations

import re

from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Edit, Fix
from jaxfix.codemods.sources.masking import tokens
from jaxfix.codemods.sources.parsing import line_starts

_COMMENT = re.compile(rb"#[ \t]*jaxfix:[ \t]*ignore(?![\w-])(?:[ \t]*\[([^\]\r\n]*)\])?")


def _split(names: bytes) -> list[bytes]:
    """As lenient as `--select` is."""
    return re.split(rb"[\s,]+", names.lower().replace(b"_", b"-"))


class Suppressions:
    """A comment counts on a finding's own line, and on the last line of its statement."""

    def __init__(self, code: bytes) -> None:
        self._code, self._starts = code, line_starts(code)
        self._strings = [(token.start, token.end) for token in tokens(code) if token.kind == "string"]

    def silences(self, finding: Finding, group: str) -> bool:
        listed = (comment[1] for line in self._lines(finding) for comment in self._comments(*line))
        wanted = {finding.rule.encode(), group.encode()}
        return any(names is None or not wanted.isdisjoint(_split(names)) for names in listed)

    def names(self, finding: Finding) -> set[str]:
        """Those that the comments on a finding list."""
        listed = (comment[1] or b"" for line in self._lines(finding) for comment in self._comments(*line))
        return {name.decode() for names in listed for name in _split(names) if name}

    def fix_for(self, finding: Finding) -> Fix:
        """The edit that silences a finding."""
        path, rule = finding.place.path, finding.rule.encode()
        lines = self._lines(finding)
        start, end = next((line for line in lines if self._takes_a_comment(line[1])), lines[-1])
        comments = self._comments(start, end)
        at, text = (comments[0].end(1), b", %b") if comments else (end, b"  # jaxfix: ignore[%b]")
        return Fix("safe", (Edit(path, at, at, text % rule),), basis=finding.fix.basis if finding.fix else ())

    def _lines(self, finding: Finding) -> list[tuple[int, int]]:
        own = next(number for number, start in enumerate(self._starts) if start > finding.place.start)
        spans = (self._starts[number - 1 : number + 1] for number in (own, finding.place.lines[1]))
        return [(start, start + len(self._code[start:end].rstrip(b"\r\n"))) for start, end in spans]

    def _comments(self, start: int, end: int) -> list[re.Match[bytes]]:
        return [
            match for match in _COMMENT.finditer(self._code, start, end) if not self._in_string(match.start())
        ]

    def _takes_a_comment(self, end: int) -> bool:
        return self._code[end - 1 : end] != b"\\" and not self._in_string(end)

    def _in_string(self, offset: int) -> bool:
        return any(start < offset < end for start, end in self._strings)
