"""The findings for low-level names: why each has to go, and its rename unless something stands in the way."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from jaxfix.codemods.analysis.core import PARTIALS
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import format_version
from jaxfix.codemods.catalogue.collectives import Spelling
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.rules.typed_collective import renaming
from jaxfix.codemods.rules.typed_collective.aliases import Alias
from jaxfix.codemods.rules.typed_collective.applications import Application
from jaxfix.codemods.rules.typed_collective.faults import Fault, entangled
from jaxfix.codemods.rules.typed_collective.uses import Export, Use, is_direct

_KEYWORDS = {"x", "axis_name", "axis", "tiled", "scatter_dimension", "axis_index_groups", "is_async"}


def is_due(spelling: Spelling, settings: Settings) -> bool:
    """A name that works on every release in the range is left until they all have its public spelling."""
    is_too_new = spelling.added is not None and settings.minimum < spelling.added <= settings.target
    is_missing = is_too_new or spelling.is_gone(settings.target)
    return settings.minimum >= spelling.since or is_missing or spelling.is_deprecated(settings.target)


class Renames:
    """`faults` are those that no safe fix cures."""

    def __init__(self, context: Context, applications: list[Application], faults: Iterable[Fault]) -> None:
        self.context = context
        self._held = entangled(applications, faults)
        self._by_call: dict[ast.AST, list[Application]] = defaultdict(list)
        self._indirect: dict[Spelling, list[Application]] = defaultdict(list)  # by an alias or a table
        for application in applications:
            if application.collective.spelling and is_direct(context.analysis, application.site):
                self._by_call[application.site.node].append(application)
            elif application.collective.spelling:
                self._indirect[application.collective.spelling].append(application)

    def of_uses(self, uses: Sequence[Use], aliases: Iterable[Alias]) -> Iterator[Finding]:
        """The uses of an alias share one fix, which removes it too, if all of them can be renamed."""
        left = dict.fromkeys(uses)
        for alias in aliases:
            if all(use in left for use in alias.uses):
                with suppress(Declined):
                    yield from self._renamed(alias.uses, alias)
                    left = {use: None for use in left if use not in alias.uses}
        for use in left:
            try:
                yield from self._renamed([use])
            except Declined as reason:
                yield self._declined(use.callee.module, use.callee.node, use.spelling, reason)

    def _renamed(self, uses: Sequence[Use], alias: Alias | None = None) -> list[Finding]:
        builder = self.context.builder()
        for use in uses:
            applications = (
                self._by_call[use.call] if use.call and use.role == "call" else self._indirect[use.spelling]
            )
            self._prepare(builder, use.spelling, applications)
            renaming.rename_use(builder, self.context.analysis, use)
        if alias:
            alias.remove(builder)
        fix = builder.build(needs=max(use.spelling.since for use in uses))
        remedy = "{} The fix writes {}, the same operation."
        return [
            self._finding(
                module, node, spelling, remedy.format(self._problem(spelling), spelling.replacement), fix
            )
            for spelling, (module, node, _), *_ in uses
        ]

    def of_exports(self, exports: Sequence[Export]) -> Iterator[Finding]:
        """The imports of one run share a fix, since their assignments go to one place."""
        ordered = sorted(exports, key=lambda export: export.binding.module.start(export.binding.node))
        for _, run in groupby(ordered, key=renaming.last_import_of):
            free = []
            for export in run:
                try:
                    self._prepare(self.context.builder(), export.spelling, self._indirect[export.spelling])
                    free.append(export)
                except Declined as reason:
                    yield self._declined(export.binding.module, export.binding.node, export.spelling, reason)
            yield from self._assigned(free) if free else ()

    def _assigned(self, exports: list[Export]) -> list[Finding]:
        builder, module = self.context.builder(), exports[0].binding.module
        try:
            for spelling, _ in exports:
                self._prepare(builder, spelling, self._indirect[spelling])
            renaming.assign_exports(builder, exports)
            fix = builder.build(needs=max(export.spelling.since for export in exports))
        except Declined as reason:
            return [self._declined(module, binding.node, spelling, reason) for spelling, binding in exports]
        return [
            self._finding(
                module,
                binding.node,
                spelling,
                f"{self._problem(spelling)} {_export_remedy(spelling, binding.scope.parent is None)}",
                fix,
            )
            for spelling, binding in exports
        ]

    def _prepare(self, builder: FixBuilder, spelling: Spelling, applications: list[Application]) -> None:
        """Decline if a call that the name leads to rules the rename out; drop those calls' flags."""
        settings = self.context.settings
        if settings.minimum < spelling.since:
            oldest = "the target" if settings.target < spelling.since else "--min-jax"
            raise Declined(
                f"that needs JAX {format_version(spelling.since)}, and {oldest} is "
                f"{format_version(settings.minimum)}. Choose between the two by release, or import the "
                "function from jax._src",
                reason="no-public-spelling",
            )
        for application in applications:
            if fault := self._held.get(application.site.node):
                where = f"the {fault.collective.written} at {self.context.where(*fault.application.place)}"
                raise Declined(
                    f"it is tied to {where}, which has to be settled first", reason="tied-to-fault"
                )
            _check_arguments(application, is_direct(self.context.analysis, application.site))
            if flag := application.collective.call.keywords.get("is_async"):
                self._drop_flag(builder, application, flag)

    def _drop_flag(self, builder: FixBuilder, application: Application, flag: object) -> None:
        analysis = self.context.analysis
        keyword = flag.module.parent(flag.node) if isinstance(flag, Expr) else None
        owner = flag.module.parent(keyword) if isinstance(flag, Expr) and keyword else None
        if isinstance(flag, Expr) and isinstance(owner, ast.Call):
            if is_direct(analysis, flag.at(owner)):
                return  # it goes with the rename of that call
            is_own = owner is application.site.node or analysis.name(flag.at(owner.func)) in PARTIALS
            if is_own and (flags := renaming.synchronous_flags(analysis, flag, owner)):
                builder.edit_arguments(flag.module, owner, remove=flags)
                return
        raise Declined("it is passed `is_async`, which the public function does not take", reason="is-async")

    def _declined(self, module: Module, node: ast.AST, spelling: Spelling, reason: Declined) -> Finding:
        message = f"{self._problem(spelling)} Its public spelling is {spelling.replacement}."
        return self._finding(module, node, spelling, message).without_fix(reason)

    def _finding(
        self, module: Module, node: ast.AST, spelling: Spelling, message: str, fix: Fix | None = None
    ) -> Finding:
        is_gone = spelling.is_gone(self.context.settings.target)
        return self.context.finding(module, node, message, fix, severity="error" if is_gone else "warning")

    def _problem(self, spelling: Spelling) -> str:
        target = self.context.settings.target
        if spelling.added is None:
            return f"JAX has never had {spelling.qualified}."
        if spelling.removed and spelling.is_gone(target):
            gone = format_version(spelling.removed)
            return (
                f"{spelling.qualified} was removed in JAX {gone}, and raises ImportError or AttributeError."
            )
        if spelling.warns and spelling.is_deprecated(target):
            return (
                f"{spelling.qualified} gives a DeprecationWarning from JAX {format_version(spelling.warns)}."
            )
        if spelling.home.startswith("jax._src"):
            return f"{spelling.name} is private to JAX, and may go in any release."
        return f"{spelling.qualified} is not in every release that has to work."


def _check_arguments(application: Application, is_written_out: bool) -> None:
    call, spelling = application.collective.call, application.collective.spelling
    if spelling is None or spelling.is_primitive:
        return
    if unknown := sorted(call.keywords.keys() - _KEYWORDS):
        raise Declined(f"neither function takes `{unknown[0]}`", reason="other-arguments")
    if len(call.args) > 2 and not is_written_out:
        raise Declined(
            "the public function takes only the operand and the axis by position", reason="other-arguments"
        )


def _export_remedy(spelling: Spelling, is_global: bool) -> str:
    if is_global:
        return f"The fix binds the name to {spelling.replacement}, so that its importers need no edit."
    return "Nothing reads it, so the fix drops the import."
