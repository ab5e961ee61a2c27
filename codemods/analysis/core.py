"""Evaluating expressions without running them, across modules and calls."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

from jaxfix.codemods.analysis import folding, names, objects
from jaxfix.codemods.analysis.facts import NO_FACTS, Facts
from jaxfix.codemods.analysis.flow import is_mutated, returns_of
from jaxfix.codemods.analysis.frames import bind_arguments, frame_for, merged, redirected
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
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
    OneOf,
    Partial,
    ProjectModule,
    Unknown,
    Value,
    one_of,
    possibilities,
)

_DEEPEST_EXPRESSION = 150
_DEEPEST_CALL = 8
_MOST_CALLS = 32  # followed for the sake of one result: a call graph has exponentially many paths
_PARTIALS = ("functools.partial", "jax.tree_util.Partial")


class Analysis:
    def __init__(self, project: Project, facts: Facts = NO_FACTS) -> None:
        self.project, self.facts = project, facts
        self._values: dict[object, Value] = {}
        self._frames: dict[object, Frame] = {}
        self._calls: dict[Expr, Call] = {}
        self.callers: dict[object, Any] = {}  # what `references.callers` has found
        self._depth = 0
        self._running: list[FunctionNode] = []
        self._followed = 0

    def value(self, lazy: Lazy) -> Value:
        if isinstance(lazy, Value):
            return lazy
        if lazy not in self._values:
            if self._depth > _DEEPEST_EXPRESSION:
                return Unknown(lazy)
            self._values[lazy] = Unknown(lazy)  # what a cycle sees
            self._depth += 1
            try:
                self._values[lazy] = self._evaluate(lazy)
                hash(self._values[lazy])  # now, while its parts have theirs, so that it never recurses deeply
            finally:
                self._depth -= 1
        return self._values[lazy]

    def name(self, lazy: Lazy) -> str:
        """The dotted name of something from outside the project, or "" if it is anything else."""
        value = self.value(lazy)
        return value.name if isinstance(value, External) else ""

    def constant(self, lazy: Lazy | None, default: Any = None) -> Any:
        """The Python value, with tuples for lists and frozensets for sets; `default` if it is not known."""
        try:
            return default if lazy is None else folding.plain(self.value(lazy), self.value)
        except (folding.NotConstant, TypeError):
            return default

    def call(self, expr: Expr) -> Call:
        """A call expression as callee and arguments, with `partial` and known `*` and `**` merged in."""
        if self._depth:  # in the middle of a cycle, its parts may stand as unknown
            return self._call(expr)
        if expr not in self._calls:
            self._calls[expr] = self._call(expr)
        return self._calls[expr]

    def _call(self, expr: Expr) -> Call:
        node = expr.node
        if not isinstance(node, ast.Call):
            raise TypeError("not a call")
        args: list[Lazy] = []
        keywords: dict[str, Lazy] = {}
        is_open = False
        for argument in node.args:
            spread = self.value(expr.at(argument.value)) if isinstance(argument, ast.Starred) else None
            if spread and not (isinstance(spread, Items) and not spread.open):
                is_open = True
                break
            args += spread.items if isinstance(spread, Items) else [expr.at(argument)]
        for keyword in node.keywords:
            if keyword.arg:
                keywords[keyword.arg] = expr.at(keyword.value)
            elif isinstance(table := self.value(expr.at(keyword.value)), Entries) and not table.open:
                keywords.update((str(key), item) for key, item in table.pairs)
            else:
                is_open = True
        return merged(Call(self.value(expr.at(node.func)), args, keywords, expr, is_open))

    def result(self, call: Call) -> Value:
        """What a call returns. The project's functions are followed to their `return` statements."""
        call = merged(call)
        match call.func:
            case OneOf(options):
                return one_of(self.result(redirected(call, option)) for option in options)
            case Function() as function:
                return self._returned(function, call)
            case Class() as cls:
                return Instance(cls, call)
            case Instance() as instance if objects.class_bindings(self, instance.cls, "__call__"):
                return self.result(redirected(call, self.attribute(instance, "__call__")))
            case External(name) if name in _PARTIALS and call.args:
                rest = Call(self.value(call.args[0]), call.args[1:], call.keywords, call.site, call.open)
                return Partial(merged(rest))
            case Call(External("functools.wraps")) if call.args:
                return self.value(call.args[0])
        return folding.fold_call(call, self.value) or call

    def frame(self, function: Function, call: Call) -> Frame:
        """Bind a call's arguments to a function's parameters. Those not given take their defaults."""
        key = function, call, call.open
        if key not in self._frames:
            self._frames[key] = Frame(function, bind_arguments(function, call), call.site)
        return self._frames[key]

    def attribute(self, base: Value, name: str) -> Value:
        match base:
            case External(dotted):
                return External(f"{dotted}.{name}")
            case OneOf(options):
                return one_of(self.attribute(option, name) for option in options)
            case ProjectModule(location):
                return self._module_member(location, name) or Attribute(base, name)
            case Class() | Instance():
                return self._once((base, name), lambda: objects.member(self, base, name))
            case Call(External("builtins.super"), (), site=Expr() as site):
                return self._inherited(site, name) or Attribute(base, name)
        return Attribute(base, name)

    def item(self, base: Value, key: Value) -> Value:
        if isinstance(base, Entries | Items) and not isinstance(key, Const):
            held = base.entries.values() if isinstance(base, Entries) else base.items
            return one_of([*map(self.value, held), *[Unknown()] * base.open])
        return one_of(folding.subscript(option, key, self.value) for option in possibilities(base))

    def element(self, iterable: Value) -> Value:
        """What a loop over a value may bind."""
        match iterable:
            case Items(items, _, is_open) if items:
                return one_of([*map(self.value, items), *[Unknown()] * is_open])
            case Call(External("builtins.zip"), args):
                return Items(self.element(self.value(argument)) for argument in args)
            case Call(External("builtins.enumerate"), (source, *_)):
                return Items((Unknown(), self.element(self.value(source))))
            case Call(External("builtins.reversed" | "builtins.sorted" | "builtins.list"), (source,)):
                return self.element(self.value(source))
            case Call(Attribute(Entries() as table, "values")):
                return self.item(table, Unknown())
            case Call(Attribute(Entries() as table, "items")):
                return Items((self.element(table), self.item(table, Unknown())))
            case Entries(pairs, is_open):
                return one_of([*(Const(key) for key, _ in pairs), *[Unknown()] * is_open])
        return Unknown()

    def bindings(self, expr: Expr) -> list[Binding]:
        """One step towards the definition of a name, `module.name`, `Class.name` or `self.name`."""
        node = expr.node
        if isinstance(node, ast.Name):
            found = reaching(expr.module, node.id, node) or names.members(self.project, expr.module, node.id)
            return (
                [b for b in found if not self._is_dead(b, expr.frame)] or found if len(found) > 1 else found
            )
        if isinstance(node, ast.Attribute):
            match self.value(expr.at(node.value)):
                case ProjectModule(location) if module := self._module_at(location):
                    return names.members(self.project, module, node.attr)
                case (Class() as cls) | Instance(cls):
                    return objects.class_bindings(self, cls, node.attr)
        return []

    def imported_bindings(self, binding: Binding) -> list[Binding]:
        """What `from module import name` refers to in the project."""
        source, name = split_import(binding.imported)
        location = self.project.locate(source, binding.module.path) if source else None
        module = self._module_at(location) if location else None
        return [b for b in names.members(self.project, module, name) if b != binding] if module else []

    def definition(self, expr: Expr) -> Expr:
        """Follow plain names, imports and known arguments to the expression that makes the value."""
        for _ in range(_DEEPEST_EXPRESSION):
            found, hops = self.bindings(expr), 0
            while len(found) == 1 and found[0].kind == "import" and (hops := hops + 1) < _DEEPEST_CALL:
                found = self.imported_bindings(found[0])
            if len(found) != 1:
                break
            binding, frame = found[0], frame_for(found[0], expr.frame)
            if binding.kind == "assign" and binding.value and not binding.path:
                following: Lazy | None = Expr(binding.module, binding.value, frame)
            else:
                is_bound = binding.kind == "parameter" and frame and frame.function.node is binding.statement
                following = frame.arguments.get(binding.name) if frame and is_bound else None
            is_instance_attribute = isinstance(expr.node, ast.Attribute) and binding.scope.parent
            if not isinstance(following, Expr) or (
                is_instance_attribute and self.value(following) != self.value(expr)
            ):
                break
            expr = following
        return expr

    def bound_value(self, binding: Binding, frame: Frame | None = None) -> Value:
        frame = frame_for(binding, frame)
        return self._once((binding, frame), lambda: self._bound_value(binding, frame))

    def _once(self, key: object, compute: Any) -> Value:
        if key not in self._values:
            self._values[key] = Unknown()
            self._values[key] = compute()
        return self._values[key]

    def _bound_value(self, binding: Binding, frame: Frame | None) -> Value:
        module, node = binding.module, binding.node
        if binding.kind == "import":
            return self._imported(binding)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            value: Value = Function(module, node, frame)
            for decorator in reversed(node.decorator_list):
                site = Expr(module, decorator, frame)
                value = self.result(Call(self.value(site), (value,), site=site))
            return value
        if isinstance(node, ast.ClassDef):
            return Class(module, node, frame)
        if binding.kind == "parameter":
            if frame and frame.function.node is binding.statement and binding.name in frame.arguments:
                return self.value(frame.arguments[binding.name])
            return objects.receiver_of(binding) or Unknown(parameter=binding)
        if binding.kind not in ("assign", "loop") or binding.value is None:
            return Unknown(Expr(module, node, frame) if isinstance(node, ast.Name) else None)
        value = self.value(Expr(module, binding.value, frame))
        value = self.element(value) if binding.kind == "loop" else value
        for index in binding.path:
            value = self.item(value, Const(index))
        if isinstance(value, Items) and value.kind != "tuple" and is_mutated(binding):
            return Items(value.items, value.kind, open=True)
        return (
            Entries(value.entries, open=True) if isinstance(value, Entries) and is_mutated(binding) else value
        )

    def _imported(self, binding: Binding) -> Value:
        dotted, path = binding.imported, binding.module.path
        source, name = split_import(dotted)
        if isinstance(binding.statement, ast.ImportFrom) and (location := self.project.locate(source, path)):
            found = self._module_member(location, name, binding)
            if found or location.endswith(".py"):
                return found or Unknown()
        if location := self.project.locate(dotted, path):
            return ProjectModule(location)
        return Unknown() if dotted.startswith(".") else External(dotted)

    def _module_at(self, location: str) -> Module | None:
        return self.project.module(location) if location.endswith(".py") else None

    def _module_member(self, location: str, name: str, asking: Binding | None = None) -> Value | None:
        submodule = self.project.submodule(location, name)
        # A package that never spells the name cannot shadow its submodule, so it need not be parsed.
        if submodule and name.encode() not in self.project.code(location):
            return ProjectModule(submodule)
        module = self._module_at(location)
        found = [b for b in names.members(self.project, module, name) if b != asking] if module else []
        if found:
            return one_of(self.bound_value(binding) for binding in found)
        return ProjectModule(submodule) if submodule else None

    def _inherited(self, site: Expr, name: str) -> Value | None:
        owner = site.module.enclosing(site.node, ast.ClassDef)
        if owner is None:
            return None
        given = site.frame.arguments.get("self") if site.frame else None
        receiver = given and self.value(given)
        if isinstance(receiver, Instance):
            classes = [cls.node for cls in objects.lineage(self, receiver.cls)]
            if owner in classes:
                return objects.member(self, receiver, name, skip=classes.index(owner) + 1)
        return objects.member(self, Instance(Class(site.module, owner)), name, skip=1)

    def _returned(self, function: Function, call: Call) -> Value:
        self._followed = self._followed + 1 if self._running else 0
        if (
            function.node in self._running
            or len(self._running) >= _DEEPEST_CALL
            or self._followed > _MOST_CALLS
        ):
            return call
        returns = returns_of(function.node)
        if returns is None:  # a generator or a coroutine
            return call
        frame = self.frame(function, call)
        self._running.append(function.node)
        try:
            return one_of(self._returned_values(function, frame, returns))
        finally:
            self._running.pop()

    def _returned_values(self, function: Function, frame: Frame, returns: list[ast.expr]) -> Iterator[Value]:
        for node in returns:
            taken = self.is_taken(function.module, node, frame) if len(returns) > 1 else True
            if taken is not False:
                yield self.value(Expr(function.module, node, frame))
            if taken:
                return

    def is_taken(self, module: Module, node: ast.AST, frame: Frame | None) -> bool | None:
        """Whether the branches round a node, within its function, lead to it; None if that is not known."""
        taken: bool | None = True
        for parent in module.ancestors(node):
            if isinstance(parent, FunctionNode):
                break
            if isinstance(parent, ast.If | ast.IfExp) and node is not parent.test:
                holds = folding.truth(self.value(Expr(module, parent.test, frame)))
                in_body = node is parent.body or (isinstance(parent.body, list) and node in parent.body)
                if holds is not None and holds != in_body:
                    return False
                taken = None if holds is None else taken
            elif isinstance(parent, ast.For | ast.While | ast.Try | ast.Match):
                taken = None
            node = parent
        return taken

    def _is_dead(self, binding: Binding, frame: Frame | None) -> bool:
        frame = frame_for(binding, frame)
        return frame is not None and self.is_taken(binding.module, binding.statement, frame) is False

    def _evaluate(self, expr: Expr) -> Value:
        def part(node: ast.expr) -> Value:
            return self.value(expr.at(node))

        match expr.node:
            case ast.Name(name):
                if found := self.bindings(expr):
                    return one_of(self.bound_value(binding, expr.frame) for binding in found)
                dotted = names.unbound_name(self.project, expr.module, name)
                return External(dotted) if dotted else Unknown(expr)
            case ast.Attribute(base, name):
                return self.attribute(part(base), name)
            case ast.Constant(constant):
                return Const(constant)
            case ast.Call():
                return self.result(self.call(expr))
            case ast.Lambda() as node:
                return Function(expr.module, node, expr.frame)
            case ast.Tuple(items) | ast.List(items) | ast.Set(items):
                return self._display(expr, items)
            case ast.Dict(keys, values):
                return self._table(expr, keys, values)
            case ast.Subscript(base, ast.Slice(lower, upper, step)):
                bounds = [self.constant(expr.at(end), "?") if end else None for end in (lower, upper, step)]
                is_known = all(isinstance(bound, int | None) for bound in bounds)
                return folding.sliced(part(base), slice(*bounds)) if is_known else Unknown(expr)
            case ast.Subscript(base, key):
                return self.item(part(base), part(key))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return folding.operate(type(operator), [part(left), part(right)], self.value)
            case ast.UnaryOp(unary, operand):
                return folding.operate(type(unary), [part(operand)], self.value)
            case ast.IfExp(test, body, orelse):
                holds = folding.truth(part(test))
                return (
                    one_of([part(body), part(orelse)]) if holds is None else part(body if holds else orelse)
                )
            case ast.BoolOp(boolean, operands):
                return one_of(folding.short_circuit(isinstance(boolean, ast.Or), map(part, operands)))
            case ast.NamedExpr(_, value):
                return part(value)
            case ast.JoinedStr(pieces):
                return folding.joined(
                    [self.constant(expr.at(_formatted(piece))) for piece in pieces]
                ) or Unknown(expr)
            case ast.ListComp(item, [ast.comprehension(_, source, [])]) if _is_independent(item, expr.node):
                repeated = part(source)
                if isinstance(repeated, Items) and not repeated.open:
                    return Items([expr.at(item)] * len(repeated.items), "list")
        return Unknown(expr)

    def _table(self, expr: Expr, keys: list[ast.expr | None], values: list[ast.expr]) -> Entries:
        entries: dict[object, Lazy] = {}
        is_open = False
        for key, node in zip(keys, values, strict=True):
            folded = self.value(expr.at(key or node))
            if key and isinstance(folded, Const):
                entries[folded.value] = expr.at(node)
            elif not key and isinstance(folded, Entries) and not folded.open:
                entries.update(folded.entries)
            else:
                is_open = True
        return Entries(entries, is_open)

    def _display(self, expr: Expr, nodes: list[ast.expr]) -> Items:
        items: list[Lazy] = []
        is_open = False
        for node in nodes:
            if not isinstance(node, ast.Starred):
                items.append(expr.at(node))
            elif isinstance(spread := self.value(expr.at(node.value)), Items):
                items += spread.items
                is_open = is_open or spread.open
            else:
                is_open = True
        return Items(items, type(expr.node).__name__.lower(), is_open)


def split_import(dotted: str) -> tuple[str, str]:
    """`"..a.b"` is `b` from `"..a"`, and `"..b"` is `b` from `".."`."""
    head, dot, name = dotted.rpartition(".")
    return (head if head.strip(".") else head + dot), name


def _formatted(piece: ast.expr) -> ast.expr:
    is_plain = isinstance(piece, ast.FormattedValue) and piece.conversion == -1 and not piece.format_spec
    return piece.value if is_plain and isinstance(piece, ast.FormattedValue) else piece


def _is_independent(item: ast.expr, comprehension: ast.ListComp) -> bool:
    targets = {n.id for n in ast.walk(comprehension.generators[0].target) if isinstance(n, ast.Name)}
    return not any(isinstance(node, ast.Name) and node.id in targets for node in ast.walk(item))
