"""A rule's entry: enough to filter files on, without importing the rule's code."""

from __future__ import annotations

import os
import re
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import jaxfix

if TYPE_CHECKING:
    from collections.abc import Iterable

    from jaxfix.codemods.analysis.module import Module
    from jaxfix.codemods.analysis.project import Project
    from jaxfix.codemods.analysis.skim import Skim
    from jaxfix.codemods.checking.context import Context
    from jaxfix.codemods.checking.finding import Finding
    from jaxfix.codemods.checking.settings import Settings

_PAGES = os.path.join(os.path.dirname(jaxfix.__file__), "pages")  # docs/rules/ installs there


class Rule(NamedTuple):
    name: str
    group: Literal["core", "upgrade", "stack"]
    check: str  # "package.module:function" under codemods/, taking a Context and a Module and giving Findings
    words: tuple[str, ...] = ()  # a file is parsed if it contains one of these,
    names: tuple[str, ...] = ()  # or may use one of these dotted names,
    wanted: str = ""  # and this "package.module:function", given its Skim and the Settings, agrees
    crosses_modules: bool = False  # checking one module may give findings in the modules that import it
    errors: str = ""  # a regular expression for the "Type: message" of the errors that it answers
    stems: tuple[str, ...] = ()  # one is part of each name that matters, which spares finding a file's names
    reads_crashes: bool = False  # it decides itself which of its findings a log or a run bears out
    has_recipes: bool = False  # catalogues or recipes report under its name; `check` may then be empty
    reads_requirements: bool = False  # its check takes the Project, a path and the Settings

    def wants(self, skim: Skim, settings: Settings) -> bool:
        if self.has_recipes and self.name in _load("upgrades.filters:rules")(skim, settings):
            return True
        return bool(self.check) and self._wants_to_check(skim, settings)

    def _wants_to_check(self, skim: Skim, settings: Settings) -> bool:
        is_named = not (self.words or self.names) or any(map(skim.contains, self.words)) or self._uses(skim)
        return is_named and (not self.wanted or bool(_load(self.wanted)(skim, settings)))

    def _uses(self, skim: Skim) -> bool:
        is_possible = not self.stems or any(map(skim.contains, self.stems)) or skim.may_borrow(self.stems)
        return bool(self.names) and is_possible and not skim.prefixes.isdisjoint(self.names)

    def run(self, context: Context, module: Module) -> Iterable[Finding]:
        for check in filter(None, ["upgrades.check:check" * self.has_recipes, self.check]):
            yield from _load(check)(context, module)

    def run_on_requirements(self, project: Project, path: str, settings: Settings) -> Iterable[Finding]:
        findings: Iterable[Finding] = _load(self.check)(project, path, settings)
        return findings

    def answers(self, error: str) -> bool:
        if self.errors and re.search(self.errors, error):
            return True
        return self.has_recipes and self.name in _load("upgrades.filters:answering")(error)

    @property
    def summary(self) -> str:
        """The sentence under the page's title."""
        return " ".join(self.page.split("\n\n")[1].split())

    @property
    def page(self) -> str:
        with open(os.path.join(_PAGES, f"{self.name}.md"), encoding="utf-8") as file:
            return file.read()


@cache
def _load(reference: str) -> Any:
    return resolve_name(f"jaxfix.codemods.{reference}")
