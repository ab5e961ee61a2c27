"""The last lines of a run: its targets, what stops the program, what was done, and what to type next."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath

from jaxfix.cli.request import Mode, Request
from jaxfix.cli.terminal import inert
from jaxfix.cli.text_report import counted, tally
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue.compatibility import lost_part_advice
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources.discovery import display_name

# The next command has its own mode, and is for a person to read.
_DROPPED = {"--check", "--dry-run", "-i", "--interactive", "--exit-zero", "--statistics", "--no-cache"}
_DROPPED |= {"--jobs", "--format"}
_LONGEST_PATHS = 160  # a hook may have been given hundreds of files
_RULES_NAMED = 3


def severities(outcome: Outcome, mode: Mode) -> Iterator[str]:
    findings = outcome.on_disk(is_written=mode == "write")
    for severity, meaning in (("error", " that would stop the program"), ("warning", "")):
        if rules := Counter(finding.rule for finding in findings if finding.severity == severity):
            named = [f"{rule} ({count:,})" for rule, count in rules.most_common(_RULES_NAMED)]
            if len(rules) > len(named):
                named.append(f"and {counted(len(rules) - len(named), 'more rule')}")
            yield f"{counted(rules.total(), severity)}{meaning}: {', '.join(named)}."


def totals(outcome: Outcome, mode: Mode) -> str:
    kinds = Counter(kind for _, kind in tally(outcome).elements())
    verb = "fixed" if mode == "write" else "would be fixed"
    parts = {
        f"{kinds['fixed']:,} {verb} in {counted(len(outcome.changes), 'file')}": kinds["fixed"],
        f"{kinds['safe']:,} with a safe fix": kinds["safe"],
        f"{kinds['unsafe']:,} needing review (--unsafe-fixes or -i)": kinds["unsafe"],
        f"{kinds['none']:,} reported without a fix": kinds["none"],
        f"{counted(len(outcome.errors), 'file')} with errors (named above)": len(outcome.errors),
    }
    found = ", ".join(text for text, count in parts.items() if count) or "nothing to fix"
    return f"Checked {counted(len(outcome.files), 'file')}: {found}."


def _typed(word: str) -> str:
    """As a shell reads it back, though control characters are shown as escapes."""
    if inert(word) == word:
        return shlex.quote(word)
    return "$'" + repr(os.fsencode(word))[2:-1].replace("\\'", "'").replace("'", "\\'") + "'"


def _paths_with_fixes(outcome: Outcome, paths: Sequence[str]) -> list[str]:
    if len(shlex.join(paths)) <= _LONGEST_PATHS:
        return list(paths)
    files = {
        path for finding in (*outcome.fixed, *outcome.remaining) if finding.fix for path in finding.paths
    }
    places = files | {str(folder) for file in files for folder in PurePath(file).parents}
    return [path for path in paths if os.path.realpath(path) in places] or list(paths)


def next_step(outcome: Outcome, request: Request, options: Sequence[Sequence[str]]) -> str:
    """`options` are those given, each with its value."""

    def again(*flag: str) -> str:
        kept = (word for option in options if option[0].partition("=")[0] not in _DROPPED for word in option)
        paths = _paths_with_fixes(outcome, request.paths)
        end = ["--"] * any(path.startswith("-") for path in paths)
        return " ".join(map(_typed, ["jaxfix", *flag, *kept, *end, *paths]))

    grades = {finding.fix.grade for finding in outcome.remaining if finding.fix}
    if request.mode == "dry-run" and outcome.fixed:
        return f"To apply the diff: {again()}"
    if request.mode == "check" and "safe" in grades:
        return f"To see the fixes: {again('--dry-run')}"
    if grades:
        return f"To review the fixes one by one: {again('-i')}"
    if outcome.remaining:
        errors = [finding for finding in outcome.remaining if finding.severity == "error"]
        [(rule, _)] = Counter(finding.rule for finding in errors or outcome.remaining).most_common(1)
        return f"To learn what to change by hand: jaxfix --explain {rule}"
    if not outcome.changes:
        has_failure = outcome.run and not outcome.run["after"]["passes"]
        return "No rule has a fix for this failure: its cause is above." if has_failure else ""
    undo = "To take the changes back: jaxfix --undo"
    return undo if request.run or request.verify else f"Now run your tests. {undo}"


def raised_requirements(outcome: Outcome, configuration: Configuration) -> Iterator[str]:
    """A note for each project whose declared JAX is older than the applied fixes need."""
    by_folder: dict[str, Version] = {}
    for fix in (finding.fix for finding in outcome.fixed):
        if fix and fix.needs:
            folder = os.path.dirname(fix.paths[0])
            by_folder[folder] = max(fix.needs, by_folder.get(folder, fix.needs))
    rewritten = {path: change.after for path, change in outcome.changes.items()}
    floors = {folder: configuration.requirements(folder).floor(rewritten) for folder in by_folder}
    for floor, name, _ in sorted(set(filter(None, floors.values()))):
        needed = max(
            version for folder, version in by_folder.items() if floors[folder] == (floor, name, None)
        )
        if needed > floor:
            old, new = format_version(floor), format_version(needed)
            advice = f"raise it to jax>={new}, or use --min-jax {old}"
            yield f"The fixes need JAX {new}, but {name} allows {old}: {advice}."


def targets(configuration: Configuration) -> Iterator[str]:
    """Each release in use, and why."""
    for path, cause in sorted(configuration.unread.items()):
        yield f"Warning: the requirements in {display_name(path)} were not used: it {cause}."
    libraries: dict[str, dict[str, None]] = {}  # by where their releases come from
    for target in configuration.targets:
        if target.leaving:
            yield f"Leaving: JAX {format_version(target.leaving.version)} ({target.leaving.source})."
        for name, version, old, source, *_ in (found for found in target.libraries if found.source):
            releases = " to ".join(map(format_version, filter(None, (old, version))))
            libraries.setdefault(source, {})[f"{name} {releases}"] = None
        for found in (found for found in target.libraries if found.lost_part):
            yield f"Warning: {lost_part_advice(found.distribution, found.lost_part, target.jax.version)}"
    if libraries:
        groups = (f"{', '.join(names)} ({source})" for source, names in libraries.items())
        yield f"Libraries: {'; '.join(groups)}."
    for jax, minimum, _, _ in configuration.targets:
        note, newest = f"Target: JAX {format_version(jax.version)} ({jax.source})", known_releases()[-1]
        if jax.version > newest:
            note += f", treated as {format_version(newest)}, the newest release known"
        if minimum < jax.version:
            note += f", back to {format_version(minimum)}"
        yield f"{note}."
