"""What a run prints at its end, and on which stream."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence

from jaxfix.cli import summary, text_report
from jaxfix.cli.request import Request
from jaxfix.cli.terminal import Output, inert
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.documentation import stale_examples
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.sources.discovery import display_name


class Report:
    def __init__(
        self, request: Request, configuration: Configuration, outcome: Outcome, pages: Sequence[str]
    ) -> None:
        self._request, self._configuration, self._outcome = request, configuration, outcome
        self._stdout, self._stderr = Output(sys.stdout), Output(sys.stderr)
        self._pages = pages
        self._format = configuration.option("format", os.getcwd(), "text")

    def show_findings(self) -> None:
        """Stdout holds one thing: the fixed source, a report for programs, the diff, or else the list."""
        outcome, mode = self._outcome, self._request.mode
        output = self._stderr if mode == "write" and self._request.is_filter else self._stdout
        if self._format != "text":
            from jaxfix.cli.machine_reports import REPORTS

            if text := REPORTS[self._format](outcome, mode, list(self._configuration.targets)):
                output.line(text)
            output = self._stderr
        elif mode == "dry-run":
            self._show_diff()
            output = self._stderr
        if self._configuration.option("statistics", os.getcwd()):
            text_report.show_statistics(output, outcome)
        elif self._format == "text":
            shown = outcome._replace(fixed=[]) if self._request.interactive else outcome
            text_report.show_findings(output, shown, mode)

    def _show_diff(self) -> None:
        from jaxfix.cli import diffs

        if self._stdout.is_terminal:
            diffs.show_changes(self._stdout, self._outcome.changes.values(), self._outcome.top)
            self._stdout.line()
        else:
            self._stdout.write(diffs.patch_of(self._outcome))

    def show_summary(
        self, notes: Sequence[str], arguments: Sequence[Sequence[str]], *, has_failed: bool
    ) -> None:
        outcome, request, output = self._outcome, self._request, self._stderr
        for path, cause in sorted(outcome.errors.items()):
            output.line(
                f"{output.styled('error:', 'red', bold=True)} {inert(f'{display_name(path)}: {cause}')}"
            )
        for path, cause in sorted(outcome.skipped.items()):
            output.line(inert(f"Skipped {display_name(path)}, which does not use JAX: {cause}"))
        for line in (*notes, *self._own_notes(), *summary.severities(outcome, request.mode)):
            output.line(inert(line))
        # "Nothing to fix" would contradict what has just been said of a log or a baseline.
        if outcome.fixed or outcome.remaining or outcome.errors or not (has_failed or request.write_baseline):
            output.line(output.styled(summary.totals(outcome, request.mode), bold=True))
        if not request.is_filter and (step := summary.next_step(outcome, request, arguments)):
            output.line(inert(step))

    def _own_notes(self) -> Iterator[str]:
        outcome = self._outcome
        has_diff = outcome.changes and self._request.mode == "dry-run" and self._format == "text"
        if has_diff and outcome.top != os.getcwd():
            yield f"The diff's paths start at {outcome.top}: apply it there."
        if stale := self._stale_examples():
            others = f" and {text_report.counted(len(stale) - 1, 'other file')}" if stale[1:] else ""
            yield f"Examples in {display_name(stale[0])}{others} look stale too: --docs fixes them."
        yield from summary.raised_requirements(outcome, self._configuration)
        yield from dict.fromkeys(summary.targets(self._configuration))

    def _stale_examples(self) -> list[str]:
        findings = [*self._outcome.fixed, *self._outcome.remaining]
        is_decided = self._configuration.option("docs", os.getcwd()) is not None
        if not findings or is_decided or self._request.is_filter:
            return []
        return stale_examples(findings, self._pages)
