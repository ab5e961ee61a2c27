"""Where a pattern fits a module, and which expression each of its variables stands for there."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from jaxfix.codemods.analysis.arguments import bind_written, defaults_of, parsed
from jaxfix.codemods.analysis.core import PARTIALS, Analysis
from jaxfix.codemods.analysis.imports import split_import
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of, uses_of_names
from jaxfix.codemods.analysis.values import Expr, ProjectModule
from jaxfix.codemods.upgrades.recipes.patterns import ANY_INDEX, MORE, Parameters, Pattern

Argument = ast.expr | ast.keyword


@dataclass
class Match:
    module: Module
    pattern: Pattern
    root: ast.expr  # the name or the receiver
    node: ast.expr  # the whole, without the targets of an unpacking
    given: dict[str, list[Argument]] = field(default_factory=dict)  # several for `*args` and `...`
    calls: dict[str, ast.Call] = field(default_factory=dict)  # the call that each parameter belongs to
    is_open: bool = False  # `**`, or a later call, may give more arguments
    is_called: bool = True  # False for a `partial`, and for a function that is only passed on

    def value(self, variable: str) -> ast.expr | None:
        return next(map(value_of, self.given.get(variable, ())), None)

    def default(self, variable: str) -> ast.expr | None:
        return next((d[variable] for d in map(defaults_of, self.pattern.calls) if variable in d), None)

    def items(self, variable: str) -> list[ast.expr]:
        """The members of a `*args`, or of a list display."""
        if any(call.vararg and call.vararg.arg == variable for call in self.pattern.calls):
            return [value_of(node) for node in self.given.get(variable, ())]
        value = self.value(variable)
        return value.elts if isinstance(value, ast.List | ast.Tuple) else []


def value_of(argument: Argument) -> ast.expr:
    return argument.value if isinstance(argument, ast.keyword) else argument


def find(
    analysis: Analysis, module: Module, pattern: Pattern, ends: list[int] | None = None
) -> Iterator[Match]:
    """With `ends`, only where the pattern's word ends at one of those offsets."""
    for root in _roots(analysis, module, pattern, ends):
        found = match_at(analysis, Expr(module, root), pattern)
        if found and (found.node is not root or not pattern.steps):  # an alias is judged where it is called
            yield found


def _roots(analysis: Analysis, module: Module, pattern: Pattern, ends: list[int] | None) -> list[ast.expr]:
    owner = pattern.name.rpartition(".")[0]
    if owner and (location := analysis.project.find_file(owner, module.path)):
        return [] if location == module.path else _project_uses(analysis, module, pattern, location)
    if ends is not None:
        nodes = list(filter(None, map(module.name_ending_at, ends)))
        if pattern.name:
            return [node for node in nodes if analysis.name(Expr(module, node)) == pattern.name]
        return [node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr == pattern.word]
    if pattern.name:
        return [use.node for use in uses_of_names(analysis, module, [pattern.name])]
    if not pattern.word:
        return [node.func for node in ast.walk(module.tree) if isinstance(node, ast.Call)]
    return [node.value for node in module.occurrences(pattern.word) if isinstance(node, ast.Attribute)]


def _project_uses(analysis: Analysis, module: Module, pattern: Pattern, location: str) -> list[ast.expr]:
    """Of a name in one of the project's modules, which may no longer define it."""
    wanted = analysis.attribute(ProjectModule(location), pattern.word)
    found: list[ast.expr] = []
    for node in module.occurrences(pattern.word):
        if isinstance(node, ast.alias) and (binding := binding_of(module, node)):
            source = split_import(binding.imported)[0]
            is_direct = source and analysis.project.find_file(source, module.path) == location
            found += uses_of(binding) if is_direct or analysis.bound_value(binding) == wanted else ()
        elif isinstance(node, ast.Attribute) and analysis.value(Expr(module, node)) == wanted:
            found.append(node)
    return found


def match_at(analysis: Analysis, root: Expr, pattern: Pattern) -> Match | None:
    """The root is taken to be the pattern's name or receiver. A name that is not called matches alone."""
    module, found = root.module, Match(root.module, pattern, root.node, root.node)
    if pattern.receiver:
        found.given[pattern.receiver] = [root.node]
    for step in pattern.steps:
        node, parent = found.node, module.parent(found.node)
        is_sole_call = len(pattern.steps) == 1 and bool(pattern.name) and not pattern.targets
        match step, parent:
            case str(), ast.Attribute(_, word, ast.Load()) if word == step:
                found.node = parent
            case str(), ast.Subscript(base) if base is node and step == ANY_INDEX:
                found.node = parent
            case int(), ast.Subscript(base, index, ast.Load()) if base is node and ast.unparse(index) == str(
                step
            ):
                found.node = parent
            case Parameters(), ast.Call(function) if function is node:
                if not _bind(found, step, parent, parent.args):
                    return None
            case Parameters(), ast.Call(function, [first, *rest]) if (
                is_sole_call and first is node and analysis.name(root.at(function)) in PARTIALS
            ):
                # As a decorator it is given the function, and nothing else.
                found.is_open = parent not in getattr(module.parent(parent), "decorator_list", ())
                found.is_called = False
                return found if _bind(found, step, parent, rest) else None
            case Parameters(), _ if is_sole_call:
                found.is_open, found.is_called = True, False
            case _:
                return None
    return found if not pattern.targets or _unpack(found) else None


def _unpack(found: Match) -> bool:
    names = found.pattern.targets
    match found.module.parent(found.node):
        case ast.Assign([ast.Tuple(targets) | ast.List(targets)]) if len(targets) == len(names):
            found.given |= {name: [target] for name, target in zip(names, targets, strict=True)}
            return not any(isinstance(target, ast.Starred) for target in targets)
    return False


def _bind(found: Match, step: Parameters, call: ast.Call, positional: list[ast.expr]) -> bool:
    written = ast.Call(call.func, positional, call.keywords)
    bound, listed = bind_written(written, step.text), parsed(step.text)
    nodes: dict[ast.expr, Argument] = {keyword.value: keyword for keyword in call.keywords}
    found.given |= {name: [nodes.get(value, value)] for name, value in bound.arguments.items()}
    rest = [node for node in positional if node not in bound.arguments.values()]
    more = [keyword for keyword in call.keywords if keyword.arg not in bound.arguments]
    if rest and not (listed.vararg and len(positional) - len(rest) == len(listed.posonlyargs + listed.args)):
        return False
    found.given |= {listed.vararg.arg: [*rest]} if rest and listed.vararg else {}
    found.given |= {MORE: [*more]} if more else {}
    found.is_open |= not all(keyword.arg for keyword in more)
    names = [node.arg for node in ast.walk(listed) if isinstance(node, ast.arg)]
    found.node, found.calls = call, found.calls | dict.fromkeys(names, call)
    required = {*names} - {*defaults_of(listed), MORE, listed.vararg and listed.vararg.arg}
    # A `partial` may leave out any argument, but one that the recipe is about must be in sight.
    wanted = required if found.is_called else required.intersection(node.arg for node in listed.kwonlyargs)
    return wanted <= found.given.keys() and (not more or listed.kwarg is not None)
