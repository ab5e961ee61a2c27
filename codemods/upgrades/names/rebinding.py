"""Rewriting one call's arguments so that the target binds each to the parameter it was meant for."""

from __future__ import annotations

import ast
from dataclasses import dataclass

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.catalogue.libraries import JAX
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.upgrades.constructs.arguments import Stage
from jaxfix.codemods.upgrades.names import tables
from jaxfix.codemods.upgrades.names.filters import Losses
from jaxfix.codemods.upgrades.recipes.writing import REORDERED, Risk, keeps_effects

_UNKNOWN = object()


@dataclass
class Argument:
    node: ast.expr | ast.keyword
    parameter: str  # its name in the target release
    by_name: bool
    is_dropped: bool = False

    @property
    def value(self) -> ast.expr:
        return self.node.value if isinstance(self.node, ast.keyword) else self.node


class Rebinding:
    def __init__(self, context: Context, name: str, site: Stage, lost: Losses, *, knows_places: bool) -> None:
        self.context, self.module, self.name, self.site, self.lost = context, site.module, name, site, lost
        self.knows_places = knows_places and not any(
            isinstance(node, ast.Starred) for node in site.positional
        )
        self.library, self.target, self.minimum, left = target_for(name, context.settings)
        self.rows = tables.keywords(name)
        self.history = [
            (since, found) for since, found in signatures.history(name) if found and since <= self.target
        ]
        self.now = self.history[-1][1]
        self.oldest = signatures.signature(name, self.minimum) or self.now
        self.left = signatures.signature(name, left) or self.oldest
        self.builder = context.builder()
        self.steps: list[str] = []
        self.risks: list[Risk] = []

    def fix(self, faulty: list[ast.keyword], *, has_extra: bool) -> Fix:
        arguments = self._positional(has_extra)
        arguments += [
            Argument(keyword, keyword.arg or "", by_name=True) for keyword in self.site.call.keywords
        ]
        changed = [a for a in arguments if a.node in faulty or (a.by_name and isinstance(a.node, ast.expr))]
        for argument in changed:
            self._translate(argument)
        names = [
            argument.parameter for argument in arguments if argument.parameter and not argument.is_dropped
        ]
        if len(set(names)) < len(names):
            raise Declined("the new parameter is given as well; keep one of the two", "given-twice")
        unnameable = [a for a in changed if not a.is_dropped and not self._takes_by_name(a.parameter)]
        if unnameable:
            self._pass_by_position(arguments, max(self._place(argument.parameter) for argument in unnameable))
        else:
            self._pass_in_place(arguments)
        return self.builder.build(
            "unsafe" if self.risks else "safe", needs=self._needs(changed) if self.library is JAX else None
        )

    def summary(self) -> str:
        return " ".join(
            [f"The fix {', '.join(dict.fromkeys(self.steps))}.", *(risk.sentence for risk in self.risks)]
        )

    def _positional(self, has_extra: bool) -> list[Argument]:
        """Those that stand where the target has another parameter, or none, are marked to go by name."""
        given = self.site.positional
        if not has_extra:
            names = self.now.positional if self.knows_places else ()
            return [Argument(node, "".join(names[i : i + 1]), by_name=False) for i, node in enumerate(given)]
        if not self.knows_places:
            raise Declined("a starred argument hides which parameter each value is for", "spread-arguments")
        old = self._old_order(given)
        first = self.lost.most_positional or 0
        for index, (name, new) in enumerate(zip(old[:first], self.now.positional, strict=False)):
            if name != new and (name in self.now.names or (name in self.rows and self.rows[name].to != new)):
                first = index
                break
        names = self.now.positional[:first] + old[first:]
        return [Argument(node, names[index], by_name=index >= first) for index, node in enumerate(given)]

    def _old_order(self, given: list[ast.expr]) -> tuple[str, ...]:
        """The parameters that took these arguments, on the release being left or else wherever they fit."""
        releases = (
            [self.left] if len(self.left.positional) >= len(given) else [s for _, s in self.history[::-1]]
        )
        orders = list(
            dict.fromkeys(s.positional[: len(given)] for s in releases if len(s.positional) >= len(given))
        )
        if not orders:
            raise Declined("no release took that many", "other-arguments")
        fitting = [order for order in orders if all(map(self._suits, order, given))] or orders
        start = self.lost.most_positional
        meanings = {
            tuple(self.rows.get(name, tables.Keyword()).to or name for name in order[start:])
            for order in fitting
        }
        if len(meanings) > 1:
            self.risks.append(
                Risk("old-order-unknown", "Older releases had these parameters in another order.")
            )
        return fitting[0]

    def _suits(self, parameter: str, node: ast.expr) -> bool:
        """Argument numbers and shardings have stood in the same place of `jit`, and are easily told apart."""
        value = self.context.analysis.constant(Expr(self.module, node), _UNKNOWN)
        items = value if isinstance(value, tuple) else (value,)
        is_numbers = all(type(item) is int for item in items) or "argnums" in self.module.text(node)
        if parameter.endswith("argnums"):
            return is_numbers or value is None
        return not (parameter.endswith(("shardings", "resources")) and is_numbers and bool(items))

    def _translate(self, argument: Argument) -> None:
        old = argument.parameter
        row = self.rows.get(old)
        if old in self.now.names - self.now.deprecated - self.now.refused:
            self.steps.append(f"passes {old} by {'name' if self._takes_by_name(old) else 'position'}")
        elif row and row.to in self.now.names:
            argument.parameter = row.to
            self.steps.append(f"passes {old} as {row.to}")
        elif row and not row.to:
            self._drop(argument, row)
        else:
            argument.parameter = self._positional_only_heir(old)
            self.steps.append(f"passes {old} by position")

    def _positional_only_heir(self, old: str) -> str:
        """A parameter that cannot be named any more may have been renamed without notice."""
        for _, signature in reversed(self.history):
            place = (
                signature.positional.index(old) if old in signature.positional else len(self.now.positional)
            )
            for heir in self.now.positional[place : place + 1]:
                if heir not in self.now.keywords and heir not in signature.positional:
                    return heir
        raise Declined(
            f"nothing takes the place of {old} in this release; see whether it can be left out",
            "no-successor",
        )

    def _drop(self, argument: Argument, row: tables.Keyword) -> None:
        analysis, old = self.context.analysis, argument.parameter
        value = analysis.constant(Expr(self.module, argument.value), _UNKNOWN)
        if {"*", str(value), self.module.text(argument.value)}.isdisjoint(row.drop):
            raise Declined(
                f"{old} has no successor for this value. {row.advice}".rstrip(". "), "no-successor"
            )
        if not keeps_effects(analysis, self.module, [argument.value], []):
            self.risks.append(REORDERED)
        self.steps.append(f"drops {old}, which has no effect")
        argument.is_dropped = True

    def _takes_by_name(self, parameter: str) -> bool:
        return parameter in self.now.keywords and (
            parameter in self.oldest.keywords or self.oldest.more_keywords
        )

    def _place(self, parameter: str) -> int:
        """Its index, provided that the minimum release has the same parameter there."""
        place = self.now.positional.index(parameter) if parameter in self.now.positional else None
        if place is not None:
            for old in self.oldest.positional[place : place + 1]:
                if (
                    parameter in (old, self.rows.get(old, tables.Keyword()).to)
                    or parameter not in self.now.keywords
                ):
                    return place
        raise Declined(
            f"no spelling suits JAX {format_version(self.minimum)} too; raise --min-jax to use {parameter}=",
            "needs-newer-jax",
        )

    def _pass_in_place(self, arguments: list[Argument]) -> None:
        module, call = self.module, self.site.call
        for argument in arguments:
            node = argument.node
            if argument.is_dropped:
                continue
            if isinstance(node, ast.keyword) and node.arg and argument.by_name:
                self.builder.rename_keyword(module, node, argument.parameter)
            elif isinstance(node, ast.keyword) and node.arg:
                self.builder.unname_argument(module, node)
            elif isinstance(node, ast.expr) and argument.by_name:
                self.builder.name_argument(module, call, node, argument.parameter)
        if dropped := [argument.node for argument in arguments if argument.is_dropped]:
            self.builder.edit_arguments(module, call, remove=dropped)

    def _pass_by_position(self, arguments: list[Argument], last: int) -> None:
        if not self.knows_places:
            raise Declined(
                "it must go by position, and the number of arguments before it is not known",
                "spread-arguments",
            )
        given = {argument.parameter: argument for argument in arguments if not argument.is_dropped}
        leading = [given.get(name) or self._filler(name) for name in self.now.positional[: last + 1]]
        for argument in leading:
            if isinstance(argument, Argument):
                argument.by_name = False
        order = leading + [argument for argument in arguments if argument not in leading]
        if order == arguments:
            self._pass_in_place(arguments)
        else:
            self._reorder(arguments, order)

    def _filler(self, parameter: str) -> str:
        defaults = {row.to: row.default for row in self.rows.values() if row.default}
        is_open = self.site.positional is not self.site.call.args or not all(
            keyword.arg for keyword in self.site.call.keywords
        )
        if is_open or parameter not in defaults:
            raise Declined(
                f"it must go by position after {parameter}, which is not given here; use a lambda",
                "spread-arguments",
            )
        return defaults[parameter]

    def _reorder(self, arguments: list[Argument], order: list[Argument | str]) -> None:
        """The values change places, while the commas and line breaks between them stay."""
        module, placed = self.module, syntax.argument_spans(self.module, self.site.call)
        if _has_comments(module, self.site.call) or any(argument.is_dropped for argument in arguments):
            raise Declined(
                "the arguments must change places, which would part them from their comments", "comments"
            )
        moved = [argument for argument in order if isinstance(argument, Argument)]
        if not keeps_effects(
            self.context.analysis, self.module, [a.value for a in arguments], [a.value for a in moved]
        ):
            self.risks.append(REORDERED)
        texts = [argument if isinstance(argument, str) else self._spell(argument) for argument in order]
        texts[len(arguments) - 1 :] = [", ".join(texts[len(arguments) - 1 :])]
        for argument, text in zip(arguments, texts, strict=True):
            self.builder.replace_span(module, *placed[argument.node], text)

    def _spell(self, argument: Argument) -> str:
        text = _argument_text(self.module, self.site.call, argument.node)
        if not argument.by_name:
            return text
        return f"{argument.parameter}={text}" if argument.parameter else f"**{text}"

    def _needs(self, changed: list[Argument]) -> Version | None:
        """The first release that takes the new keywords, and does without the dropped ones."""
        named = {a.parameter for a in changed if a.by_name and a.parameter and not a.is_dropped}
        dropped = {
            a.parameter for a in changed if a.is_dropped and {"*", "True"} & {*self.rows[a.parameter].drop}
        }
        lacking = [
            index
            for index, (_, found) in enumerate(self.history)
            if named - found.keywords or dropped & (found.keywords - found.deprecated - found.refused)
        ]
        return self.history[lacking[-1] + 1][0] if lacking and lacking[-1] + 1 < len(self.history) else None


def _argument_text(module: Module, call: ast.Call, node: ast.expr | ast.keyword) -> str:
    """An argument's value, with any brackets of its own."""
    start, end = syntax.argument_spans(module, call)[node]
    if isinstance(node, ast.keyword):
        start = syntax.skip_gap(module, module.code.index(b"=", start) + 1 if node.arg else start + 2)
    return module.code[start:end].decode()


def _has_comments(module: Module, call: ast.Call) -> bool:
    """Between its arguments; those inside one move with it."""
    spans = syntax.argument_spans(module, call).values()
    edges = [module.start(call), *(edge for span in spans for edge in span), module.span(call)[1]]
    return any(b"#" in module.code[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
