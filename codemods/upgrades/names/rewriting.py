"""Writing a successor at one use of a name: by the first recipe that applies there, or else as a rename."""

from __future__ import annotations

import ast

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import spelled, target_for
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs.arguments import Stage, stages
from jaxfix.codemods.upgrades.names.successors import Successor
from jaxfix.codemods.upgrades.recipes.choosing import first_choice
from jaxfix.codemods.upgrades.recipes.reading import Recipe
from jaxfix.codemods.upgrades.recipes.uses import is_used_as
from jaxfix.codemods.upgrades.recipes.writing import Risk

_OTHER_RESULT = Risk("result-may-differ", "Its result is taken apart here, and may have other parts now.")


class Rewriter:
    """Adds to one fix."""

    def __init__(self, context: Context, module: Module, old: str, successor: Successor) -> None:
        self.context, self.module, self.old, self.successor = context, module, old, successor
        self.builder = context.builder()
        self.risks: list[Risk] = []
        self.recipes: list[Recipe] = []  # those that were chosen

    def rewrite(self, node: ast.expr, name_text: str = "") -> None:
        """`name_text` is how the successor's name is written here, where the caller has imported it."""
        successor, use = self.successor, Expr(self.module, node)
        if choice := first_choice(self.context, successor.recipes, use):
            self.recipes.append(choice.recipe)
            self.risks += choice.write(
                self.context, self.builder, name_text * (choice.recipe.to == successor.to)
            )
        elif successor.to:
            self._rename(node, name_text)
            for stage in stages(self.context.analysis, use):
                self._arguments(stage)
                self.risks += [_OTHER_RESULT] * self._may_give_another_result(stage)
        else:
            raise Declined("the successor does not cover this way of using it", "other-arguments")

    def needs_recipe(self, use: Expr) -> bool:
        return first_choice(self.context, self.successor.recipes, use) is not None

    def _may_give_another_result(self, stage: Stage) -> bool:
        """A private function with a new name often has a new result too, which no catalogue shows."""
        new, result = self.successor.to, Expr(stage.module, stage.call)
        is_renamed = catalogue.is_private(new) and new.rpartition(".")[2] != self.old.rpartition(".")[2]
        return is_renamed and any(is_used_as(self.context, result, w, "") for w in ("unpacked", "indexed"))

    def _rename(self, node: ast.expr, text: str) -> None:
        new, module = self.successor.to, self.module
        owner, _, last = new.rpartition(".")
        is_sibling = self.old.rpartition(".")[0] == owner and not catalogue.was_module(new)
        if is_sibling and isinstance(node, ast.Attribute):
            end = module.span(node)[1]
            self.builder.replace_span(module, end - len(node.attr), end, last)
        else:
            text = text or self.builder.spell(module, node, spelled(new, self.context.settings))
            self.builder.replace(module, node, text)

    def _arguments(self, stage: Stage) -> None:
        """Rename the keywords that the successor calls otherwise."""
        old = next((found for _, found in reversed(signatures.history(self.old)) if found), None)
        new = signatures.signature(
            self.successor.to, target_for(self.successor.to, self.context.settings).release
        )
        if new is None:
            return
        history = [found for _, found in signatures.history(self.successor.to) if found]
        given = stage.offset + len(stage.positional)
        if not new.more_positional and given > max(len(found.positional) for found in history):
            raise Declined("the successor takes fewer arguments", "other-arguments")
        known = {name for found in history for name in found.keywords}
        for keyword in stage.call.keywords if not new.more_keywords else ():
            if keyword.arg and keyword.arg not in known:
                place = old.positional.index(keyword.arg) if old and keyword.arg in old.positional else None
                heirs = new.positional[place : place + 1] if place is not None else ()
                if old and heirs and heirs[0] in known - old.names:
                    self.builder.rename_keyword(stage.module, keyword, heirs[0])
                elif heirs and place == given and keyword is stage.call.keywords[0]:
                    self.builder.unname_argument(stage.module, keyword)
                else:
                    raise Declined(f"the successor takes no {keyword.arg}=", "other-arguments")
