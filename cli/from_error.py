"""`--from-error`: a plan that covers only what a log shows."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext

from jaxfix.cli.text_report import shortened
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.rule import Rule
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.inspection import Task
from jaxfix.codemods.engine.library_advice import advice
from jaxfix.codemods.engine.pipeline import Migration, Plan
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.observe.blame import Installed
from jaxfix.codemods.observe.crash_log import Crash, read_crashes
from jaxfix.codemods.observe.crash_places import FrameMatcher
from jaxfix.codemods.sources import environments

_MOST_CRASHES = 500
_KEY_LENGTH, _QUOTED_LENGTH = 240, 120


class Log:
    def __init__(self, name: str, plan: Plan) -> None:
        self._plan = plan
        self._project = plan.project()
        self._matcher = FrameMatcher(self._project, plan.selection)
        self._is_cut = False
        self._advised: dict[str, str] = {}
        self._tasks = {crash: list(self._tasks_for(crash)) for crash in self._recognised(name)}

    @property
    def plan(self) -> Plan:
        return self._plan._replace(
            tasks=list(dict.fromkeys(t for tasks in self._tasks.values() for t in tasks))
        )

    def complaints(self, migration: Migration) -> list[str]:
        """Why some of the log's errors led to no finding. Ask before any fix is applied."""
        if not self._tasks:
            return ["Nothing in the log is an error that jaxfix recognises."]
        answered = {crash for crash, tasks in self._tasks.items() if any(map(migration.has_findings, tasks))}
        # pytest repeats each error in its summary, without frames and cut short.
        placed = [crash.text for crash in self._tasks if crash.frames]
        unanswered = (
            crash
            for crash in self._tasks
            if crash not in answered
            and (
                crash.frames
                or not any(text.startswith(crash.text.partition("...")[0][:40]) for text in placed)
            )
        )
        complaints = list(dict.fromkeys(map(self._complaint, unanswered)))
        if self._is_cut:
            complaints.append(f"Only the first {_MOST_CRASHES} distinct errors in the log were looked at.")
        return complaints

    def _complaint(self, crash: Crash) -> str:
        quoted = shortened(crash.text, _QUOTED_LENGTH)
        if library := self._matcher.culprit(crash):
            package = library.described(environments.site_folders(os.getcwd()))
            reason = f"it arises in the installed package {package}, which is never edited"
            return f'Not fixed: "{quoted}": {reason}. {self._advice(library)}'
        if not self._matcher.localised(crash).frames:
            reason = "none of its frames matches code in the given paths"
        else:
            reason = "the code in its frames does not show the fault for this target and these rules"
        return f'Not fixed: "{quoted}": {reason}.'

    def _advice(self, library: Installed) -> str:
        if library.package not in self._advised:
            jax = max(
                (settings.target for settings in self._plan.selection.values()), default=known_releases()[-1]
            )
            self._advised[library.package] = advice(library, environments.site_folders(os.getcwd()), jax)
        return self._advised[library.package]

    def _recognised(self, name: str) -> list[Crash]:
        distinct: dict[object, Crash] = {}
        try:
            with nullcontext(sys.stdin.buffer) if name == "-" else open(name, "rb") as log:
                for crash in read_crashes(log):
                    key = crash.text[:_KEY_LENGTH], tuple(frame[:2] for frame in crash.frames)
                    if key not in distinct and any(rule.answers(crash.text) for rule in RULES.values()):
                        self._is_cut = len(distinct) == _MOST_CRASHES
                        if not self._is_cut:
                            distinct[key] = crash
        except (OSError, EOFError, zlib.error) as error:
            raise UsageError(f"{name}: cannot be read: {getattr(error, 'strerror', None) or error}") from None
        return list(distinct.values())

    def _tasks_for(self, logged: Crash) -> Iterator[Task]:
        crash = self._matcher.localised(logged)
        rules = [rule for rule in RULES.values() if rule.answers(crash.text)]
        if self._matcher.culprit(logged):  # the frames left are only callers, unless a rule can tell
            rules = [rule for rule in rules if rule.reads_crashes]
        facts = self._matcher.facts_of(logged)
        for rule in rules:
            for path in self._files_for(rule, crash):
                settings = self._plan.selection[path]
                if rule.name in settings.rules:
                    yield Task(path, settings._replace(rules=frozenset([rule.name])), facts=facts)

    def _files_for(self, rule: Rule, crash: Crash) -> Iterator[str]:
        files = list(dict.fromkeys(frame.path for frame in crash.frames + crash.named))
        seen, logged = set(files), set(files)
        for path in files:
            skim, settings = skim_of(self._project, path), self._plan.selection.get(path)
            if settings and (path in logged or rule.wants(skim, settings)):
                yield path
            imported = (
                [found for found in skim.imported_files() if found not in seen]
                if rule.crosses_modules
                else []
            )
            files += imported
            seen.update(imported)
