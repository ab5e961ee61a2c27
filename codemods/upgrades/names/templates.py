"""Writing a replacement at one use of a name: another name, an expression, or a call with other arguments."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs.class_tests import class_test, is_tested_later, rewrite_class_test
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in
from jaxfix.codemods.upgrades.names import companions
from jaxfix.codemods.upgrades.names.arguments import Site, call_of, keeps_effects
from jaxfix.codemods.upgrades.names.successors import NAME_FIELD, spelled
from jaxfix.codemods.upgrades.names.tables import Replacement

_ARGUMENT_FIELD = re.compile(r"(?:, )?\{\.\.\.\}|\{(\w+)\}")
_ATOMS = ast.Name | ast.Attribute | ast.Call | ast.Subscript


def fill(builder: FixBuilder, module: Module, at: ast.AST, template: str, release: Version) -> str:
    """Spell a template's dotted names, and quote its strings, as the file would."""
    template = re.sub(r'"(\w*)"', lambda match: builder.string(module, at, match[1]), template)
    return NAME_FIELD.sub(lambda match: builder.spell(module, at, spelled(match[1], release)), template)


def argument_text(module: Module, call: ast.Call, node: ast.expr | ast.keyword) -> str:
    """An argument's value, with any brackets of its own."""
    start, end = syntax.argument_spans(module, call)[node]
    if isinstance(node, ast.keyword):
        start = syntax.skip_gap(module, module.code.index(b"=", start) + 1 if node.arg else start + 2)
    return module.code[start:end].decode()


