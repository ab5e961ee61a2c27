"""What a rule is handed beside the module that it checks."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Facts
from jaxfix.codemods.analysis.module import Module, blocks_of, first_line
from jaxfix.codemods.checking.finding import Alternative, Finding, Place, Related, Severity, place_in
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.fix import Fix
from jaxfix.codemods.sources.discovery import display_name

if TYPE_CHECKING:
    from jaxfix.codemods.editing.builder import FixBuilder

_OUT_OF_FUEL = (
    "Too many paths lead on from here to follow them all. "
    "A fault beyond this place may have been missed: check it with --run."
)


class Context:
    def __init__(self, rule: str, analysis: Analysis, settings: Settings) -> None:
        self.rule, self.analysis, self.settings = rule, analysis, settings
        self.project = analysis.project

    def finding(
        self,
        module: Module,
        node: ast.AST,
        message: str,
        fix: Fix | None = None,
        *,
        related: Iterable[tuple[Module, ast.AST, str]] = (),
        alternative: Alternative | None = None,
        reason: str = "",
        severity: Severity = "error",
    ) -> Finding:
        others = tuple(Related(place_of(other, at), label) for other, at, label in related)
        return Finding(self.rule, place_of(module, node), message, fix, others, alternative, reason, severity)

    def within_fuel(self, findings: list[Finding]) -> list[Finding]:
        """If the fuel ran out, say where; and call no fix safe, since the rule did not see everything."""
        if self.analysis.fuel.ran_out_at is None:
            return findings
        warning = self.finding(
            *self.analysis.fuel.ran_out_at, _OUT_OF_FUEL, reason="out-of-fuel", severity="warning"
        )
        return [warning] + [
            each._replace(fix=each.fix._replace(grade="unsafe"), reason=warning.reason)
            if each.fix and each.fix.grade == "safe"
            else each
            for each in findings
        ]

    def builder(self) -> FixBuilder:
        from jaxfix.codemods.editing.builder import FixBuilder

        return FixBuilder(self.project, self.settings.line_length, self.settings.indent_width)

    def is_guarded(self, module: Module, node: ast.AST, name: str = "jax") -> bool:
        """Whether the node is in an arm written for other releases of the library that has a name."""
        from jaxfix.codemods.analysis.guards import Guards
        from jaxfix.codemods.checking.targets import exists, target_for

        target, is_there = target_for(name, self.settings), partial(exists, settings=self.settings)
        return Guards(self.analysis, target.release, is_there, packages=target.library.packages).spares(
            module, node
        )

    def where(self, module: Module, node: ast.AST) -> str:
        """`path:line`, for a message."""
        return f"{display_name(module.path)}:{place_of(module, node).line}"

    def is_logged(self, module: Module, node: ast.AST) -> bool:
        """Whether a log's error has a frame in the node's statement."""
        return self.analysis.facts.is_log and is_in_frames(self.analysis.facts, place_of(module, node))


def is_in_frames(facts: Facts, place: Place) -> bool:
    first, last = place.lines
    return any(s.path == place.path and first <= s.line <= last for fact in facts for s in fact.stack)


def place_of(module: Module, node: ast.AST) -> Place:
    statement = module.statement(node)
    blocks = blocks_of(statement)
    last = max(statement.lineno, first_line(blocks[0][0]) - 1) if blocks else statement.end_lineno or 0
    return place_in(module.document, module.line_starts, *module.span(node), (first_line(statement), last))
