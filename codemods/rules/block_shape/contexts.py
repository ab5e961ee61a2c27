"""The calls in which an expression is evaluated, and the calls that its value goes on to."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import ONE
from jaxfix.codemods.analysis.calls import Invocation, invocations, targets
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.objects import class_bindings, receiver_of
from jaxfix.codemods.analysis.references import Callers, binding_of, callers, references
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of, parameters_of, scope_of
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Const,
    Expr,
    Frame,
    Function,
    Instance,
    Items,
    Partial,
    Unknown,
    Value,
)
from jaxfix.codemods.rules.block_shape.options import options_of, parameters_in

DEEPEST_CALLER = 4
_MOST_CONTEXTS, _MOST_USES = 32, 64
_TUNING_WORDS = re.compile(r"(?i)block|blk|tile|chunk|^interpret$")
_ABSTRACT = re.compile("NotImplementedError|abstractmethod")


class Context(NamedTuple):
    frame: Frame | None = None
    is_vmapped: bool = False


class Contexts:
    def __init__(self, arrays: Arrays) -> None:
        self.arrays, self.analysis = arrays, arrays.analysis
        self._callers: dict[FunctionNode, Callers] = {}
        self._contexts: dict[tuple[FunctionNode, int], list[Context]] = {}

    def of(self, module: Module, node: ast.AST, depth: int) -> list[Context]:
        """One for each chain of at most `depth` callers in the project."""
        function = function_of(module, node)
        if function is None or depth == 0:
            return [Context()]
        if (function, depth) not in self._contexts:
            found = list(dict.fromkeys(self._chains(module, function, depth)))
            found += self._with_unused_defaults(function, found)
            self._contexts[function, depth] = found[:_MOST_CONTEXTS] + [Context()] * (
                len(found) > _MOST_CONTEXTS
            )
        return self._contexts[function, depth]

    def _chains(self, module: Module, function: FunctionNode, depth: int) -> Iterator[Context]:
        if function not in self._callers:
            self._callers[function] = callers(self.analysis, module, function)
        known = self._callers[function]
        sites = {site._replace(frame=None): None for call in known.invocations if (site := call.frame.site)}
        decorations = {
            use: inner
            for use in known.escapes
            if (inner := decorated(use)) and use.node is inner.decorator_list[-1]
        }
        receivers = self._receivers(module, function)
        uncalled: list[tuple[Instance, ...]] = [(each,) for each in receivers]
        uncalled += [()] * (not receivers and not sites and not decorations)
        for site in sites:
            for outer in self.of(site.module, site.node, depth - 1):
                for call in invocations(self.analysis, site._replace(frame=outer.frame)):
                    if call.function.node is function:
                        yield self._entered(call, outer)
                        given = map(self.analysis.value, call.frame.arguments.values() if receivers else ())
                        classes = [value.cls for value in given if isinstance(value, Instance)]
                        uncalled = [each for each in uncalled if each[0].cls not in classes]
        for use, inner in decorations.items():
            callee = Function(module, function)
            yield Context(self.analysis.frame(callee, Call(callee, [Function(use.module, inner)], site=use)))
        yield from self._presets(module, function, {site.node for site in sites}, depth)
        is_vmapped = bool(uncalled) and self._is_wrapped_in_vmap(module, function)
        for outer in self.of(module, function, depth) if uncalled else ():
            callee = Function(module, function, outer.frame)
            for receiver, keywords in product(uncalled, self._keywords(module, function)):
                frame = self.analysis.frame(callee, Call(callee, receiver, keywords))
                if (rest := function.args.vararg) and "pallas_call" in module.text(function):
                    # Two arrays stand for any number.
                    frame = Frame(callee, {**frame.arguments, rest.arg: Items([Unknown(), Unknown()])})
                yield Context(frame, outer.is_vmapped or is_vmapped)
        if (sites or decorations) and len(known.escapes) > len(decorations):
            yield Context()

    def _presets(
        self, module: Module, function: FunctionNode, sites: set[ast.expr], depth: int
    ) -> Iterator[Context]:
        """A `partial` that the project makes and does not call is there for someone else to call."""
        binding = None if isinstance(function, ast.Lambda) else binding_of(module, function)
        for use in references(self.analysis, binding) if binding else ():
            parent = use.module.parent(use.node)
            if not isinstance(parent, ast.Call) or parent.args[:1] != [use.node]:
                continue
            made = use.at(parent)
            if not isinstance(self.analysis.value(made), Partial) or applications(self.analysis, made):
                continue
            holders = [made, *onward(self.analysis, made)]
            if any(not sites.isdisjoint(each.module.ancestors(each.node)) for each in holders):
                continue  # something such as `scan` calls it
            for outer in self.of(use.module, parent, depth - 1):
                preset = self.analysis.value(made._replace(frame=outer.frame))
                for call, through, is_certain in targets(self.analysis, Call(preset)):
                    if isinstance(call.func, Function) and call.func.node is function:
                        frame = self.analysis.frame(call.func, call)
                        is_vmapped = outer.is_vmapped or is_inside_vmap(self.analysis, made)
                        yield self._entered(Invocation(frame, through, is_certain), Context(None, is_vmapped))

    def _with_unused_defaults(self, function: FunctionNode, found: list[Context]) -> list[Context]:
        """Outside code may rely on a public function's defaults, though no caller in sight does."""
        frames = [context.frame for context in found if context.frame and context.frame.site]
        if not frames or getattr(function, "name", "_").startswith("_"):
            return []
        defaults = self.analysis.frame(frames[0].function, Call(frames[0].function)).arguments
        unused = {
            name: default
            for name, default in defaults.items()
            if _TUNING_WORDS.search(name)
            and isinstance(self.analysis.constant(default), int)
            and all(frame.arguments.get(name) != default for frame in frames)
        }
        frame = Frame(frames[0].function, {**frames[0].arguments, **unused}, frames[0].site)
        return [found[0]._replace(frame=frame)] if unused else []

    def _entered(self, call: Invocation, outer: Context) -> Context:
        """Under `vmap` or `shard_map` a function sees other shapes than those that were passed."""
        frame = call.frame
        if not any(slices_arrays(layer.name) for layer in call.through):
            return Context(frame, outer.is_vmapped)
        static = {
            name: lazy
            for name, lazy in frame.arguments.items()
            if isinstance(self.analysis.value(lazy), Const | Function | Partial | Instance)
        }
        passed = [
            Source(lazy)
            for name, lazy in frame.arguments.items()
            if name not in static and isinstance(lazy, Expr)
        ]
        is_single = bool(passed) and all(self.arrays.array(each).extent(0) == ONE for each in passed)
        is_vmapped = any(is_vmap(layer.name) for layer in call.through) and not is_single
        return Context(Frame(frame.function, static, frame.site), outer.is_vmapped or is_vmapped)

    def _is_wrapped_in_vmap(self, module: Module, function: FunctionNode) -> bool:
        if isinstance(function, ast.Lambda):
            return is_inside_vmap(self.analysis, Expr(module, function))
        binding = binding_of(module, function)
        if binding is None:
            return False
        decorated_as = targets(self.analysis, Call(self.analysis.bound_value(binding), open=True))
        return any(is_vmap(layer.name) for target in decorated_as for layer in target.through) or any(
            is_inside_vmap(self.analysis, use) for use in references(self.analysis, binding)
        )

    def _receivers(self, module: Module, function: FunctionNode) -> list[Instance]:
        """For each class that has a method: the objects that the project makes, or one with the defaults."""
        first = next(iter(parameters_of(function)), None)
        table = scope_of(module, function.body[0]).table if isinstance(function.body, list) else {}
        receiver = receiver_of(table[first.arg][0]) if first and first.arg in table else None
        family, found = [receiver.cls] if isinstance(receiver, Instance) else [], []
        for cls in family:
            owner = binding_of(cls.module, cls.node)
            uses = references(self.analysis, owner) if owner else []
            heirs = [
                Class(use.module, parent)
                for use in uses
                if isinstance(parent := use.module.parent(use.node), ast.ClassDef)
                and use.node in parent.bases
            ]
            family += [heir for heir in heirs if heir not in family]
            methods = class_bindings(self.analysis, cls, getattr(function, "name", ""))
            if any(method.node is function for method in methods):
                is_abstract = bool(heirs) and bool(_ABSTRACT.search(cls.module.text(cls.node)))
                found += self._made(cls) or ([] if is_abstract else self._default_objects(cls))
        return found

    def _made(self, cls: Class) -> list[Instance]:
        owner = binding_of(cls.module, cls.node)
        uses = references(self.analysis, owner) if owner else []
        made = (self.analysis.value(call.expr) for use in uses for call in applications(self.analysis, use))
        return [each for each in made if isinstance(each, Instance)]

    def _default_objects(self, cls: Class) -> list[Instance]:
        return [Instance(cls, Call(cls, (), keywords)) for keywords in self._keywords(cls.module, cls.node)]

    def _keywords(self, module: Module, definition: FunctionNode | ast.ClassDef) -> list[dict[str, Value]]:
        """What an outside caller may pass. A parameter annotated with a class takes that class's objects."""
        typed: dict[str, list[Instance]] = {}
        for name, annotation, default in parameters_in(definition):
            cls = self.analysis.value(Expr(module, annotation)) if annotation and not default else None
            if isinstance(cls, Class):
                typed[name] = self._made(cls) or [Instance(cls, Call(cls))]
        first: dict[str, Value] = {name: objects[0] for name, objects in typed.items()}
        others: list[dict[str, Value]] = [{name: each} for name in typed for each in typed[name][1:]]
        return [first | keywords for keywords in options_of(module, definition) + others]


