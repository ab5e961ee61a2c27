"""What `--run` and `--verify` say of the user's command: each run as it ends, and a summary."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from jaxfix.cli.terminal import Output, inert
from jaxfix.cli.text_report import counted, location, shortened
from jaxfix.codemods.analysis.versions import Version, parse_version
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.engine.library_advice import advice
from jaxfix.codemods.observe.records import Failure, Run
from jaxfix.codemods.sources.discovery import display_name

if TYPE_CHECKING:
    from jaxfix.codemods.engine.reruns import Proof
    from jaxfix.codemods.engine.verification import Verdict

_SHOWN_LINES, _LISTED, _PLACES, _LONGEST_CAUSE = 60, 10, 5, 300
_TOO_FEW_DEVICES = re.compile(
    r"(?i)number of devices|devices? (?:are |is )?available|cannot reshape array of size 1 "
)


class Narrator:
    def __init__(self, option: str, output: Output) -> None:
        self._label, self._output = output.styled(f"{option}:", bold=True), output

    def __call__(self, purpose: str, run: Run | None) -> None:
        if run:
            self._output.write(b"\r\x1b[K" * self._output.is_terminal)
            self.say(f"{_result(run)} {purpose}.")
        elif self._output.is_terminal:
            self._output.write(f"{self._label} running {inert(purpose)}...".encode())

    def say(self, text: str) -> None:
        self._output.line(f"{self._label} {inert(text)}")

    def quote(self, title: str, run: Run) -> None:
        self._output.line(self._output.styled(f"{title}:", bold=True))
        for line in run.output[-16_000:].decode(errors="replace").splitlines()[-_SHOWN_LINES:] or ["(none)"]:
            self._output.line(f"  | {inert(line)}")


def _result(run: Run) -> str:
    if run.status is None:
        return "does not finish"
    verdict = "passes" if run.status == 0 else f"fails (exit {run.status})"
    return verdict + (f", {_tests(run)} tests passing," if run.tests else "")


def _tests(run: Run) -> str:
    return f"{run.tests.passes:,} of {run.tests.passes + len(run.tests.failed):,}" if run.tests else "none"


def show_verdict(narrator: Narrator, verdict: Verdict) -> None:
    if verdict.original is None:
        return
    narrator.quote("Output with all the fixes", verdict.with_all)
    if verdict.is_undecided:
        narrator.quote("Output on the original files", verdict.original)
        narrator.say("the command fails either way and has no tests to compare, so no fix is kept.")
    elif not verdict.rejected:
        narrator.say("no test that passed is lost, so the fixes are kept.")
    for finding, objection in verdict.rejected:
        narrator.say(f"not kept, since {objection} with it: {location(finding.place)}: {finding.rule}")


def summary(proof: Proof, targets: Collection[Version]) -> Iterator[str]:
    first, last = proof.first, proof.last
    if last is not first and (first.tests or last.tests):
        yield f"Tests passing: {_tests(first)} before, {_tests(last)} after."
    elif last is not first:
        yield f"The command {'failed' if first.status else 'passed'} before, and {_result(last)} now."
    if last.status is None:
        yield "The last run was cut short: shorten the command, or raise --run-timeout."
    if proof.proved:
        yield f"Proved by a rerun: {_listed(proof.proved)}."
    if proof.unexercised:
        yield f"Kept, though never exercised: {_listed(proof.unexercised)}."
    for each in [each for each in last.comparisons if each.level == "second"][:_LISTED]:
        shapes = ", ".join(map(str, dict.fromkeys(each.shapes)))
        yield f"{each.function[1]} gives the old values with poisoned padding, also on shapes {shapes}."
    if any(target > parse_version(first.jax) for target in targets):
        yield f"The command ran JAX {first.jax}, which is older than the target and cannot show its errors."
    if proof.is_cut_short:
        yield "The limit on reruns was reached with fixes still to try: run jaxfix again."
    failures = list(dict.fromkeys(map(_described, last.failures)))
    label = "Raised, though the command passes" if last.is_clean else "Still failing"
    yield from (f"{label}: {failure}" for failure in failures[:_LISTED])
    if len(failures) > _LISTED:
        yield f"And {counted(len(failures) - _LISTED, 'other failure')}."
    blamed = {f.library.package: f.library for f in last.failures if f.library}
    for package, library in list(blamed.items())[:_LISTED]:
        yield f"{package}: {advice(library, [library.folder], parse_version(first.jax))}"
    if any(map(_TOO_FEW_DEVICES.search, failures)):
        yield "If the program needs more devices, --run-devices N gives it that many on the CPU."
    for hook, error in (first.unknown | last.unknown).items():
        yield f"The probe does not know JAX {first.jax}'s internals, so it may miss faults ({hook}: {error})."


def _listed(findings: Sequence[Finding]) -> str:
    places = list(dict.fromkeys(location(finding.place) for finding in findings))
    more = f" and {len(places) - _PLACES:,} more" if len(places) > _PLACES else ""
    return f"{counted(len(findings), 'fix')}, at {', '.join(places[:_PLACES])}{more}"


def _described(failure: Failure) -> str:
    site, text, library = failure
    place = f"{display_name(site.path)}:{site.line}: " if site else ""
    cause = shortened(text, _LONGEST_CAUSE)
    return place + cause + (f" (in the installed {library.described([library.folder])})" if library else "")
