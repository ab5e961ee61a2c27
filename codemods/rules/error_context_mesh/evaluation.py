"""The analysis, with what it takes to tell meshes apart: passes of loops, enums and `with` targets."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import chain
from typing import cast

from jaxfix.codemods.analysis.calls import layer_of, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, evaluated
from jaxfix.codemods.analysis.frames import frame_for, redirected
from jaxfix.codemods.analysis.meshes import is_mesh
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of, scope_for, scope_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Entries,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    Operation,
    Unknown,
    Value,
    one_of,
)
from jaxfix.codemods.rules.error_context_mesh import records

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


class PassEvaluator(Analysis):
    """A loop's variable has one value in a `Pass`, which unrolls comprehensions too."""

    def value(self, lazy: Lazy) -> Value:
        value = super().value(lazy)
        match value:
            case Unknown(Expr(node=ast.ListComp() | ast.GeneratorExp() | ast.DictComp() as node) as expr):
                return self._once(("unrolled", expr), lambda: self._unrolled(expr, node) or value)
            case Operation(ast.Is | ast.IsNot as operator, (Const() as one, Const() as other)):
                return Const((one == other) == (operator is ast.Is))
            case Call(External("builtins.tuple" | "builtins.list"), (source,)):
                match self.value(source):
                    case Entries(pairs, False) | Call(Attribute(Entries(pairs, False), _)) if pairs:
                        found = self.passes(source)
                        return Items(found, open=len(found) < len(pairs)) if found else value
            case Call(Call(External(name))) | Call(Call(Call(External(name)))) if name in _MEMOIZERS:
                layer = layer_of(self, value.func)
                return self.result(redirected(value, self.value(layer.function))) if layer else value
            case Call(External("builtins.zip"), (), site=Expr(node=ast.Call(_, [ast.Starred(rows)])) as site):
                match self.value(site.at(rows)):
                    case Call(Attribute(Entries(pairs, False), "items")):
                        return Items(
                            (Items(Const(key) for key, _ in pairs), Items(item for _, item in pairs))
                        )
            case Entries(_, True) if isinstance(lazy, Expr) and isinstance(lazy.node, ast.Dict):
                return records.merged_table(self, lazy, lazy.node) or value
        return records.looked_up(self, value) or value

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

    def attribute(self, base: Value, name: str) -> Value:
        if isinstance(base, Const | Items) and name == "value":  # an enum's member stands for its value
            return base
        if isinstance(base, records.Member):
            return records.attribute_of_member(self, base, name)
        value = records.field_of(self, base, name) or super().attribute(base, name)
        if assigned := list(records.set_from_outside(self, base, name)):
            return one_of(assigned if value == Attribute(base, name) else [value, *assigned])
        return records.as_member(self, base, name, value) if isinstance(base, Class) else value

    def item(self, base: Value, key: Value) -> Value:
        return super().item(records.as_tuple(self, base), key)

    def _entered(self, manager: Value) -> Value:
        """What `with manager as target` binds."""
        if is_mesh(manager):
            return manager
        if isinstance(manager, Instance):
            return self.result(Call(self.attribute(manager, "__enter__")))
        for call, *_ in targets(self, manager) if isinstance(manager, Call) else ():
            if isinstance(call.func, Function):
                made = (
                    node.value for node in evaluated(*body_of(call.func.node)) if isinstance(node, ast.Yield)
                )
                frame = self.frame(call.func, call)
                return one_of([self.value(Expr(call.func.module, node, frame)) for node in made if node])
        return Unknown()

    def _appended(self, binding: Binding, frame: Frame | None) -> Iterator[Lazy]:
        """What the scope that makes a list appends to it."""
        module = binding.module
        for use in (use for use in uses_of(binding) if scope_of(module, use) is binding.scope):
            match module.statement(use):
                case ast.Expr(ast.Call(ast.Attribute(owner, "append"), [item])) if owner is use:
                    yield from self._each_time(Expr(module, item, frame), binding.scope.node)

    def _each_time(self, expr: Expr, scope: ast.AST) -> list[Expr]:
        """An expression that its scope is sure to run, or once for each pass of a loop there."""
        loop = expr.module.parent(expr.module.statement(expr.node))
        if isinstance(loop, ast.For):
            source = expr.at(loop.iter)
            return [expr._replace(frame=Pass(source, each)) for each in self.passes(source) or ()]
        return [expr] if loop is scope or (isinstance(loop, ast.If) and self.is_taken(*expr)) else []

    def _filled(self, binding: Binding, frame: Frame | None, table: Entries) -> Value:
        """A dict whose only changes are `table[key] = item`, under new and known keys in its own scope."""
        module, entries = binding.module, dict(table.entries)
        for use in uses_of(binding):
            match module.parent(use), module.statement(use):
                case ast.Subscript(_, key) as target, ast.Assign([first], item) if first is target:
                    is_local = scope_of(module, use) is binding.scope
                    if is_local and self.is_taken(module, use, frame) is False:
                        continue
                    times = self._each_time(Expr(module, item, frame), binding.scope.node) if is_local else []
                    added = {self.constant(each.at(key)): each for each in times}
                    if not added or None in added or added.keys() & entries.keys():
                        return table
                    entries |= added
                case ast.Attribute(_, method), _ if method not in ("get", "items", "keys", "values"):
                    return table
                case ast.Subscript(ctx=ast.Store() | ast.Del()), _:
                    return table
        return Entries(entries)

    def bound_value(self, binding: Binding, frame: Frame | None = None) -> Value:
        current = frame_for(binding, frame)
        if binding.kind == "with" and binding.value and not binding.path:
            manager = Expr(binding.module, binding.value, current)
            return self._once(("entered", manager), lambda: self._entered(self.value(manager)))
        if binding.kind != "loop" or not isinstance(current, Pass) or binding.value not in current.elements:
            value = super().bound_value(binding, frame)
            if isinstance(value, Items) and value.open and isinstance(binding.value, ast.List):
                items = chain(value.items, self._appended(binding, current))
                return self._once(("appended", binding, current), lambda: Items(items, "list", open=True))
            if isinstance(value, Entries) and value.open and binding.kind == "assign" and binding.value:
                made = self.value(Expr(binding.module, binding.value, current))
                if (
                    isinstance(binding.value, ast.Dict | ast.Call)
                    and isinstance(made, Entries)
                    and not made.open
                ):
                    return self._once(
                        ("filled", binding, current), lambda: self._filled(binding, current, value)
                    )
            return value
        value = current.elements[binding.value]
        for index in binding.path:
            value = self.item(value, Const(index))
        return value

    def passes(self, iterable: Lazy, depth: int = _DEEPEST) -> list[Value] | None:
        """What a loop's first passes visibly bind, in order."""
        value = records.as_tuple(self, self.value(iterable)) if depth else None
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
            case Call(External("jax.devices" | "jax.local_devices")):
                return [self.item(value, Const(index)) for index in range(_MOST_PASSES)]
            case Call(External("numpy.split" | "numpy.array_split"), (_, given)) if isinstance(
                parts := self.constant(given), int
            ):
                return [self.item(value, Const(index)) for index in range(min(parts, _MOST_PASSES))] or None
            case Class(module, node) if records.is_enum(self, value):
                table = scope_for(module, node).table
                return [
                    self.attribute(value, name) for name in table if table[name][0].kind == "assign"
                ] or None
            case Call(Function(module, node) as generator):
                frame = self.frame(generator, value)
                yields = (each.value for each in evaluated(*body_of(node)) if isinstance(each, ast.Yield))
                made = (
                    time
                    for item in yields
                    if item
                    for time in self._each_time(Expr(module, item, frame), node)
                )
                return self.passes(Items(made), depth - 1)
            case Const(str(letters)):
                return [Const(letter) for letter in letters[:_MOST_PASSES]] or None
        return None