class Application(NamedTuple):
    expr: Expr
    wrappers: frozenset[str] = frozenset()


def is_vmap(name: str) -> bool:
    return name.endswith("vmap")


def slices_arrays(name: str) -> bool:
    return name.endswith(("map", "apply_along_axis"))


def is_inside_vmap(analysis: Analysis, expr: Expr) -> bool:
    calls = (node for node in expr.module.ancestors(expr.node) if isinstance(node, ast.Call))
    return any(is_vmap(analysis.call(expr.at(call)).name) for call in calls)


def applications(analysis: Analysis, function: Expr) -> list[Application]:
    """The calls of the function that an expression evaluates to. A decorator counts as a call."""
    found = []
    pending = [Application(function)]
    for expr, wrappers in pending:
        parent = expr.module.parent(expr.node)
        following = onward(analysis, expr)
        if isinstance(parent, ast.Call) and parent.func is expr.node:
            found.append(Application(expr.at(parent), wrappers))
        elif decorated(expr):
            found.append(Application(expr, wrappers))
        elif isinstance(parent, ast.Call) and parent.args[:1] == [expr.node]:
            name = analysis.call(expr.at(parent)).name
            if name in analysis.models.wrappers or name == "functools.partial":
                following, wrappers = [expr.at(parent)], wrappers | {name}
        fresh = (Application(each, wrappers) for each in following)
        pending += [each for each in fresh if each not in pending and len(pending) < _MOST_USES]
    return found


def decorated(expr: Expr) -> ast.FunctionDef | None:
    parent = expr.module.parent(expr.node)
    return parent if isinstance(parent, ast.FunctionDef) and expr.node in parent.decorator_list else None


def onward(analysis: Analysis, expr: Expr) -> list[Expr]:
    """Where a value turns up next, when it is assigned to a variable or returned."""
    module, parent = expr.module, expr.module.parent(expr.node)
    match parent:
        case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            return readers(analysis, expr, target)
        case ast.Assign([ast.Attribute(_, name)]):
            uses = (node for node in module.occurrences(name) if isinstance(node, ast.Attribute))
            return [Expr(module, use) for use in uses if isinstance(use.ctx, ast.Load)]
        case ast.Return() if expr.frame and expr.frame.site:
            return [expr.frame.site] if expr.frame.function.node is function_of(module, parent) else []
    return []


def readers(analysis: Analysis, place: Expr, target: ast.AST) -> list[Expr]:
    """The uses of a variable or function defined at a place, in its frame where they share it."""
    binding = binding_of(place.module, target)
    uses = references(analysis, binding) if binding else []
    return [use._replace(frame=place.frame) if binding and binding.scope.parent else use for use in uses]
