"""From the paths that the user gave to a plan for the pipeline."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.inspection import Task
from jaxfix.codemods.engine.pipeline import FILES_PER_JOB, Plan
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.sources import discovery
from jaxfix.codemods.sources.document import DEFAULT_SIZE_LIMIT, Document


def plan_paths(
    paths: Sequence[str], configuration: Configuration, given: Mapping[str, Document] | None = None
) -> tuple[Plan, dict[str, str]]:
    """The plan, and the cause for each path that could not be searched."""
    errors: dict[str, str] = {}
    named: dict[str, bool] = {}
    places = [os.path.realpath(path) for path in paths]
    for place in places:
        if os.path.isdir(place):
            found = discovery.walk(place, configuration.is_excluded, errors.__setitem__)
            named = dict.fromkeys(found, False) | named
        elif not configuration.is_excluded(place):
            named[place] = True
    folders = sorted({place if os.path.isdir(place) else os.path.dirname(place) for place in places})
    roots = _outermost({discovery.project_root(folder) for folder in folders})
    selection = {path: configuration.settings(path) for path in sorted(named)}
    tasks = [Task(path, settings, is_named=named[path]) for path, settings in selection.items()]
    top = os.path.commonpath(folders)
    jobs = configuration.option("jobs", top, min(_processors(), 1 + len(tasks) // FILES_PER_JOB))
    limit = configuration.option("max-file-size", top, DEFAULT_SIZE_LIMIT)
    plan = Plan(tasks, selection, roots, given or {}, jobs, limit)
    is_partial = not set(roots) <= set(places)
    return plan._replace(tasks=tasks + _tasks_beyond(plan)) if is_partial else plan, errors


def _tasks_beyond(plan: Plan) -> list[Task]:
    """A fault in a selected file may be found only from a module that it imports."""
    project = plan.project()
    crossing = frozenset(name for name, rule in RULES.items() if rule.crosses_modules)
    tasks: dict[Task, None] = {}
    for path, settings in plan.selection.items():
        if rules := settings.rules & crossing:
            project.trim()
            outside = (
                found for found in skim_of(project, path).imported_files() if found not in plan.selection
            )
            tasks.update((Task(found, settings._replace(rules=rules)), None) for found in outside)
    return list(tasks)


def _outermost(folders: set[str]) -> list[str]:
    return [
        f
        for f in sorted(folders)
        if not any(f != other and discovery.is_within(f, other) for other in folders)
    ]


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
