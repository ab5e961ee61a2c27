"""One run of the command: plan, fix, write or show, and report."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from jaxfix.cli.report import Report
from jaxfix.cli.request import STDIN, Request
from jaxfix.cli.terminal import Output, ProgressBar, signals_calling
from jaxfix.cli.text_report import counted
from jaxfix.codemods.engine import baseline
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.options import Options
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Migration, Plan
from jaxfix.codemods.engine.planning import plan_paths
from jaxfix.codemods.engine.sharding import shard_of
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.document import DEFAULT_SIZE_LIMIT, decode
from jaxfix.codemods.sources.errors import SourceError

if TYPE_CHECKING:
    from jaxfix.cli.prompt import Review
    from jaxfix.codemods.engine.saving import Disk


class Command:
    def __init__(self, request: Request, options: Options, arguments: Sequence[Sequence[str]]) -> None:
        self.request, self.configuration, self.arguments = request, Configuration(options), arguments
        self.stdout, self.stderr = Output(sys.stdout), Output(sys.stderr)
        self.notes: list[str] = []
        self.has_failed = False  # something other than a finding makes the exit code 1

    def run(self) -> int:
        if self.request.undo:
            from jaxfix.cli.undo import undo

            return undo(self.stderr)
        self._warn_of_a_killed_run()
        plan, errors = self._plan()
        known = self._read_baselines(plan)
        outcome = (
            self._observe(self.request.run, plan) if self.request.run else self._execute(self._start(plan))
        )
        if self.request.mode == "dry-run":
            outcome = self._formatted(outcome)
        outcome = self._without_known(outcome._replace(errors=outcome.errors | errors), known)
        report = Report(self.request, self.configuration, outcome, plan.pages)
        report.show_findings()
        report.show_summary(self.notes, self.arguments, has_failed=self.has_failed)
        is_left = outcome.remaining or self.has_failed or (outcome.fixed and self.request.mode != "write")
        return 2 if outcome.errors else 1 if is_left and not self.request.exit_zero else 0

    def _read_baselines(self, plan: Plan) -> baseline.Baseline:
        folders = () if self.request.write_baseline else {os.path.dirname(path) for path in plan.selection}
        paths = {self.configuration.file("baseline", folder) for folder in folders}
        return sum(map(baseline.read, sorted(filter(None, paths))), baseline.Baseline())

    def _without_known(self, outcome: Outcome, known: baseline.Baseline) -> Outcome:
        if name := self.request.write_baseline:
            baseline.write(os.path.realpath(name), outcome.remaining, {*outcome.files} - {*outcome.errors})
            self.notes.append(f"Wrote {counted(len(outcome.remaining), 'finding')} to {name}.")
            return outcome._replace(remaining=[])
        new = baseline.without_known(outcome, known) if known else outcome
        if count := len(outcome.remaining) - len(new.remaining):
            self.notes.append(f"The baseline excuses {counted(count, 'finding')}.")
        return new

    def _formatted(self, outcome: Outcome) -> Outcome:
        if not self.request.formatter:
            return outcome
        from jaxfix.codemods.engine.formatting import formatted

        outcome, failures = formatted(
            outcome, self.request.formatter, is_written=self.request.mode == "write"
        )
        for path, cause in failures.items():
            self.notes.append(f"Warning: {display_name(path)} is fixed, but the formatter failed: {cause}.")
        return outcome

    def _plan(self) -> tuple[Plan, dict[str, str]]:
        if self.request.is_filter:
            return self._plan_stdin()
        paths = self.request.paths or (".",)
        plan, errors = plan_paths(paths, self.configuration)
        return plan._replace(cached_as=() if self.request.no_cache else paths), errors

    def _plan_stdin(self) -> tuple[Plan, dict[str, str]]:
        path = os.path.realpath(self.request.stdin_filename or STDIN)
        limit = self.configuration.option("max-file-size", os.path.dirname(path), DEFAULT_SIZE_LIMIT)
        raw = sys.stdin.buffer.read(limit + 1)
        try:
            if len(raw) > limit:
                raise SourceError(f"too large: over the limit of {limit:,} bytes (see --max-file-size)")
            return plan_paths([path], self.configuration, {path: decode(path, raw)})
        except SourceError as error:
            raise UsageError(f"{display_name(path)}: {error}") from None

    def _warn_of_a_killed_run(self) -> None:
        if os.path.exists(os.path.join(".jaxfix_cache", "pending.json")):
            from jaxfix.codemods.engine.saving import killed_run_warning

            writes = self.request.mode == "write" and not self.request.is_filter
            if (warning := killed_run_warning(waits=writes)) and writes:
                raise UsageError(f"nothing written: {warning}")
            if warning:
                self.notes.append(f"Warning: {warning}.")

    def _start(self, plan: Plan) -> Migration:
        if self.request.from_error is None:
            return Migration(plan, ProgressBar(self.stderr))
        from jaxfix.cli.from_error import Log

        log = Log(self.request.from_error, plan)
        migration = Migration(log.plan, ProgressBar(self.stderr))
        complaints = log.complaints(migration)
        self.notes += complaints
        self.has_failed = bool(complaints)
        return migration

    def _observe(self, command: str, plan: Plan) -> Outcome:
        from jaxfix.cli import run_report
        from jaxfix.codemods.engine import reruns
        from jaxfix.codemods.observe.runner import runner_of

        request, narrator = self.request, run_report.Narrator("run", self.stderr)
        program = reruns.program_of(command, plan, request.run_timeout, request.run_devices)
        with signals_calling(signal.default_int_handler), runner_of(program, narrator) as runner:
            first = runner.run("on the original files")
            if problem := reruns.unusable(first, program):
                narrator.quote("Its output", first)
                raise UsageError(f"--run: {problem}")
            self.configuration = self.configuration.running(first.jax, first.site)
            migration = Migration(self._plan()[0], ProgressBar(self.stderr))
            review = self._reviewer(migration) if request.interactive else None
            proof = reruns.Reruns(migration, runner).fix(first, review)
        if proof.last.status and not proof.last.failures:
            narrator.quote("The command's output", proof.last)
        self.notes += run_report.summary(proof, {s.target for s in migration.plan.selection.values()})
        self.has_failed = proof.last.status != 0
        outcome = self._settle(migration)._replace(run=proof.as_data())
        if self.request.mode == "check":
            return outcome._replace(fixed=[], remaining=outcome.on_disk(is_written=False), changes={})
        return self._without_silencers(outcome, review) if review else outcome

    def _execute(self, migration: Migration) -> Outcome:
        if self.request.shard:
            migration = shard_of(migration, *self.request.shard)
        if self.request.interactive:
            return self._review(migration)
        if self.request.mode != "check":
            migration.run()
        return self._settle(migration)

    def _reviewer(self, migration: Migration) -> Review:
        from jaxfix.cli.keyboard import Keyboard
        from jaxfix.cli.prompt import Review

        keyboard = Keyboard(is_stdin_taken=self.request.from_error == STDIN)
        is_text = self.configuration.option("format", os.getcwd(), "text") == "text"
        return Review(migration, self.stdout if is_text else self.stderr, keyboard)

    def _review(self, migration: Migration) -> Outcome:
        review = self._reviewer(migration)
        with review.keeping_answers():
            migration.run(review)
            outcome = None if self.request.verify else self._settle(migration)
        return self._without_silencers(outcome or self._settle(migration), review)

    def _without_silencers(self, outcome: Outcome, review: Review) -> Outcome:
        if silenced := sum(finding.fix in review.silencers for finding in outcome.fixed):
            self.notes.append(f"Added {counted(silenced, 'ignore comment')}.")
        return outcome._replace(
            fixed=[finding for finding in outcome.fixed if finding.fix not in review.silencers]
        )

    def _settle(self, migration: Migration) -> Outcome:
        """The outcome, written if the mode says so."""
        if self.request.mode != "write":
            return Outcome.of(migration, is_written=False)
        outcome = Outcome.of(migration, is_written=True)
        if not self.request.verify:
            outcome = self._formatted(outcome)
        if self.request.is_filter:
            for path, document in migration.plan.given.items():
                self.stdout.write(outcome.changes[path].after.raw if outcome.changes else document.raw)
            return outcome
        if not outcome.changes:
            if self.request.verify:
                self.notes.append("Nothing changed, so the command was not run.")
            return outcome
        from jaxfix.codemods.engine.saving import Disk

        with Disk(is_trial=bool(self.request.verify)) as disk:
            if self.request.verify:
                outcome = self._formatted(self._verify(self.request.verify, migration, disk))
            if self.request.formatter or not self.request.verify:
                outcome = disk.show(outcome)
        self.notes += dict.fromkeys(disk.notes)
        return outcome

    def _verify(self, command: str, migration: Migration, disk: Disk) -> Outcome:
        from jaxfix.cli import run_report
        from jaxfix.codemods.engine.verification import verify
        from jaxfix.codemods.observe.runner import Program, runner_of

        narrator = run_report.Narrator("verify", self.stderr)
        program = Program(command, self.request.run_timeout, devices=self.request.run_devices)
        with signals_calling(signal.default_int_handler), runner_of(program, narrator) as runner:
            verdict = verify(migration, disk, runner)
        run_report.show_verdict(narrator, verdict)
        self.has_failed |= verdict.with_all.status != 0
        return verdict.outcome
