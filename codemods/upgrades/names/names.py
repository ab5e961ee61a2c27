"""moved-name and removed-name: names that the target lacks or warns of, with and without a successor."""

from __future__ import annotations

from collections.abc import Iterator
from weakref import WeakKeyDictionary

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.upgrades.names import imports, options, sites, strings
from jaxfix.codemods.upgrades.names.reports import Report

# The two rules share one search. An analysis lives for one inspection of one file.
_searched: WeakKeyDictionary[Analysis, list[Report]] = WeakKeyDictionary()


def moved(context: Context, module: Module) -> Iterator[Finding]:
    return _findings(context, module, has_successor=True)


def removed(context: Context, module: Module) -> Iterator[Finding]:
    return _findings(context, module, has_successor=False)


def _findings(context: Context, module: Module, *, has_successor: bool) -> Iterator[Finding]:
    if context.analysis not in _searched:
        _searched[context.analysis] = list(_search(context, module))
    for report in _searched[context.analysis]:
        if report.has_successor == has_successor:
            related = [(module, report.imported_at, "imported here")] if report.imported_at else []
            yield context.finding(module, report.node, report.message, report.fix, related=related)


def _search(context: Context, module: Module) -> Iterator[Report]:
    found = sites.find(context, module)
    for alias in found.imports:
        if not context.is_guarded(module, alias):
            yield from imports.Import(context, module, alias).reports()
    for use in found.uses:
        if not context.is_guarded(module, use.node):
            loader = next(
                (alias for alias in found.imports if f"{use.name}.".startswith(f"{alias.name}.")), None
            )
            yield imports.report_use(context, module, use, loader)
    written = [
        report for string in found.strings for report in strings.report_string(context, module, string)
    ]
    for report in (*written, *options.report_options(context, module)):
        if not context.is_guarded(module, report.node):
            yield report
