"""One run of the command: plan, fix, write or show, and report."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.cli import summary, text_report
from jaxfix.cli.terminal import Output, ProgressBar, inert, signals_calling
from jaxfix.cli.text_report import Mode
from jaxfix.codemods.engine import baseline
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.documentation import stale_examples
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

_STDIN = "-"
_EXCLUSIVE = (
    ("dry-run", "check", "interactive", "undo"),
    ("dry-run", "check", "verify", "undo"),
    ("from-error", "undo"),
    ("shard", "undo"),
    ("run", "verify", "undo"),
    ("run", "from-error"),
    ("run", "shard"),
    ("write-baseline", "dry-run", "interactive", "verify", "undo"),
    ("write-baseline", "shard"),
    ("formatter", "undo"),
)


class Request(NamedTuple):
    """The options that only the command line can give."""

    paths: tuple[str, ...] = ()
    dry_run: bool = False
    check: bool = False
    interactive: bool = False
    undo: bool = False
    verify: str | None = None
    run: str | None = None
    run_timeout: float | None = None
    run_devices: int | None = None
    from_error: str | None = None
    shard: tuple[int, int] | None = None
    stdin_filename: str | None = None
    no_cache: bool = False
    formatter: str | None = None
    write_baseline: str | None = None
    exit_zero: bool = False


class Command:
    def __init__(self, request: Request, options: Options, arguments: Sequence[str]) -> None:
        self.request, self.configuration, self.arguments = request, Configuration(options), arguments
        is_check = request.check or request.write_baseline
        self.mode: Mode = "check" if is_check else "dry-run" if request.dry_run else "write"
        self.stdout, self.stderr = Output(sys.stdout), Output(sys.stderr)
        self.is_filter = _STDIN in request.paths
        self.notes: list[str] = []
        self.has_failed = False  # something other than a finding makes the exit code 1
        _check_combination(request)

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
        if self.mode == "dry-run":
            outcome = self._formatted(outcome)
        outcome = self._without_known(outcome._replace(errors=outcome.errors | errors), known)
        self._mention_stale_examples(outcome, plan.pages)
        self._report(outcome)
        is_left = outcome.remaining or self.has_failed or (outcome.fixed and self.mode != "write")
        return 2 if outcome.errors else 1 if is_left and not self.request.exit_zero else 0

    def _read_baselines(self, plan: Plan) -> baseline.Baseline:
        folders = () if self.request.write_baseline else {os.path.dirname(path) for path in plan.selection}
        paths = {self.configuration.file("baseline", folder) for folder in folders}
        return sum(map(baseline.read, sorted(filter(None, paths))), baseline.Baseline())

    def _without_known(self, outcome: Outcome, known: baseline.Baseline) -> Outcome:
        if name := self.request.write_baseline:
            baseline.write(os.path.realpath(name), outcome.remaining, {*outcome.files} - {*outcome.errors})
            self.notes.append(f"Wrote {text_report.counted(len(outcome.remaining), 'finding')} to {name}.")
            return outcome._replace(remaining=[])
        new = baseline.without_known(outcome, known) if known else outcome
        if count := len(outcome.remaining) - len(new.remaining):
            self.notes.append(f"The baseline excuses {text_report.counted(count, 'finding')}.")
        return new

    def _formatted(self, outcome: Outcome) -> Outcome:
        if not self.request.formatter:
            return outcome
        from jaxfix.codemods.engine.formatting import formatted

        outcome, failures = formatted(outcome, self.request.formatter, is_written=self.mode == "write")
        for path, cause in failures.items():
            self.notes.append(f"Warning: {display_name(path)} is fixed, but the formatter failed: {cause}.")
        return outcome

    def _plan(self) -> tuple[Plan, dict[str, str]]:
        if self.is_filter:
            return self._plan_stdin()
        paths = self.request.paths or (".",)
        plan, errors = plan_paths(paths, self.configuration)
        return plan._replace(cached_as=() if self.request.no_cache else paths), errors

    def _plan_stdin(self) -> tuple[Plan, dict[str, str]]:
        path = os.path.realpath(self.request.stdin_filename or _STDIN)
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

            writes = self.mode == "write" and not self.is_filter
            if (warning := killed_run_warning(waits=writes)) and writes:
                raise UsageError(f"nothing written: {warning}")
            self.notes += [f"Warning: {warning}."] if warning else []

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
        outcome = self._write(migration) if self.mode == "write" else Outcome.of(migration, is_written=False)
        outcome = outcome._replace(run=proof.as_data())
        if self.mode == "check":
            found = sorted(outcome.fixed + outcome.remaining, key=lambda finding: finding.order)
            return outcome._replace(fixed=[], remaining=found, changes={})
        return self._without_silencers(outcome, review) if review else outcome

    def _execute(self, migration: Migration) -> Outcome:
        if self.request.shard:
            migration = shard_of(migration, *self.request.shard)
        if self.request.interactive:
            return self._review(migration)
        if self.mode != "check":
            migration.run()
        return self._write(migration) if self.mode == "write" else Outcome.of(migration, is_written=False)

    def _reviewer(self, migration: Migration) -> Review:
        from jaxfix.cli.keyboard import Keyboard
        from jaxfix.cli.prompt import Review

        keyboard = Keyboard(is_stdin_taken=self.request.from_error == _STDIN)
        return Review(migration, self.stdout if self._format == "text" else self.stderr, keyboard)

    def _review(self, migration: Migration) -> Outcome:
        review = self._reviewer(migration)
        with review.keeping_answers():
            migration.run(review)
            outcome = None if self.request.verify else self._write(migration)
        return self._without_silencers(outcome or self._write(migration), review)

    def _without_silencers(self, outcome: Outcome, review: Review) -> Outcome:
        if silenced := sum(finding.fix in review.silencers for finding in outcome.fixed):
            self.notes.append(f"Added {text_report.counted(silenced, 'ignore comment')}.")
        return outcome._replace(
            fixed=[finding for finding in outcome.fixed if finding.fix not in review.silencers]
        )

    def _write(self, migration: Migration) -> Outcome:
        outcome = Outcome.of(migration, is_written=True)
        if not self.request.verify:
            outcome = self._formatted(outcome)
        if self.is_filter:
            for path, document in migration.plan.given.items():
                self.stdout.write(outcome.changes[path].after.raw if outcome.changes else document.raw)
            return outcome
        if not outcome.changes:
            self.notes += ["Nothing changed, so the command was not run."] * bool(self.request.verify)
            return outcome
        from jaxfix.codemods.engine.saving import Disk

        with Disk(is_trial=bool(self.request.verify)) as disk:
            if self.request.verify:
                outcome = self._formatted(self._verify(self.request.verify, migration, disk))
            if self.request.formatter or not self.request.verify:
                outcome = disk.show(outcome)
        self.notes += disk.notes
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

    @property
    def _format(self) -> str:
        return str(self.configuration.option("format", os.getcwd(), "text"))

    def _report(self, outcome: Outcome) -> None:
        style = self._format
        has_result = self.mode == "write" and self.is_filter
        if style != "text":
            from jaxfix.cli.machine_reports import REPORTS

            if report := REPORTS[style](outcome, self.mode, list(self.configuration.targets)):
                (self.stderr if has_result else self.stdout).line(report)
        elif self.mode == "dry-run":
            self._show_diff(outcome)
        listing = (
            self.stdout if style == "text" and self.mode != "dry-run" and not has_result else self.stderr
        )
        if self.configuration.option("statistics", os.getcwd()):
            text_report.show_statistics(listing, outcome)
        elif style == "text":
            shown = outcome._replace(fixed=[]) if self.request.interactive else outcome
            text_report.show_findings(listing, shown, self.mode)
        self._show_summary(outcome)

    def _show_diff(self, outcome: Outcome) -> None:
        from jaxfix.cli import diffs

        if self.stdout.is_terminal:
            diffs.show_changes(self.stdout, outcome.changes.values(), outcome.top)
            self.stdout.line()
        else:
            self.stdout.write(diffs.patch_of(outcome))
        if outcome.changes and outcome.top != os.getcwd():
            self.notes.append(f"The diff's paths start at {outcome.top}: apply it there.")

    def _mention_stale_examples(self, outcome: Outcome, pages: Sequence[str]) -> None:
        findings = [*outcome.fixed, *outcome.remaining]
        if not findings or self.is_filter or self.configuration.option("docs", os.getcwd()) is not None:
            return
        if stale := stale_examples(findings, pages):
            others = f" and {text_report.counted(len(stale) - 1, 'other file')}" * (len(stale) > 1)
            self.notes.append(
                f"Examples in {display_name(stale[0])}{others} look stale too: --docs fixes them."
            )

    def _show_summary(self, outcome: Outcome) -> None:
        for path, cause in sorted(outcome.errors.items()):
            self.stderr.line(
                f"{self.stderr.styled('error:', 'red', bold=True)} {inert(f'{display_name(path)}: {cause}')}"
            )
        targets = dict.fromkeys(text_report.target_notes(self.configuration))
        for note in (*self.notes, *text_report.raised_requirements(outcome, self.configuration), *targets):
            self.stderr.line(inert(note))
        for line in summary.severities(outcome, self.mode):
            self.stderr.line(line)
        # "Nothing to fix" would contradict what has just been said of a log or a baseline.
        if (
            outcome.fixed
            or outcome.remaining
            or outcome.errors
            or not (self.has_failed or self.request.write_baseline)
        ):
            self.stderr.line(self.stderr.styled(summary.totals(outcome, self.mode), bold=True))
        if not self.is_filter and (step := summary.next_step(outcome, self.mode, self.arguments)):
            self.stderr.line(inert(step))


def _check_combination(request: Request) -> None:
    given = {
        field.replace("_", "-") for field, value in request._asdict().items() if value not in (None, False)
    }
    for options in _EXCLUSIVE:
        if len(both := [f"--{option}" for option in options if option in given]) > 1:
            raise UsageError(f"{both[0]} cannot be used with {both[1]}")
    if unused := sorted(given & {"run-timeout", "run-devices"}) * (not given & {"run", "verify"}):
        raise UsageError(f"--{unused[0]} needs --run or --verify")
    if request.undo and request.paths:
        raise UsageError("--undo takes no paths: it restores the whole of the last run")
    needs_files = sorted(given & {"interactive", "verify", "run", "from-error", "shard"})
    if _STDIN in request.paths and (needs_files or len(request.paths) > 1):
        raise UsageError(
            f"- (stdin) cannot be used with {f'--{needs_files[0]}' if needs_files else 'other paths'}"
        )
    if request.stdin_filename and _STDIN not in request.paths:
        raise UsageError("--stdin-filename needs - as the path")
    if request.stdin_filename and os.path.isdir(request.stdin_filename):
        raise UsageError(f"--stdin-filename: {request.stdin_filename} is a folder")
