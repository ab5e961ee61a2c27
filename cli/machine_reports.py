"""Reports for programs: JSON, SARIF 2.1.0 and GitHub's workflow commands."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote

from jaxfix import __version__
from jaxfix.cli.request import Mode
from jaxfix.cli.terminal import inert
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.checking.finding import Finding, Place
from jaxfix.codemods.editing.text_edits import TextEdit
from jaxfix.codemods.engine.configuration import Releases
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.sources.discovery import display_name, is_within

JSON_VERSION = 1
_IN_MESSAGE, _IN_PROPERTY = "%\r\n", "%\r\n,:"  # what a workflow command must escape


def _name(path: str, naming: Callable[[str], str] = display_name) -> str:
    return os.fsencode(naming(path).replace(os.sep, "/")).decode(errors="replace")


def _name_for_ci(path: str) -> str:
    """GitHub looks a path up from the top of its checkout, whichever folder the step ran in."""
    workspace = os.environ.get("GITHUB_WORKSPACE")
    if workspace and is_within(path, os.path.realpath(workspace)):
        return os.path.relpath(path, os.path.realpath(workspace))
    return display_name(path)


def as_json(outcome: Outcome, mode: Mode, targets: Sequence[Releases]) -> str:
    def position(place: Place) -> dict[str, Any]:
        return {"path": _name(place.path), "line": place.line, "column": place.column, "cell": place.cell}

    def entry(finding: Finding) -> dict[str, Any]:
        return position(finding.place) | {
            "end_line": finding.place.end_line,
            "end_column": finding.place.end_column,
            "rule": finding.rule,
            "severity": finding.severity,
            "message": finding.message,
            "fix": finding.fix.grade if finding.fix else None,
            "reason": finding.reason or None,
            "edits": [edit._asdict() | {"path": _name(edit.path)} for edit in outcome.edits(finding)],
            "related": [position(place) | {"message": label} for place, label in finding.related],
        }

    report = {
        "version": JSON_VERSION,
        "targets": [_target(target) for target in targets],
        "findings": [entry(finding) for finding in outcome.on_disk(is_written=mode == "write")],
        "fixed": [entry(finding) for finding in outcome.fixed if mode == "write"],
        "errors": [{"path": _name(path), "message": cause} for path, cause in sorted(outcome.errors.items())],
        "skipped": [
            {"path": _name(path), "message": cause} for path, cause in sorted(outcome.skipped.items())
        ],
    }
    if outcome.run:
        report["run"] = outcome.run
    if mode == "dry-run":
        from jaxfix.cli.diffs import patch_of

        report["diff"] = patch_of(outcome).decode(errors="replace")
    return json.dumps(report, indent=2)


def _target(target: Releases) -> dict[str, Any]:
    return {
        "jax": format_version(target.jax.version),
        "source": target.jax.source,
        "minimum": format_version(target.minimum),
        "leaving": target.leaving and format_version(target.leaving.version),
        "libraries": {
            name: {
                "version": format_version(version),
                "source": source,
                "leaving": old and format_version(old),
            }
            for name, version, old, source, *_ in target.libraries
            if source
        },
    }


def _in_cell(place: Place, message: str) -> str:
    """A notebook's lines are not lines of its file, so the place goes in the text."""
    return f"Cell {place.cell}, line {place.line}: {message}" if place.cell else message


def as_sarif(outcome: Outcome, mode: Mode, targets: Sequence[Releases]) -> str:
    def artifact(path: str) -> dict[str, Any]:
        name = _name_for_ci(path)
        uri = quote(os.fsencode(name.replace(os.sep, "/")))
        return {"artifactLocation": {"uri": f"file://{uri}" if os.path.isabs(name) else uri}}

    def region(span: Place | TextEdit) -> dict[str, int]:
        return {
            "startLine": span.line,
            "startColumn": span.column,
            "endLine": span.end_line,
            "endColumn": span.end_column,
        }

    def located(place: Place) -> dict[str, Any]:
        return {
            "physicalLocation": artifact(place.path)
            | {"region": {"startLine": 1} if place.cell else region(place)}
        }

    def fixes(finding: Finding) -> dict[str, Any]:
        changes = [
            artifact(path)
            | {
                "replacements": [
                    {"deletedRegion": region(e), "insertedContent": {"text": e.text}} for e in edits
                ]
            }
            for path, edits in groupby(outcome.edits(finding), key=lambda edit: edit.path)
        ]
        if not (finding.fix and changes):
            return {}
        return {
            "fixes": [{"description": text(f"jaxfix's {finding.fix.grade} fix"), "artifactChanges": changes}]
        }

    def text(message: str) -> dict[str, str]:
        # Brackets would make a link, and braces a placeholder.
        escapes = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
        return {"text": message.translate(escapes)}

    findings = outcome.on_disk(is_written=mode == "write")
    names = sorted({finding.rule for finding in findings})
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": names.index(finding.rule),
            "level": finding.severity,
            "message": text(_in_cell(finding.place, finding.message)),
            "locations": [located(finding.place)],
            "relatedLocations": [
                located(place) | {"id": number, "message": text(_in_cell(place, label))}
                for number, (place, label) in enumerate(finding.related)
            ],
            "properties": {"fix": finding.fix.grade if finding.fix else "none"},
            **fixes(finding),
        }
        for finding in findings
    ]
    rules = [
        {
            "id": name,
            "shortDescription": text(RULES[name].summary),
            "fullDescription": text(RULES[name].summary),
            "help": {"text": RULES[name].page, "markdown": RULES[name].page},
        }
        for name in names
    ]
    notifications = [
        {"level": "error", "message": text(cause), "locations": [{"physicalLocation": artifact(path)}]}
        for path, cause in sorted(outcome.errors.items())
    ]
    run = {
        "tool": {"driver": {"name": "jaxfix", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not outcome.errors, "toolExecutionNotifications": notifications}
        ],
        "columnKind": "unicodeCodePoints",
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def as_github(outcome: Outcome, mode: Mode, targets: Sequence[Releases]) -> str:
    def escaped(text: str, special: str = _IN_MESSAGE) -> str:
        return inert("".join(f"%{ord(char):02X}" if char in special else char for char in text))

    def annotation(level: str, message: str, **properties: object) -> str:
        listed = ",".join(f"{key}={escaped(str(value), _IN_PROPERTY)}" for key, value in properties.items())
        return f"::{level} {listed}::{escaped(message)}"

    lines = []
    for finding in outcome.on_disk(is_written=mode == "write"):
        place = finding.place
        span = (
            {}
            if place.cell
            else {"line": place.line, "col": place.column, "endColumn": place.column + place.width}
        )
        message = _in_cell(place, finding.message)
        lines.append(
            annotation(
                finding.severity,
                message,
                file=_name(place.path, _name_for_ci),
                **span,
                title=f"jaxfix ({finding.rule})",
            )
        )
    lines += [
        annotation("error", cause, file=_name(path, _name_for_ci), title="jaxfix")
        for path, cause in sorted(outcome.errors.items())
    ]
    return "\n".join(lines)


REPORTS = {"json": as_json, "sarif": as_sarif, "github": as_github}
