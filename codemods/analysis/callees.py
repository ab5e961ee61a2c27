"""All that a call may run. Unknown is not "no": what cannot be resolved is said to be so."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from operator import methodcaller
from typing import NamedTuple

from jaxfix.codemods.analysis.calls import (
    COMMON_METHODS,
    Invocation,
    Layer,
    Target,
    targets,
    wrapped_functions,
)
from jaxfix.codemods.analysis.classes import class_bindings
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Site
from jaxfix.codemods.analysis.model import Trait
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Entries,
    Expr,
    External,
    Function,
    Instance,
    Item,
    Items,
    Unknown,
    Value,
    contents,
    possibilities,
)

_LOOK_UP = ("builtins.getattr", "builtins.next", "builtins.eval", "importlib.import_module")
_ONLY_LOOK = ("builtins.", "functools.", "inspect.", "logging.", "typing.", "dataclasses.")


class Callees(NamedTuple):
    invocations: list[Invocation]  # what the source shows that it runs
    handed: list[Invocation]  # what code that no model knows was given, and may call now or later
    observed: list[Invocation]  # what else a run or a log showed that it ran; their arguments are not known
    is_unresolved: bool  # it may run anything


def callees(analysis: Analysis, expr: Expr) -> Callees:
    found = Callees([], [], [], False)
    for target in targets(analysis, analysis.call(expr)):
        call = target.call
        if isinstance(call.func, Function):
            found.invocations.append(Invocation(analysis.frame(call.func, call), *target[1:]))
        else:
            found.handed.extend(handed_over(analysis, target))
            found = found._replace(is_unresolved=found.is_unresolved or is_unresolved(call.func))
    known = {each.function.node for each in found.invocations}
    for function in observed_callees(analysis, expr):
        if function.node not in known:
            found.observed.append(
                Invocation(analysis.frame(function, Call(function, site=expr, open=True)), (), False)
            )
    return found


def is_unresolved(callee: Value) -> bool:
    """Whether it may be any of the project's code, and not a library's function or an array's method."""
    match callee:
        case Unknown() | Item() | Const(None):
            return True
        case Call(External(name)) if name in _LOOK_UP:
            return True
        case Call(Attribute(_, "get" | "pop") | Function()):
            return True
        case Call(func):
            return is_unresolved(func)
        case Attribute(base, name):
            return name not in COMMON_METHODS and (isinstance(base, Instance) or is_unresolved(base))
    return False


def handed_over(analysis: Analysis, target: Target) -> Iterator[Invocation]:
    """The functions that a call which is not followed is given, or that its object was made with."""
    call = target.call
    is_harmless = call.name in analysis.models.transforms or call.name.startswith(_ONLY_LOOK)
    if is_harmless or isinstance(call.func, Class) or getattr(call.func, "name", "") in COMMON_METHODS:
        return
    holder = call.func.base if isinstance(call.func, Attribute) else call.func
    pending = [*call.args, *call.keywords.values()]
    if isinstance(holder, Call) and holder.name not in analysis.models.transforms:
        pending += [*holder.args, *holder.keywords.values()]
    seen: set[Value] = set()
    for given in pending:
        for value in (each for each in possibilities(analysis.value(given)) if each not in seen):
            seen.add(value)
            if isinstance(value, Items | Entries):
                is_affordable = not call.site or analysis.fuel.spend(*call.site[:2])
                pending += contents(value) if is_affordable else ()
            elif not isinstance(value, Class):
                layer = Layer(call.name, call, given, Trait.REPEATS, is_known=False)
                for inner, through, _ in targets(
                    analysis, Call(value, site=call.site, open=True), guesses=False
                ):
                    if isinstance(inner.func, Function):
                        yield Invocation(
                            analysis.frame(inner.func, inner), (*target.through, layer, *through), False
                        )


def methods_by_name(analysis: Analysis, module: Module, target: Target) -> Iterator[Invocation]:
    """For a method of an unknown object: those of that name in the classes that a module calls."""
    func, site = target.call.func, target.call.site
    if not isinstance(func, Attribute) or isinstance(func.base, Instance) or not is_unresolved(func):
        return
    known: dict[Module, list[Class]] = analysis.memo("classes called")
    if module not in known:
        names = (node.func for node in ast.walk(module.tree) if isinstance(node, ast.Call))
        values = (analysis.value(Expr(module, name)) for name in names if last_word(name)[:1].isupper())
        known[module] = list(dict.fromkeys(value for value in values if isinstance(value, Class)))
    for cls in (cls for cls in known[module] if class_bindings(analysis, cls, func.name)):
        method = Call(analysis.attribute(Instance(cls), func.name), site=site, open=True)
        for inner, through, _ in targets(analysis, method, guesses=False):
            if isinstance(inner.func, Function):
                yield Invocation(analysis.frame(inner.func, inner), (*target.through, *through), False)


def derivative_rules(analysis: Analysis, target: Target) -> Iterator[Invocation]:
    """What differentiating a call may run besides."""
    for layer in target.through:
        for rule in analysis.models.ask(methodcaller("rules", analysis, layer.call)) or ():
            for function in wrapped_functions(analysis, analysis.value(rule)):
                yield Invocation(analysis.frame(function, Call(function, open=True)), target.through, False)


def observed_callees(analysis: Analysis, expr: Expr) -> list[Function]:
    """The project's functions that came next in the stacks that went through a call."""
    stacks = analysis.facts.through(expr.module, expr.node)
    sites = dict.fromkeys(fact.stack[index + 1][:3] for fact, index in stacks if index + 1 < len(fact.stack))
    found = (function_at(analysis, Site(*site)) for site in sites)
    return list(dict.fromkeys(function for function in found if function))


def function_at(analysis: Analysis, site: Site) -> Function | None:
    module: Module | None = analysis.project.module(site.path)
    statement = module.statement_at(site.line) if module else None
    if module is None or statement is None:
        return None
    lambdas = (n for n in ast.walk(statement) if isinstance(n, ast.Lambda) and site.function == "<lambda>")
    node: FunctionNode | None = next(
        (n for n in lambdas if n.lineno <= site.line <= (n.end_lineno or 0)), None
    )
    node = node or function_of(module, statement)
    return Function(module, node) if node else None
