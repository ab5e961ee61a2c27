"""The findings for the names that a module spells and the target lacks or warns of."""

from __future__ import annotations

from collections.abc import Iterator

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.upgrades.names import imports, options, sites, strings
from jaxfix.codemods.upgrades.names.reports import Report


def findings(context: Context, module: Module) -> Iterator[Finding]:
    """Of every rule that the catalogue drives."""
    for report in _reports(context, module):
        warns = catalogue.state(report.name, target_for(report.name, context.settings).release) == "warns"
        yield context.finding(
            module,
            report.node,
            report.message(context),
            report.fix,
            related=[(module, report.imported_at, "imported here")] if report.imported_at else [],
            reason=report.reason,
            severity="warning" if warns else "error",
        )._replace(rule=report.rule)


def _reports(context: Context, module: Module) -> Iterator[Report]:
    found = sites.find(context, module)
    for alias in found.imports:
        if not context.is_guarded(module, alias, sites.loaded_by(module, alias)[1]):
            yield from imports.Import(context, module, alias).reports()
    for use in found.uses:
        if not context.is_guarded(module, use.node, use.name):
            loader = next(
                (alias for alias in found.imports if f"{use.name}.".startswith(f"{alias.name}.")), None
            )
            yield imports.report_use(context, module, use, loader)
    written = [
        report for string in found.strings for report in strings.report_string(context, module, string)
    ]
    for report in (*written, *options.report_options(context, module)):
        if not context.is_guarded(module, report.node, report.name):
            yield report
