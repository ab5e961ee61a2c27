"""From the paths that the user gave to a plan for the pipeline."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.documentation import examples_of, is_manual
from jaxfix.codemods.engine.inspection import Task
from jaxfix.codemods.engine.pipeline import FILES_PER_JOB, Plan
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.sources import discovery
from jaxfix.codemods.sources.document import DEFAULT_SIZE_LIMIT, Document, is_page, is_plain_text

_ON_REQUIREMENTS = frozenset(name for name, rule in RULES.items() if rule.reads_requirements)


def plan_paths(
    paths: Sequence[str], configuration: Configuration, given: Mapping[str, Document] | None = None
) -> tuple[Plan, dict[str, str]]:
    """The plan, and the cause for each path that could not be searched."""

    def has_docs(path: str) -> bool:
        return bool(configuration.option("docs", path.rpartition(os.sep)[0] or os.sep))

    def is_excluded(path: str) -> bool:
        if answer := configuration.is_excluded(path):
            left_out.append(path)
        return answer

    errors: dict[str, str] = {}
    named: dict[str, bool] = {}
    left_out: list[str] = []
    places = [os.path.realpath(path) for path in paths]
    for place in places:
        if os.path.isdir(place):
            found = discovery.walk(place, is_excluded, errors.__setitem__, _is_relevant)
            named = dict.fromkeys(found, False) | named
        elif not is_excluded(place):
            named[place] = True
    pages = [
        path for path, is_named in named.items() if not is_named and is_page(path) and not has_docs(path)
    ]
    for path in pages:
        del named[path]
    folders = sorted({place if os.path.isdir(place) else os.path.dirname(place) for place in places})
    roots = _outermost({discovery.project_root(folder) for folder in folders})
    documents = dict(given or {})
    for path in [path for path in named if has_docs(path) or (is_page(path) and os.path.isfile(path))]:
        if document := examples_of(path, documents.get(path)):
            documents[path] = document
        elif is_page(path):
            del named[path]
    selection = _with_requirements(named, places, configuration)
    tasks = [Task(path, settings, is_named=named[path]) for path, settings in selection.items()]
    top = discovery.common_folder(folders)
    jobs = configuration.option("jobs", top, min(_processors(), 1 + len(tasks) // FILES_PER_JOB))
    limit = configuration.option("max-file-size", top, DEFAULT_SIZE_LIMIT)
    plan = Plan(tasks, selection, roots, documents, jobs, limit, pages=pages)
    is_partial = not set(roots) <= set(places)
    if not (is_partial or left_out):  # then the project need not be walked again
        plan = plan._replace(sources=list(named))
    return plan._replace(tasks=tasks + _tasks_beyond(plan)) if is_partial else plan, errors


def _is_relevant(path: str) -> bool:
    return discovery.is_python(path) or discovery.is_requirements(path) or is_manual(path)


def _with_requirements(
    named: dict[str, bool], places: list[str], configuration: Configuration
) -> dict[str, Settings]:
    """The settings of each file, and of those that its requirements include. No list is read as Python."""
    selection = {path: configuration.settings(path) for path in sorted(named)}
    for path in filter(is_plain_text, list(configuration.requirement_files)):
        is_included = not discovery.is_requirements(path) and os.path.isfile(path)
        is_included = is_included and any(discovery.is_within(path, place) for place in places)
        if path in named or (is_included and not configuration.is_excluded(path)):
            settings, named[path] = configuration.settings(path), False
            selection[path] = settings._replace(rules=settings.rules & _ON_REQUIREMENTS)
    return selection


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
