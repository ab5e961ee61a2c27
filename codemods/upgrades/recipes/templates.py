"""Filling in a template: the match's own text for variables, and the file's spelling for names."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.targets import spelled
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.recipes.matching import Argument, Match, value_of
from jaxfix.codemods.upgrades.recipes.patterns import MORE, REST, dotted_names, local_names, parse_template

_HOLDS_ITEMS = ast.Call | ast.keyword | ast.List | ast.Set | ast.Assign | ast.Expr


class Filler(ast.NodeTransformer):
    """`texts` overrides some variables. `written` collects the match's expressions, in their new order."""

    def __init__(self, context: Context, builder: FixBuilder, match: Match, texts: Mapping[str, str]) -> None:
        self.context, self.builder, self.match, self.texts = context, builder, match, dict(texts)
        self.written: list[ast.expr] = []
        self._pieces: list[tuple[str, ast.expr | None]] = []

    def fill(self, template: str) -> list[str]:
        """The text of each of its statements."""
        tree = parse_template(template)
        self._names = dotted_names(tree, {*self.match.pattern.variables, *self.texts})
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        words = set(re.findall(r"\w+", self.match.module.text(self.match.node)))
        for name in local_names(tree) & words:
            self.texts[name] = self.builder.fresh_name(self.match.module, name)
        lines = (ast.unparse(self.visit(statement)) for statement in tree.body)
        return [re.sub(r"\x00(\d+)\x00", self._piece, line) for line in lines]

    def _piece(self, number: re.Match[str]) -> str:
        text, node = self._pieces[int(number[1])]
        self.written += [node] if node else []
        return text

    def _hole(self, text: str, node: ast.expr | None = None) -> ast.Name:
        self._pieces.append((text, node))
        return ast.Name(f"\0{len(self._pieces) - 1}\0")

    def visit(self, node: ast.AST) -> ast.AST:
        module, at = self.match.module, self.match.root
        if isinstance(node, ast.expr) and node in self._names:
            name = self._names[node]
            full = name if "." in name else f"builtins.{name}"
            return self._hole(self.builder.spell(module, at, spelled(full, self.context.settings)))
        match node:
            case ast.Name(name) if name in self.texts:
                return self._hole(self.texts[name])
            case ast.arg(name) if name in self.texts:
                return ast.arg(self.texts[name])
            case ast.Name(name) if name in self.match.pattern.variables:
                return self._variable(node, name)
            case ast.Constant(str(text)) if repr(text)[1:-1] == text and not set(text) & set("'\""):
                return self._hole(self.builder.string(module, self.match.node, text))
            case ast.Tuple([ast.Starred(ast.Name(name)), *others]) if others and isinstance(
                shown := self.match.value(name), ast.Tuple | ast.List
            ):
                spliced = [
                    self._hole(item_text(module, item), shown if item is shown.elts[0] else None)
                    for item in shown.elts
                ]
                return ast.Tuple([*spliced, *map(self.visit, others)])  # type: ignore[list-item]
            case ast.Call():
                return self._call(node)
            case ast.Tuple(items) if isinstance(self._parents[node], ast.Assign) and len(items) > 1:
                return ast.Name(", ".join(ast.unparse(self.visit(item)) for item in items))
        return self.generic_visit(node)

    def _variable(self, node: ast.Name, name: str) -> ast.AST:
        value, parent = self.match.value(name), self._parents[node]
        if value is None:
            return self.match.default(name) or ast.Constant(None)
        is_item = isinstance(parent, _HOLDS_ITEMS) and getattr(parent, "func", None) is not node
        is_item |= isinstance(value, ast.Constant) and not isinstance(parent, ast.Attribute)
        module = self.match.module
        return self._hole(item_text(module, value) if is_item else syntax.operand_text(module, value), value)

    def _call(self, call: ast.Call) -> ast.Call:
        args: list[ast.AST] = []
        more: list[Argument] = []
        for argument in call.args:
            name = getattr(argument.value, "id", "") if isinstance(argument, ast.Starred) else ""
            if name == REST or (name in self.match.pattern.variables and self._is_variadic(name)):
                args += map(self._passed, self.match.given.get(name, ()))
                more += self.match.given.get(MORE, ()) if name == REST else ()
            else:
                args.append(self.visit(argument))
        kept = [k for k in call.keywords if not self._is_omitted(getattr(k.value, "id", ""))]
        named = [ast.Name(ast.unparse(self.visit(keyword))) for keyword in kept]
        return ast.Call(self.visit(call.func), [*args, *named, *map(self._passed, more)], [])  # type: ignore[arg-type, list-item]

    def _is_variadic(self, name: str) -> bool:
        return any(call.vararg and call.vararg.arg == name for call in self.match.pattern.calls)

    def _is_omitted(self, name: str) -> bool:
        return name in self.match.pattern.variables and name not in {*self.match.given, *self.texts}

    def _passed(self, argument: Argument) -> ast.Name:
        module = self.match.module
        text = module.text(argument) if isinstance(argument, ast.keyword) else item_text(module, argument)
        return self._hole(text, value_of(argument))


def item_text(module: Module, node: ast.expr) -> str:
    """An expression's text, fit to stand between commas."""
    if isinstance(node, ast.GeneratorExp | ast.Tuple | ast.NamedExpr | ast.Yield):
        return syntax.operand_text(module, node)
    return module.text(node)


def placed(module: Module, node: ast.expr, text: str) -> str:
    """The text, in brackets if it binds less tightly than the node's place needs."""
    new, parent = ast.parse(f"({text})", mode="eval").body, module.parent(node)
    try:
        ast.parse(text, mode="eval")
    except SyntaxError:  # it breaks a line outside brackets
        return f"({text})"
    is_whole = isinstance(new, ast.Name | ast.Attribute | ast.Call | ast.Subscript | ast.List | ast.ListComp)
    if is_whole or (isinstance(new, ast.Constant) and not isinstance(parent, ast.Attribute)):
        return text
    is_loose = isinstance(new, ast.Compare | ast.BoolOp | ast.IfExp | ast.Lambda) or text.startswith("not ")
    is_operand = isinstance(parent, ast.Compare | ast.BoolOp | ast.IfExp | ast.comprehension)
    is_bare = text[0] != "(" or (new.lineno, new.col_offset) == (1, 1)
    needs_brackets = syntax.binds_tightly(module, node) or (is_loose and is_operand)
    return f"({text})" if is_bare and needs_brackets else text
