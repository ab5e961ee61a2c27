"""What changes from one pass of a loop to the next, and what stays the same throughout a run."""

from __future__ import annotations

import ast
from typing import cast

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.evaluator import Evaluator, frame_for, redirected
from jaxfix.codemods.analysis.scopes import Binding, Comprehension, FunctionNode, Loop, function_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Entries,
    Expr,
    External,
    Frame,
    Function,
    Item,
    Items,
    Lazy,
    OneOf,
    Operation,
    Unknown,
    Value,
)
from jaxfix.codemods.rules.error_context_mesh.steps import Question

_MOST_PASSES = 12
_DEEPEST = 8
_REORDERS = ("builtins.list", "builtins.reversed", "builtins.sorted", "builtins.tuple", "itertools.cycle")
_MEMOIZERS = ("functools.cache", "functools.lru_cache")
_PROGRESS_BARS = ("tqdm.tqdm", "tqdm.auto.tqdm")


class Pass(Frame):
    """A call of a function, or a module's run, during one pass of a loop."""

    __slots__ = ("elements",)

    def __init__(self, iterable: Expr, element: Value) -> None:
        outer = iterable.frame
        node = function_of(iterable.module, iterable.node) or cast(FunctionNode, iterable.module.tree)
        if outer:
            super().__init__(outer.function, outer.arguments, outer.site)
        else:
            super().__init__(Function(iterable.module, node), {})
        self.elements: dict[ast.AST | None, Value] = dict(outer.elements) if isinstance(outer, Pass) else {}
        self.elements[iterable.node] = element


