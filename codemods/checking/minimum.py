"""No fix may write what the minimum release lacks. Every rule's fixes are checked here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis import scanning
from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.catalogue import parameters
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.fix import Declined, Fix, apply_edits


def within_minimum(project: Project, finding: Finding, settings: Settings) -> Finding:
    if finding.alternative and _lack(project, finding.alternative.fix, settings):
        finding = finding._replace(alternative=None)
    lack = _lack(project, finding.fix, settings) if finding.fix else ""
    oldest = format_version(settings.minimum)
    why = f"JAX {oldest} must keep working, and {lack}; add a fallback or raise --min-jax"
    return finding.without_fix(Declined(why, "needs-newer-jax")) if lack else finding


def _lack(project: Project, fix: Fix, settings: Settings) -> str:
    for path in fix.paths:
        code = project.code(path)
        imports = "".join(f"{c.statement}\n" for c in fix.imports if c.path == path and not c.drop)
        result = imports.encode() + apply_edits(code, (edit for edit in fix.edits if edit.path == path))
        before, after = (Counter(_too_new(Skim(project, path, text), settings)) for text in (code, result))
        if added := sorted(after - before):
            return f"has no {added[0]}"
    return (
        f"the result needs {format_version(fix.needs)}" if fix.needs and fix.needs > settings.minimum else ""
    )


def _too_new(skim: Skim, settings: Settings) -> Iterator[str]:
    """Each name and keyword that only the target has, as often as the code spells it."""
    for name in skim.names:
        state, part = catalogue.examine(name, settings.minimum)
        word = part.rpartition(".")[2]
        if state == "missing":
            yield from (
                part for _ in word_offsets(skim.code, word) if catalogue.exists(name, settings.target)
            )
            continue
        old, new = (parameters.signature(name, release) for release in (settings.minimum, settings.target))
        if old and new and (added := new.keywords - old.keywords):
            calls = scanning.calls_of(skim.code, word)
            yield from (
                f"{word}({keyword}=)" for call in calls for keyword in added.intersection(call.keywords)
            )
