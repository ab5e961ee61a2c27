"""The last lines of a run: what stops the program, what was done, and the command to type next."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from jaxfix.cli.text_report import Mode, counted, tally
from jaxfix.codemods.engine.outcome import Outcome

# The mode, and what must not change the output.
_NOT_REPEATED = ("--check", "--dry-run", "-i", "--interactive", "--exit-zero", "--statistics", "--no-cache")
_LONGEST_COMMAND = 200  # a hook may have been given hundreds of files
_RULES_NAMED = 3


def severities(outcome: Outcome, mode: Mode) -> Iterator[str]:
    """Of the findings that the files on disk still have."""
    findings = outcome.remaining + ([] if mode == "write" else outcome.fixed)
    for severity, meaning in (("error", " that would stop the program"), ("warning", "")):
        if rules := Counter(finding.rule for finding in findings if finding.severity == severity):
            named = [f"{rule} ({count:,})" for rule, count in rules.most_common(_RULES_NAMED)]
            named += [f"and {counted(len(rules) - len(named), 'more rule')}"] * (len(rules) > len(named))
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


def next_step(outcome: Outcome, mode: Mode, arguments: Sequence[str]) -> str:
    def again(*flag: str) -> str:
        kept = (
            word
            for before, word in pairwise(["", *arguments])
            if word not in _NOT_REPEATED and "--jobs" not in (before, word.partition("=")[0])
        )
        command = shlex.join(["jaxfix", *flag, *kept])
        return command if len(command) <= _LONGEST_COMMAND else shlex.join(["jaxfix", *flag, "PATH..."])

    grades = {finding.fix.grade for finding in outcome.remaining if finding.fix}
    if mode == "dry-run" and outcome.fixed:
        return f"To apply the diff: {again()}"
    if mode == "check" and "safe" in grades:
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
    was_run = any(word.partition("=")[0] in ("--run", "--verify") for word in arguments)
    return "Now run your tests. " * (not was_run) + "To take the changes back: jaxfix --undo"
