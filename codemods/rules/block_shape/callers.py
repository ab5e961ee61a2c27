"""The calls that code out of sight may make. A fix must hold for each of them."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from itertools import product

from jaxfix.codemods.analysis.arguments import defaults_of
from jaxfix.codemods.analysis.calls import targets
from jaxfix.codemods.analysis.contexts import Context
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import parameters_of
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Const,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    Unknown,
    Value,
)
from jaxfix.codemods.rules.block_shape.uses import applications

_TUNING_WORDS = re.compile(r"(?i)block|blk|tile|chunk|^interpret$")
_IS_NONE = re.compile(r"\w+ is (?:not )?None")
_AN_ARRAY = External("argument")  # all that is known of it is that it is not None


def outside_calls(analysis: Analysis, function: Function, found: list[Context]) -> Iterator[Context]:
    called = [each for each in found if each.frame and each.frame.site]
    for frame, through in found if not called else ():
        for arguments in _options(analysis, function) if frame else ():
            yield Context(frame and Frame(frame.function, {**frame.arguments, **arguments}), through)
    yield from _presets(analysis, function, called)
    # A public function's defaults and optional operands may be used, though no caller in sight does so.
    frames = [each.frame for each in called if each.frame]
    if not frames or function.name.startswith(("_", "<")):
        return
    first = frames[0]
    unused = {
        name: default
        for name, default in analysis.frame(first.function, Call(function)).arguments.items()
        if _TUNING_WORDS.search(name)
        and isinstance(analysis.constant(default), int)
        and all(frame.arguments.get(name) != default for frame in frames)
    }
    operands = [each for each in _options(analysis, function) if _AN_ARRAY in each.values()]
    none: dict[str, Lazy] = {}
    for defaults, operand in product([none, unused] if unused else [none], [none, *operands]):
        if defaults or operand:
            arguments = {**first.arguments, **defaults, **operand}
            yield called[0]._replace(frame=Frame(first.function, arguments, first.site))


def _presets(analysis: Analysis, function: Function, called: list[Context]) -> Iterator[Context]:
    """A `partial` or a `vmap` that the project makes and does not call is there for someone else to call."""
    if isinstance(function.node, ast.Lambda):
        binding, uses = None, [Expr(function.module, function.node)]
    else:
        binding = binding_of(function.module, function.node)
        uses = references(analysis, binding) if binding else []
    sites = {each.frame.site.node for each in called if each.frame and each.frame.site}
    for use in uses:
        made = use.module.parent(use.node)
        if isinstance(made, ast.Call) and made.args[:1] == [use.node] and not applications(analysis, use):
            holders = [use, *(onward_uses(analysis, use.at(made), or_some=True) or ())]
            if all(
                sites.isdisjoint(each.module.ancestors(each.node)) for each in holders
            ):  # as `scan` would call it
                yield from _entered(analysis, function, analysis.value(use.at(made)))
    if binding and not called and getattr(function.node, "decorator_list", None):
        yield from _entered(analysis, function, analysis.bound_value(binding))


def _entered(analysis: Analysis, function: Function, wrapped: Value) -> Iterator[Context]:
    for call, through, _ in targets(analysis, Call(wrapped)):
        is_new = call.args or call.keywords or any(Trait.MAPS in layer.traits for layer in through)
        if isinstance(call.func, Function) and call.func.node is function.node and is_new:
            yield Context(analysis.frame(call.func, call), through)


def _options(analysis: Analysis, function: Function) -> list[dict[str, Lazy]]:
    """Each switch thrown, each mode left open, each optional operand, and each object that a type allows."""
    module, definition = function.module, function.node
    found: list[dict[str, Lazy]] = []
    defaults = defaults_of(definition.args)
    for parameter in parameters_of(definition):
        name, value = parameter.arg, getattr(defaults.get(parameter.arg), "value", ...)
        cls = (
            analysis.value(Expr(module, parameter.annotation))
            if parameter.annotation and name not in defaults
            else None
        )
        if isinstance(cls, Class):
            found += [{name: each} for each in _objects(analysis, cls)]
        elif parameter is definition.args.vararg and "pallas_call" in module.text(definition):
            found.append({name: Items([Unknown(), Unknown()])})  # two arrays stand for any number
        elif isinstance(value, bool) and name != "interpret":
            found.append({name: Const(not value)})
        elif isinstance(value, str) and re.search(rf"\b{name} (?:[=!]=|in|not in) ".encode(), module.code):
            found.append({name: Unknown()})
        elif value is None and _adds_an_operand(module, definition, name):
            found.append({name: _AN_ARRAY})
    return found


def _objects(analysis: Analysis, cls: Class) -> list[Value]:
    owner = binding_of(cls.module, cls.node)
    uses = references(analysis, owner) if owner else []
    made = (analysis.value(call.expr) for use in uses for call in applications(analysis, use))
    return [each for each in made if isinstance(each, Instance)] or [Instance(cls, Call(cls))]


def _adds_an_operand(module: Module, definition: ast.AST, name: str) -> bool:
    """Whether a parameter adds to the inputs or specs, as in `if bias is not None: inputs.append(bias)`."""
    tests = filter(None, map(module.parent, module.occurrences_in(module.statement(definition), name)))
    branches = (
        module.parent(test)
        for test in tests
        if isinstance(test, ast.Compare) and _IS_NONE.fullmatch(module.text(test))
    )
    for node in (each for n in branches if isinstance(n, ast.If | ast.IfExp) for each in ast.walk(n)):
        match node:
            case ast.Call(ast.Attribute(_, "append"), [held]) | ast.List([*_, held]) | ast.Tuple([*_, held]):
                if _root(held) == name:
                    return True
            case ast.IfExp(_, ast.Constant(None), _) | ast.IfExp(_, _, ast.Constant(None)):
                return True
    return False


def _root(node: ast.AST) -> str:
    """`bias` for `bias.reshape(-1)`."""
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
