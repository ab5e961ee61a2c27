"""Findings, for a person."""

from __future__ import annotations

import re
from collections import Counter

from jaxfix.cli.request import Mode
from jaxfix.cli.terminal import Output, inert
from jaxfix.codemods.checking.finding import Finding, Place
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources.discovery import display_name

_WIDEST_SOURCE = 160
_BETWEEN_SENTENCES = r"(?<=[^.\s]\.)(?<!e\.g\.)(?<!i\.e\.) (?=[\w`]|--)"


def location(place: Place) -> str:
    cell = f":cell {place.cell}" if place.cell else ""
    return f"{display_name(place.path)}{cell}:{place.line}:{place.column}"


def status(finding: Finding, mode: Mode, *, is_fixed: bool) -> str:
    if is_fixed:
        return "fixed" if mode == "write" else "fixed in the diff"
    if finding.fix is None:
        return "no fix"
    return "safe fix" if finding.fix.grade == "safe" else "unsafe fix: needs --unsafe-fixes or -i"


def show_findings(output: Output, outcome: Outcome, mode: Mode) -> None:
    def position(pair: tuple[Finding, bool]) -> tuple[str, bool, int, int, int]:
        place, is_fixed = pair[0].place, pair[1]
        return place.path, not is_fixed, place.cell or 0, place.line, place.column

    marked = [(finding, True) for finding in outcome.fixed] + [(f, False) for f in outcome.remaining]
    for finding, is_fixed in sorted(marked, key=position):
        tag = status(finding, mode, is_fixed=is_fixed)
        if output.is_terminal:
            show_finding(output, finding, tag, with_source=not is_fixed)
            output.line()
        else:
            heading = f"{location(finding.place)}: {finding.rule} {finding.severity}"
            output.line(inert(f"{heading}: {finding.message} [{tag}]"))


def show_finding(output: Output, finding: Finding, tag: str, *, with_source: bool = True) -> None:
    colour = "red" if finding.fix is None else "green" if finding.fix.grade == "safe" else "yellow"
    heading = (
        output.styled(f"{location(finding.place)}:", bold=True),
        output.styled(finding.rule, "magenta", bold=True),
        output.styled(finding.severity, "red" if finding.severity == "error" else "yellow"),
        output.styled(f"[{tag}]", colour),
    )
    output.line(" ".join(heading))
    opening, *details = re.split(_BETWEEN_SENTENCES, inert(finding.message))
    for line in _wrapped(opening, "  "):
        output.line(output.styled(line, bold=True))
    if with_source:
        _show_source(output, finding.place, colour)
    for place, label in finding.related if with_source else ():
        output.line(f"  {output.styled(f'{location(place)}:', bold=True)} {inert(label)}")
        _show_source(output, place, "blue")
    for line in (line for sentence in details for line in _wrapped(sentence, "  - ")):
        output.line(line)


def _wrapped(sentence: str, lead: str) -> list[str]:
    import shutil
    import textwrap

    width = max(40, min(shutil.get_terminal_size().columns, 120) - 1)
    wrapper = textwrap.TextWrapper(
        width, lead, " " * len(lead), break_on_hyphens=False, break_long_words=False
    )
    return wrapper.wrap(sentence)


def _show_source(output: Output, place: Place, colour: str) -> None:
    start = place.column - 1
    left = max(0, start - _WIDEST_SOURCE // 2)
    parts = (slice(left, start), slice(start, start + place.width), slice(start + place.width, None))
    before, marked, after = (
        inert(place.source_line[part][:_WIDEST_SOURCE]).replace("\t", "    ") for part in parts
    )
    gutter = f"{place.line:6} |"
    carets = output.styled("^" * max(1, _columns(marked)), colour, bold=True)
    output.line(f"{output.styled(gutter, 'blue')} {before}{marked}{after}")
    output.line(f"{output.styled('|'.rjust(len(gutter)), 'blue')} {' ' * _columns(before)}{carets}")


def _columns(text: str) -> int:
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(char) else 1 + (east_asian_width(char) in "WF") for char in text)


def tally(outcome: Outcome) -> Counter[tuple[str, str]]:
    kinds = ((finding.rule, finding.fix.grade if finding.fix else "none") for finding in outcome.remaining)
    return Counter(kinds) + Counter((finding.rule, "fixed") for finding in outcome.fixed)


def show_statistics(output: Output, outcome: Outcome) -> None:
    counts, columns = tally(outcome), ("fixed", "safe", "unsafe", "none")
    totals = Counter(rule for rule, _ in counts.elements())
    width = max(map(len, totals), default=4)
    output.line(output.styled(f"{'rule':{width}}   total   fixed    safe  unsafe  no fix", bold=True))
    for rule in sorted(totals, key=lambda name: (-totals[name], name)):
        output.line(
            f"{rule:{width}}{totals[rule]:8}" + "".join(f"{counts[rule, kind]:8}" for kind in columns)
        )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith('x') else 's'}"


def shortened(text: str, length: int) -> str:
    return f"{text[:length]}..." if len(text) > length else text
