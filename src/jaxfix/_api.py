"""The Python API."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from jaxfix.codemods.checking import finding as internal
from jaxfix.codemods.editing.diff import unified_diff
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.documentation import examples_of
from jaxfix.codemods.engine.inspection import Task
from jaxfix.codemods.engine.options import checked
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.pipeline import Migration, Plan
from jaxfix.codemods.engine.planning import plan_paths
from jaxfix.codemods.sources.discovery import display_name
from jaxfix.codemods.sources.document import Document


class _Options(TypedDict, total=False):
    target_jax: str | None
    min_jax: str | None
    target: Sequence[str] | None
    select: Sequence[str] | None
    ignore: Sequence[str] | None
    exclude: Sequence[str] | None
    unsafe_fixes: bool | None
    recipes: Iterable[str | os.PathLike[str]]
    docs: bool | None
    tpu: str | None
    dtype: str | None
    compute_on: Literal["hoist", "inline"] | None
    jobs: int | None


@dataclass(frozen=True, kw_only=True)
class Finding:
    """Positions start at 1 and refer to the code as it was before any fix."""

    path: str
    line: int
    column: int
    cell: int | None
    rule: str
    message: str
    fix: Literal["safe", "unsafe"] | None
    fixed: bool
    reason: str | None = None  # a stable code for why there is no fix
    severity: Literal["error", "warning"] = "error"


@dataclass(frozen=True, kw_only=True)
class FileError:
    path: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Report:
    findings: tuple[Finding, ...]
    errors: tuple[FileError, ...]
    sources: Mapping[str, str]  # the new text of each file that changes
    diff: str
    run: Mapping[str, Any] | None = None  # with `run=`: as the JSON report's key of that name


def fix_source(source: str, /, **options: Unpack[_Options]) -> tuple[str, Report]:
    """The fixed text of one module, and the report. No settings or requirements are read from disk.

    Text that cannot be parsed comes back as it is, with the cause in `errors`.
    A wrong option raises ValueError.
    """
    if not isinstance(source, str):
        raise TypeError(f"source must be text, not {type(source).__name__}")
    try:
        path, code = os.path.abspath("source.py"), source.removeprefix("\ufeff").encode()
    except UnicodeError as error:
        refusal = FileError(path="source.py", message=f"cannot be parsed: {error}")
        return source, Report(findings=(), errors=(refusal,), sources={}, diff="")
    document = Document(path, source.encode(), code, "utf-8-sig" if source.startswith("\ufeff") else "utf-8")
    settings = _configuration(options, reads_files=False).settings(path)
    if options.get("docs"):
        document = examples_of(path, document) or document
    plan = Plan([Task(path, settings, is_named=True)], {path: settings}, given={path: document})
    report = _report(_outcome(plan))
    return next(iter(report.sources.values()), source), report


def fix_paths(
    paths: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    /,
    *,
    write: bool = False,
    run: str | None = None,
    run_timeout: float | None = None,
    run_devices: int | None = None,
    **options: Unpack[_Options],
) -> Report:
    """Fix files and folders as the command does. Only `write=True` changes them on disk.

    `run` is a shell command to observe and to prove the fixes with. Without it, nothing is run.
    """
    names = [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    if "" in names:
        raise ValueError("a path cannot be empty")
    if not names:
        return Report(findings=(), errors=(), sources={}, diff="")
    configuration = _configuration({"jobs": 1, **options}, reads_files=True)
    plan, errors = plan_paths(names, configuration)
    if run is None:
        outcome = _outcome(plan)
    else:
        from jaxfix.codemods.engine import reruns
        from jaxfix.codemods.observe.runner import runner_of

        with runner_of(reruns.program_of(run, plan, run_timeout, run_devices)) as runner:
            first = runner.run("")
            if problem := reruns.unusable(first, runner.program):
                raise ValueError(f"run: {problem}")
            migration = Migration(plan_paths(names, configuration.running(first.jax, first.site))[0])
            proof = reruns.Reruns(migration, runner).fix(first)
        outcome = Outcome.of(migration, is_written=False)._replace(run=proof.as_data())
    if write:
        from jaxfix.codemods.engine.saving import Disk

        with Disk() as disk:
            outcome = disk.show(outcome)
    return _report(outcome._replace(errors=outcome.errors | errors))


def _configuration(options: Mapping[str, object], *, reads_files: bool) -> Configuration:
    given = {key: value for key, value in options.items() if value is not None}
    return Configuration(checked(given, ""), reads_files=reads_files)


def _outcome(plan: Plan) -> Outcome:
    migration = Migration(plan)
    migration.run()
    return Outcome.of(migration, is_written=False)


def _report(outcome: Outcome) -> Report:
    findings = [_public(f, fixed=True) for f in outcome.fixed] + [
        _public(f, fixed=False) for f in outcome.remaining
    ]
    changes = {display_name(path): change for path, change in outcome.changes.items()}
    texts = {
        name: [document.raw.decode(document.encoding.removesuffix("-sig")) for document in change]
        for name, change in changes.items()
    }
    return Report(
        findings=tuple(sorted(findings, key=lambda f: (f.path, f.cell or 0, f.line, f.column))),
        errors=tuple(
            FileError(path=display_name(p), message=cause) for p, cause in sorted(outcome.errors.items())
        ),
        run=outcome.run,
        sources={name: new for name, (_, new) in texts.items()},
        diff=b"".join(unified_diff(n, old.encode(), new.encode()) for n, (old, new) in texts.items()).decode(
            errors="replace"
        ),
    )


def _public(finding: internal.Finding, *, fixed: bool) -> Finding:
    place = finding.place
    return Finding(
        path=display_name(place.path),
        line=place.line,
        column=place.column,
        cell=place.cell,
        rule=finding.rule,
        message=finding.message,
        fix=finding.fix.grade if finding.fix else None,
        fixed=fixed,
        reason=finding.reason or None,
        severity=finding.severity,
    )