class PassEvaluator(Evaluator):
    """Gives a loop's variable the one value that it has in a `Pass`, and so unrolls comprehensions too."""

    def value(self, lazy: Lazy) -> Value:
        value = super().value(lazy)
        match value:
            case Unknown(Expr(node=ast.ListComp() | ast.GeneratorExp() | ast.DictComp() as node) as expr):
                return self._once(("unrolled", expr), lambda: self._unrolled(expr, node) or value)
            case Call(External("builtins.tuple" | "builtins.list"), (source,)):
                match self.value(source):
                    case Entries(pairs, False) | Call(Attribute(Entries(pairs, False), _)) if pairs:
                        found = self.passes(source)
                        return Items(found, open=len(found) < len(pairs)) if found else value
            case Call(Call(External(name))) | Call(Call(Call(External(name)))) if name in _MEMOIZERS:
                layer = layer_of(self, value.func)
                return self.result(redirected(value, self.value(layer.function))) if layer else value
        return value

    def _unrolled(self, expr: Expr, node: ast.ListComp | ast.GeneratorExp | ast.DictComp) -> Value | None:
        source = expr.at(node.generators[0].iter)
        found = self.passes(source) if len(node.generators) == 1 and not node.generators[0].ifs else None
        if not found:
            return None
        inside = [expr._replace(frame=Pass(source, element)) for element in found]
        is_open = len(found) == _MOST_PASSES or not isinstance(self.value(source), Items | Const | Entries)
        if not isinstance(node, ast.DictComp):
            return Items([each.at(node.elt) for each in inside], "list", is_open)
        keys = [self.constant(each.at(node.key)) for each in inside]
        entries: dict[object, Lazy] = {
            key: each.at(node.value) for key, each in zip(keys, inside, strict=True)
        }
        return None if None in keys else Entries(entries, is_open)

    def bound_value(self, binding: Binding, frame: Frame | None = None) -> Value:
        current = frame_for(binding, frame) if binding.kind == "loop" else None
        if not isinstance(current, Pass) or binding.value not in current.elements:
            return super().bound_value(binding, frame)
        value = current.elements[binding.value]
        for index in binding.path:
            value = self.item(value, Const(index))
        return value

    def passes(self, iterable: Lazy, depth: int = _DEEPEST) -> list[Value] | None:
        """What a loop's first passes visibly bind, in order."""
        value = self.value(iterable) if depth else None
        match value:
            case Items(items) if items:
                return [self.value(item) for item in items[:_MOST_PASSES]]
            case Entries(pairs) | Call(Attribute(Entries(pairs), "keys")):
                return [Const(key) for key, _ in pairs[:_MOST_PASSES]] or None
            case Call(Attribute(Entries(pairs), "values")):
                return self.passes(Items(item for _, item in pairs), depth - 1)
            case Call(Attribute(Entries(pairs), "items")):
                return self.passes(Items(Items((Const(key), item)) for key, item in pairs), depth - 1)
            case Call(External(name), (source, *_)) if name in _REORDERS + _PROGRESS_BARS:
                return self.passes(source, depth - 1)
            case Call(External("builtins.enumerate"), (source, *start)):
                found, is_plain = self.passes(source, depth - 1), not start and not value.keywords
                return found and [
                    Items((Const(i) if is_plain else Unknown(), v)) for i, v in enumerate(found)
                ]
            case Call(External("builtins.zip" | "itertools.product" as name), sources):
                columns = [self.passes(source, depth - 1) for source in sources]
                count = (min if name == "builtins.zip" else max)(map(len, filter(None, columns)), default=0)
                rows = (Items(c[i % len(c)] if c else Unknown() for c in columns) for i in range(count))
                return list(rows) or None
            case Const(str(letters)):
                return [Const(letter) for letter in letters[:_MOST_PASSES]] or None
        return None

    def question(self, test: Expr) -> tuple[Question | None, bool]:
        """What a test asks, if it gets one answer throughout a run, and whether it asks the opposite."""
        value, is_negated = self.value(test), False
        while isinstance(value, Operation) and value.operator is ast.Not:
            value, is_negated = value.operands[0], not is_negated
        if self.varies(test):
            return None, False
        match value:
            case Operation(ast.Eq | ast.NotEq as operator, (subject, Const() as constant)):
                return Question(subject, constant), is_negated != (operator is ast.NotEq)
        return Question(value), is_negated

    def varies(self, lazy: Lazy, depth: int = _DEEPEST) -> bool:
        """Whether a value may be another one the next time that a loop comes to it."""
        if not depth:
            return True
        if isinstance(lazy, Expr):
            return self._expression_varies(self.definition(lazy), depth - 1)
        match lazy:
            case Unknown(expr, parameter):
                is_stored = expr is not None and isinstance(getattr(expr.node, "ctx", None), ast.Store)
                return parameter is None and (expr is None or is_stored or _is_in_loop(expr))
            case Call(site=Expr() as site):
                return _is_in_loop(site) and self._expression_varies(site, depth - 1, is_call=True)
            case Operation(_, parts) | OneOf(parts):
                return any(self.varies(part, depth - 1) for part in parts)
            case Attribute(base, _) | Item(base, Const()):
                return self.varies(base, depth - 1)
            case Item(base, key):
                return self.varies(base, depth - 1) or self.varies(key, depth - 1)
        return False

    def _expression_varies(self, expr: Expr, depth: int, is_call: bool = False) -> bool:
        node = expr.node
        if is_call:  # the environment stays as it is; any other call may give something new
            return not self.name(expr.at(getattr(node, "func", node))).startswith("os.")
        if isinstance(node, ast.Name) and any(_is_rebound_in_loop(b) for b in self.bindings(expr)):
            return not isinstance(self.value(expr), Const)
        operands = [] if isinstance(node, ast.Attribute) else ast.iter_child_nodes(node)
        if any(self.varies(expr.at(part), depth) for part in operands if isinstance(part, ast.expr)):
            return True
        return self.varies(self.value(expr), depth)


def _is_rebound_in_loop(binding: Binding) -> bool:
    if binding.kind == "loop":
        return True
    return binding.kind in ("assign", "augment") and isinstance(
        binding.module.enclosing(binding.node, ast.For, ast.While, ast.FunctionDef), Loop
    )


def _is_in_loop(start: Expr) -> bool:
    expr: Expr | None = start
    while expr:
        for node in expr.module.ancestors(expr.node):
            if isinstance(node, FunctionNode):
                break
            if isinstance(node, Loop | Comprehension):
                return True
        expr = expr.frame.site if expr.frame else None
    return False
