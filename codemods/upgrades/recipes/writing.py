"""Making one recipe's edits at one match."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.operations import METHODS as ARRAY_METHODS
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import spelled, target_for
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs.class_tests import class_test, rewrite_class_test
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in
from jaxfix.codemods.upgrades.recipes.matching import Argument, Match, value_of
from jaxfix.codemods.upgrades.recipes.patterns import REST, split_keyword
from jaxfix.codemods.upgrades.recipes.reading import Recipe
from jaxfix.codemods.upgrades.recipes.templates import Filler, placed

_PURE = re.compile(
    r"jax\.numpy\.(?!save|load)\w+|jax\.(nn\.\w+|typeof|ShapeDtypeStruct|core\.ShapedArray)|math\.\w+"
    r"|numpy\.(array|asarray|finfo)|builtins\.(float|int|len)"
)


class Risk(NamedTuple):
    """Why a fix is unsafe."""

    reason: str
    sentence: str


REORDERED = Risk("evaluation-order", "An argument that may have an effect is not evaluated once and in turn.")


def keeps_effects(analysis: Analysis, module: Module, before: list[ast.expr], after: list[ast.expr]) -> bool:
    """Whether expressions that may have effects are still evaluated, once each and in the same order."""

    def has_effect(node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            is_method = isinstance(node.func, ast.Attribute) and node.func.attr in ARRAY_METHODS
            return not is_method and not _PURE.fullmatch(analysis.name(Expr(module, node.func)))
        return isinstance(node, ast.NamedExpr | ast.Await | ast.Yield | ast.YieldFrom)

    active = [node for node in before if any(map(has_effect, ast.walk(node)))]
    return active == [node for node in after if node in active]


class Writer:
    def __init__(self, context: Context, builder: FixBuilder, recipe: Recipe, match: Match) -> None:
        self.context, self.builder, self.recipe, self.match = context, builder, recipe, match
        self.module = match.module
        self._texts: dict[str, str] = {}
        self._written: list[ast.expr] = []

    def write(self, items: list[ast.expr], name_text: str = "") -> list[Risk]:
        """`items` are those that `each` picked. `name_text` spells `to`, if the caller has imported it."""
        recipe, match, module = self.recipe, self.match, self.module
        if recipe.helper:
            own = recipe.helper.partition("def ")[2].partition("(")[0]
            self._texts[own] = add_drop_in(self.builder, module, match.root, recipe.helper)
            name_text = name_text if any(own in text for _, text in recipe.arguments) else self._texts[own]
        if recipe.after is not None:
            old = [value_of(node) for nodes in match.given.values() for node in nodes]
            self._whole(recipe.after)
        else:
            if recipe.to and not name_text:
                name_text = self.builder.spell(module, match.root, spelled(recipe.to, self.context.settings))
            old = self._in_place(name_text, items)
        old = sorted({*old, *self._written}, key=module.span)
        return [] if keeps_effects(self.context.analysis, module, old, self._written) else [REORDERED]

    def _fill(self, template: str, match: Match | None = None, **texts: str) -> list[str]:
        filler = Filler(self.context, self.builder, match or self.match, self._texts | texts)
        lines = filler.fill(template)
        self._written += filler.written
        return lines

    def _whole(self, template: str) -> None:
        match, module, use = self.match, self.module, Expr(self.module, self.match.node)
        if not match.is_called:
            self.builder.replace(module, match.root, placed(module, match.root, self._lambda(template)))
        elif not template:
            self._delete()
        elif match.pattern.targets:
            self._statements(self._fill(template))
        elif "isinstance" in self.recipe.use and (call := class_test(use)):
            rewrite_class_test(self.builder, use, call, self._fill(template, x="{x}")[0])
        else:
            text = placed(module, match.node, self._fill(template)[0])
            self.builder.replace_keeping_comments(module, match.node, text)

    def _lambda(self, template: str) -> str:
        """For a function that is passed on, where the pattern covers every call that it took."""
        pattern, listed = self.match.pattern, self.match.pattern.calls[0]
        old = signatures.signature(pattern.name, target_for(pattern.name, self.context.settings).release)
        is_member = isinstance(self.module.parent(self.match.root), ast.Attribute)
        if not template or old is None or old.names != pattern.variables or is_member:
            raise Declined("it is not called here, and the successor takes other arguments", "not-called")
        self._written += [value_of(node) for nodes in self.match.given.values() for node in nodes]
        self._written.sort(key=self.module.span)
        body = self._fill(template, None, **{name: name for name in pattern.variables})[0]
        return f"lambda {ast.unparse(listed)}".rstrip().replace("'", self.module.quote) + f": {body}"

    def _statements(self, lines: list[str]) -> None:
        module, statement = self.module, self.module.statement(self.match.node)
        kept = [lines[0], *(line for line in lines[1:] if not line.startswith("_ = "))]
        separator = f"\n{module.indentation(statement)}" if module.owns_its_lines(statement) else "; "
        self.builder.replace_keeping_comments(module, statement, separator.join(kept))

    def _delete(self) -> None:
        module, node = self.module, self.match.node
        parent, statement = module.parent(node), module.statement(node)
        if isinstance(parent, ast.Expr):
            self.builder.remove_statement(module, parent)
        elif node in getattr(parent, "decorator_list", ()):
            self.builder.remove_decorator(module, node)
        elif (
            isinstance(parent, ast.withitem) and isinstance(statement, ast.With) and not parent.optional_vars
        ):
            from jaxfix.codemods.editing.transformers import Unwrap

            self.builder.transform(module, [statement], Unwrap(item=statement.items.index(parent)))
        else:
            raise Declined("its result is used", "result-used")

    def _in_place(self, name_text: str, items: list[ast.expr]) -> list[ast.expr]:
        """Gives the expressions that it has touched."""
        match, module, changes = self.match, self.module, dict(self.recipe.arguments)
        if changes and not match.calls:
            name_text = self._partial(name_text or module.text(match.root), changes)
        if name_text:
            self.builder.replace(module, match.root, name_text)
        each = changes.pop(self.recipe.each, None)
        for item in items if each else ():
            own = Match(
                module, match.pattern, match.root, match.node, match.given | {self.recipe.each: [item]}
            )
            self.builder.replace(module, item, self._fill(each or "", own)[0])
        touched = list(items) if each else []
        for call in dict.fromkeys(match.calls[name] for name in changes if name in match.calls):
            touched += self._arguments(
                call, {n: text for n, text in changes.items() if match.calls[n] is call}
            )
        return touched

    def _partial(self, function: str, changes: dict[str, str]) -> str:
        added = [self._added(name, template) for name, template in changes.items()]
        if not all(added):
            raise Declined("it is not called here, and the successor takes other arguments", "not-called")
        return f"{self._fill('functools.partial')[0]}({', '.join([function, *added])})"

    def _added(self, name: str, template: str) -> str:
        """A new keyword argument, unless the template only reworks one that is not there."""
        keyword, value = split_keyword(template)
        if not value or re.search(rf"(?<![\w.'\"]){name}\b", value):
            return ""
        earlier, text = len(self._written), self._fill(value)[0]
        self._written += self._written[earlier:]  # what it mentions is still evaluated where it stands
        return f"{keyword or name}={text}"

    def _arguments(self, call: ast.Call, changes: dict[str, str]) -> list[ast.expr]:
        match, module, spans = self.match, self.module, syntax.argument_spans(self.module, call)
        names = {node: name for name, nodes in match.given.items() for node in nodes}
        removed: list[Argument] = []
        touched, is_shifted = [], False  # once one positional argument has gone, the later ones need names
        for node in (node for node in spans if node in names):
            name, is_positional = names[node], isinstance(node, ast.expr)
            if name not in changes:
                if is_shifted and isinstance(node, ast.expr):
                    if name == REST:
                        raise Declined(
                            "the arguments after it would move to other parameters", "spread-arguments"
                        )
                    self.builder.name_argument(module, call, node, name)
                continue
            keyword, value = split_keyword(changes[name])
            keyword = keyword or (name if is_shifted or not is_positional else "")
            is_shifted |= is_positional and (bool(keyword) or not value)
            touched.append(value_of(node))
            if not value:
                removed.append(node)
                continue
            if any(other.arg == keyword and other is not node for other in call.keywords):
                raise Declined(f"{keyword} is given as well; keep one of the two", "given-twice")
            text = f"{keyword}={self._fill(value)[0]}" if keyword else self._fill(value)[0]
            is_bare = spans[node][1] == module.span(call)[1]  # a generator that shares the call's brackets
            self.builder.replace_span(module, *spans[node], f"({text})" if is_bare else text)
        absent = (self._added(name, text) for name, text in changes.items() if name not in match.given)
        if (added := list(filter(None, absent))) or removed:
            self.builder.edit_arguments(module, call, remove=removed, append=added)
        return touched
