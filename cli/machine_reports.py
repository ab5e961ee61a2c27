"""Reports for programs: JSON, SARIF 2.1.0 and GitHub's workflow commands."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from jaxfix import __version__
from jaxfix.cli.terminal import inert
from jaxfix.cli.text_report import Mode
from jaxfix.codemods.checking.finding import Finding, Place
from jaxfix.codemods.engine.outcome import Outcome
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.sources.discovery import display_name, is_within

JSON_VERSION = 1
_IN_MESSAGE, _IN_PROPERTY = "%\r\n", "%\r\n,:"  # what a workflow command must escape


def _open_findings(outcome: Outcome, mode: Mode) -> list[Finding]:
    """The findings that the files on disk still have."""
    findings = outcome.remaining + ([] if mode == "write" else outcome.fixed)
    return sorted(findings, key=lambda finding: finding.order)


def _name(path: str, naming: Callable[[str], str] = display_name) -> str:
    return os.fsencode(naming(path).replace(os.sep, "/")).decode(errors="replace")


def _name_for_ci(path: str) -> str:
    """GitHub looks a path up from the top of its checkout, whichever folder the step ran in."""
    workspace = os.environ.get("GITHUB_WORKSPACE")
    if workspace and is_within(path, os.path.realpath(workspace)):
        return os.path.relpath(path, os.path.realpath(workspace))
    return display_name(path)


def as_json(outcome: Outcome, mode: Mode) -> str:
    def position(place: Place) -> dict[str, Any]:
        return {"path": _name(place.path), "line": place.line, "column": place.column, "cell": place.cell}

    def entry(finding: Finding) -> dict[str, Any]:
        return position(finding.place) | {
            "rule": finding.rule,
            "message": finding.message,
            "fix": finding.fix.grade if finding.fix else None,
            "related": [position(place) | {"message": label} for place, label in finding.related],
        }

    report = {
        "version": JSON_VERSION,
        "findings": [entry(finding) for finding in _open_findings(outcome, mode)],
        "fixed": [entry(finding) for finding in outcome.fixed if mode == "write"],
        "errors": [{"path": _name(path), "message": cause} for path, cause in sorted(outcome.errors.items())],
    }
    if mode == "dry-run":
        from jaxfix.cli.diffs import patch_of

        report["diff"] = patch_of(outcome).decode(errors="replace")
    return json.dumps(report, indent=2)


def _in_cell(place: Place, message: str) -> str:
    """A notebook's lines are not lines of its file, so the place goes in the text."""
    return f"Cell {place.cell}, line {place.line}: {message}" if place.cell else message


def as_sarif(outcome: Outcome, mode: Mode) -> str:
    def artifact(path: str) -> dict[str, Any]:
        name = _name_for_ci(path)
        uri = quote(os.fsencode(name.replace(os.sep, "/")))
        return {"artifactLocation": {"uri": f"file://{uri}" if os.path.isabs(name) else uri}}

    def located(place: Place) -> dict[str, Any]:
        region = {
            "startLine": place.line,
            "startColumn": place.column,
            "endColumn": place.column + place.width,
        }
        return {
            "physicalLocation": artifact(place.path) | {"region": {"startLine": 1} if place.cell else region}
        }

    def text(message: str) -> dict[str, str]:
        # Brackets would make a link, and braces a placeholder.
        escapes = str.maketrans({"[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
        return {"text": message.translate(escapes)}

    findings = _open_findings(outcome, mode)
    names = sorted({finding.rule for finding in findings})
    results = [
        {
            "ruleId": finding.rule,
            "ruleIndex": names.index(finding.rule),
            "level": "error",
            "message": text(_in_cell(finding.place, finding.message)),
            "locations": [located(finding.place)],
            "relatedLocations": [
                located(place) | {"id": number, "message": text(_in_cell(place, label))}
                for number, (place, label) in enumerate(finding.related)
            ],
            "properties": {"fix": finding.fix.grade if finding.fix else "none"},
        }
        for finding in findings
    ]
    rules = [
        {
            "id": name,
            "shortDescription": text(RULES[name].summary),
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


def as_github(outcome: Outcome, mode: Mode) -> str:
    def escaped(text: str, special: str = _IN_MESSAGE) -> str:
        return inert("".join(f"%{ord(char):02X}" if char in special else char for char in text))

    def annotation(message: str, **properties: object) -> str:
        listed = ",".join(f"{key}={escaped(str(value), _IN_PROPERTY)}" for key, value in properties.items())
        return f"::error {listed}::{escaped(message)}"

    lines = []
    for finding in _open_findings(outcome, mode):
        place = finding.place
        span = (
            {}
            if place.cell
            else {"line": place.line, "col": place.column, "endColumn": place.column + place.width}
        )
        message = _in_cell(place, finding.message)
        lines.append(
            annotation(
                message, file=_name(place.path, _name_for_ci), **span, title=f"jaxfix ({finding.rule})"
            )
        )
    lines += [
        annotation(cause, file=_name(path, _name_for_ci), title="jaxfix")
        for path, cause in sorted(outcome.errors.items())
    ]
    return "\n".join(lines)


REPORTS = {"json": as_json, "sarif": as_sarif, "github": as_github}
