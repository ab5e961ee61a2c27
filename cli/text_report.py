"""Findings, for a person."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from jaxfix.cli.terminal import Output, inert
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.finding import Finding, Place
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources.discovery import display_name

Mode = Literal["write", "dry-run", "check"]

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
    marked = [(finding, True) for finding in outcome.fixed] + [(f, False) for f in outcome.remaining]
    for finding, is_fixed in sorted(
        marked, key=lambda pair: (pair[0].place.path, not pair[1], pair[0].order)
    ):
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


def raised_requirements(outcome: Outcome, configuration: Configuration) -> Iterator[str]:
    """A note for each project whose declared JAX is older than the applied fixes need."""
    by_folder: dict[str, Version] = {}
    for fix in (finding.fix for finding in outcome.fixed):
        if fix and fix.needs:
            folder = os.path.dirname(fix.paths[0])
            by_folder[folder] = max(fix.needs, by_folder.get(folder, fix.needs))
    floors = {folder: configuration.floor(folder) for folder in by_folder}
    for floor, name, _ in sorted(set(filter(None, floors.values()))):
        needed = max(
            version for folder, version in by_folder.items() if floors[folder] == (floor, name, None)
        )
        if needed > floor:
            old, new = format_version(floor), format_version(needed)
            advice = f"raise it to jax>={new}, or use --min-jax {old}"
            yield f"The fixes need JAX {new}, but {name} allows {old}: {advice}."


def target_notes(configuration: Configuration) -> Iterator[str]:
    """Each release in use, and why."""
    for path, cause in sorted(configuration.unread.items()):
        yield f"Warning: the requirements in {display_name(path)} were not used: it {cause}."
    libraries: dict[str, dict[str, None]] = {}  # by where their releases come from
    for target in configuration.targets:
        if target.leaving:
            yield f"Leaving: JAX {format_version(target.leaving.version)} ({target.leaving.source})."
        for name, version, old, source, _ in (found for found in target.libraries if found.source):
            releases = " to ".join(map(format_version, filter(None, (old, version))))
            libraries.setdefault(source, {})[f"{name} {releases}"] = None
    if libraries:
        groups = (f"{', '.join(names)} ({source})" for source, names in libraries.items())
        yield f"Libraries: {'; '.join(groups)}."
    for jax, minimum, _, _ in configuration.targets:
        note, newest = f"Target: JAX {format_version(jax.version)} ({jax.source})", known_releases()[-1]
        note += f", treated as {format_version(newest)}, the newest release known" * (jax.version > newest)
        yield note + f", back to {format_version(minimum)}" * (minimum < jax.version) + "."