def has_comments(module: Module, call: ast.Call) -> bool:
    """Between its arguments; those inside one move with it."""
    spans = syntax.argument_spans(module, call).values()
    edges = [module.start(call), *(edge for span in spans for edge in span), module.span(call)[1]]
    return any(b"#" in module.code[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


class Rewriter:
    """Adds to one fix. `doubts` collects what makes it unsafe."""

    def __init__(self, context: Context, module: Module, old: str, replacement: Replacement) -> None:
        self.context, self.module, self.old, self.replacement = context, module, old, replacement
        self.builder, self.target = context.builder(), context.settings.target
        self.doubts: list[str] = []

    def rewrite(self, node: ast.expr, name_text: str | None = None) -> None:
        """`name_text` is how the successor is written here, where the caller has seen to its import."""
        replacement, site = self.replacement, call_of(self.context.analysis, Expr(self.module, node))
        if replacement.call and (site is None or site.is_partial):
            self._lambda(node, replacement.call)
        elif replacement.call is not None:
            self._call(site, replacement.call)
        elif replacement.value:
            self._put(node, self._fill(node, replacement.value))
        elif replacement.helper:
            self.builder.replace(
                self.module, node, add_drop_in(self.builder, self.module, node, replacement.helper)
            )
        elif not (replacement.is_type and self._type_use(node, site)):
            self._rename(node, name_text)
            self._arguments(site)
            if mend := companions.MENDS.get(replacement.to[0]):
                self.doubts += mend(self.context, self.builder, Expr(self.module, node))

    def _rename(self, node: ast.expr, text: str | None) -> None:
        new, module = self.replacement.to[0], self.module
        owner, _, last = new.rpartition(".")
        is_sibling = self.old.rpartition(".")[0] == owner and not catalogue.was_module(new)
        if is_sibling and isinstance(node, ast.Attribute):
            end = module.span(node)[1]
            self.builder.replace_span(module, end - len(node.attr), end, last)
        else:
            self.builder.replace(
                module, node, text or self.builder.spell(module, node, spelled(new, self.target))
            )

    def _fill(self, at: ast.AST, template: str) -> str:
        return fill(self.builder, self.module, at, template, self.target)

    def _put(self, node: ast.expr, text: str, *, is_bracketed: bool = False) -> None:
        """Replace a node, in brackets where the new expression binds less tightly than its place needs."""
        new, parent = ast.parse(f"({text})", mode="eval").body, self.module.parent(node)
        is_operand = isinstance(parent, ast.Compare | ast.BoolOp | ast.IfExp) and not isinstance(
            new, ast.UnaryOp
        )
        is_number = isinstance(new, ast.Constant) and not isinstance(parent, ast.Attribute)
        is_tight = syntax.binds_tightly(self.module, node) or is_operand
        needs_brackets = is_tight and not (isinstance(new, _ATOMS) or is_number or is_bracketed)
        self.builder.replace(self.module, node, f"({text})" if needs_brackets else text)

    def _type_use(self, node: ast.expr, site: Site | None) -> bool:
        """Deal with the uses in which an abstract class cannot stand for a concrete one."""
        holder = self.module.parent(node)
        parent = self.module.parent(holder) if isinstance(holder, ast.Tuple | ast.List | ast.Set) else holder
        if site or isinstance(parent, ast.ClassDef):
            raise Declined("jax.Array is abstract; make arrays with jax.numpy.asarray or jax.device_put")
        if isinstance(parent, ast.Compare):
            raise Declined("no array's type is exactly jax.Array; test with isinstance")
        is_key = isinstance(parent, ast.Dict) and node in parent.keys
        is_index = isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store)
        if is_key or is_index or (isinstance(parent, ast.Attribute) and parent.attr != "__name__"):
            self.doubts.append("This use may need the exact class of an array, which jax.Array is not.")
        use, test = Expr(self.module, node), self.replacement.instance
        if test and (call := class_test(use)):
            rewrite_class_test(self.builder, use, call, self._fill(node, test))
            return True
        if "Sharded" in self.old and class_test(use) and self._tests_for_plain_arrays(node):
            self.doubts.append(
                "This code tells sharded arrays from others: test len(x.devices()) > 1 instead."
            )
        if test and is_tested_later(self.context.analysis, use):
            self.doubts.append("This alias is used with isinstance, where every array will pass.")
        return False

    def _tests_for_plain_arrays(self, node: ast.expr) -> bool:
        """In a test of its own, in the same function."""
        module, own = self.module, class_test(Expr(self.module, node))
        others = (other for word in ("DeviceArray", "Array") for other in module.occurrences(word))
        near = (other for other in others if function_of(module, other) is function_of(module, node))
        tests = (class_test(Expr(module, other)) for other in near if isinstance(other, ast.expr))
        return any(test not in (None, own) for test in tests)

    def _arguments(self, site: Site | None) -> None:
        """Add the keywords that the successor needs, and rename those that it calls otherwise."""
        if site is None:
            if self.replacement.add:
                raise Declined("it is not called here, and the successor needs a further argument")
            return
        old, new = (signatures.signature(name, self.target) for name in (self.old, self.replacement.to[0]))
        if (
            new
            and not new.more_positional
            and len(site.positional) > max(map(len, _positionals(self.replacement)))
        ):
            raise Declined("the successor takes fewer arguments")
        known = {
            name
            for _, found in signatures.history(self.replacement.to[0])
            if found
            for name in found.keywords
        }
        for keyword in site.call.keywords if new and not new.more_keywords else ():
            if keyword.arg and keyword.arg not in known:
                place = old.positional.index(keyword.arg) if old and keyword.arg in old.positional else None
                heirs = new.positional[place : place + 1] if new and place is not None else ()
                if old and heirs and heirs[0] in known - old.names:
                    self.builder.rename_keyword(self.module, keyword, heirs[0])
                elif heirs and place == len(site.positional) and keyword is site.call.keywords[0]:
                    self.builder.unname_argument(self.module, keyword)
                else:
                    raise Declined(f"the successor takes no {keyword.arg}=")
        if added := [f"{name}={self._fill(site.call, value)}" for name, value in self.replacement.add]:
            self.builder.edit_arguments(self.module, site.call, append=added)

    def _lambda(self, node: ast.expr, template: str) -> None:
        """For a function that is passed on, where the template covers every call that it took."""
        takes, old = self.replacement.takes, signatures.signature(self.old, self.target)
        names = [part.partition("=")[0] for part in takes.split(", ") if part not in ("", "*")]
        if old is None or old.names != set(names) or isinstance(self.module.parent(node), ast.Attribute):
            raise Declined("it is not called here, and the successor takes its arguments differently")
        rest = ", ".join(f"{name}={name}" for name in names if f"{{{name}}}" not in template)
        body = _ARGUMENT_FIELD.sub(
            lambda match: match[1] or match[0].replace("{...}", rest), self._fill(node, template)
        )
        text = f"lambda{' ' * bool(takes)}{self._fill(node, takes)}: {body}"
        is_item = isinstance(self.module.parent(node), ast.Call | ast.keyword | ast.Assign | ast.Dict)
        self.builder.replace(self.module, node, text if is_item else f"({text})")

    def _call(self, site: Site | None, template: str) -> None:
        if site is None or site.is_partial:
            raise Declined("it is not called here, and the successor takes its arguments differently")
        module, call = self.module, site.call
        if has_comments(module, call):
            raise Declined("the comments among its arguments would be lost")
        given, defaults = _bind(call, self.replacement.takes)
        if not template:
            self._delete(call)
            return
        placed = {match[1] for match in _ARGUMENT_FIELD.finditer(template)}
        written: list[ast.expr] = []

        def field(match: re.Match[str]) -> str:
            names = [match[1]] if match[1] else [name for name in given if name not in placed]
            written.extend(_value(given[name]) for name in names if name in given)
            if not match[1]:
                rest = ", ".join(f"{name}={argument_text(module, call, given[name])}" for name in names)
                return f", {rest}" if rest and match[0].startswith(",") else rest
            if match[1] not in given:
                return defaults[match[1]]
            if match.string[match.end() : match.end() + 1] in (",", ")") and not _is_bare_generator(call):
                return argument_text(module, call, given[match[1]])
            return syntax.operand_text(module, _value(given[match[1]]))

        text = _ARGUMENT_FIELD.sub(field, self._fill(call.func, template))
        self._put(call, text, is_bracketed=bool(_ARGUMENT_FIELD.fullmatch(template)))
        if not keeps_effects(
            self.context.analysis, self.module, list(map(_value, syntax.arguments_of(call))), written
        ):
            self.doubts.append("An argument that may have an effect is evaluated later, or not at all.")

    def _delete(self, call: ast.Call) -> None:
        statement = self.module.parent(call)
        if not isinstance(statement, ast.Expr):
            raise Declined("its result is used")
        self.builder.remove_statement(self.module, statement)


def _positionals(replacement: Replacement) -> list[tuple[str, ...]]:
    return [found.positional for _, found in signatures.history(replacement.to[0]) if found]


def _value(node: ast.expr | ast.keyword) -> ast.expr:
    return node.value if isinstance(node, ast.keyword) else node


def _is_bare_generator(call: ast.Call) -> bool:
    return len(call.args) == 1 and isinstance(call.args[0], ast.GeneratorExp)


def _bind(call: ast.Call, takes: str) -> tuple[dict[str, ast.expr | ast.keyword], dict[str, str]]:
    """A call's arguments by parameter, and the defaults of the parameter list `takes`."""
    arguments = next(n for n in ast.walk(ast.parse(f"lambda {takes}: 0")) if isinstance(n, ast.arguments))
    positional = [parameter.arg for parameter in arguments.args]
    names = positional + [parameter.arg for parameter in arguments.kwonlyargs]
    values = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
    defaults = dict(zip(names[len(names) - len(values) :], map(ast.unparse, values), strict=True))
    given: dict[str, ast.expr | ast.keyword] = dict(zip(positional, call.args, strict=False))
    given |= {keyword.arg or "**": keyword for keyword in call.keywords}
    is_whole = len(given) == len(call.args) + len(call.keywords) and not Site(call, False).is_spread
    if not is_whole or not set(names) - defaults.keys() <= given.keys() <= set(names):
        raise Declined(f"the successor covers only calls of the form ({takes})")
    return given, defaults
