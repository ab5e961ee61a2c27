"""The other direction: where a definition, or a name of JAX, is used and called."""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Iterator
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.calls import Invocation, invocations, wrapped_functions
from jaxfix.codemods.analysis.frames import merged
from jaxfix.codemods.analysis.lexical import has_word
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, function_of, scope_of
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Call, Class, Expr, Frame, Function, Value

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

Worth = Callable[[bytes], bool]  # whether another file is worth parsing, told from its code

_FEW_BYTES = 40_000  # of other files, which a guess may read to find callers
_CALLED_BY_CLASS = ("__init__", "__call__")


class Callers(NamedTuple):
    invocations: list[Invocation]  # `frame.site` is the call
    escapes: list[Expr]  # uses that are no visible call: stored, returned or handed to unknown code


def binding_of(module: Module, node: ast.AST) -> Binding | None:
    """The binding that an import alias, a definition or a target Name makes."""
    if isinstance(node, ast.alias):
        name = node.asname or node.name.partition(".")[0]
    else:
        name = getattr(node, "id", None) or getattr(node, "name", "")
    owner = scope_of(module, node).owner(name)
    return next((binding for binding in owner.table[name] if binding.node is node), None) if owner else None


def variable_of(module: Module, value: ast.AST) -> Binding | None:
    """The binding of `name = value`."""
    match module.parent(value):
        case ast.Assign([ast.Name() as target], given) | ast.AnnAssign(ast.Name() as target, _, given):
            return binding_of(module, target) if given is value else None
    return None


def references(analysis: Analysis, binding: Binding, is_worth: Worth = bool) -> list[Expr]:
    """Every expression in the project that names a binding, under whatever name it was imported."""
    found: list[Expr] = []
    pending = [binding]
    for current in pending:
        found += [Expr(current.module, node) for node in uses_of(current)]
        elsewhere, imports = outside_uses(
            analysis, current, is_worth if current.name == binding.name else bool
        )
        found += elsewhere
        pending += [imported for imported in imports if imported not in pending]
    return list(dict.fromkeys(found))


def outside_uses(
    analysis: Analysis, binding: Binding, is_worth: Worth = bool
) -> tuple[list[Expr], list[Binding]]:
    """Uses of a binding as `owner.name` or through `import *`, and the imports of it."""
    uses, imports = [], []
    for module in filter(None, map(analysis.project.module, _readers(analysis, binding, is_worth))):
        for node in module.occurrences(binding.name):
            if isinstance(node, ast.alias):
                imported = binding_of(module, node)
                if imported and binding in analysis.imported_bindings(imported):
                    imports.append(imported)
            elif isinstance(node, ast.Attribute) or (
                isinstance(node, ast.Name) and module is not binding.module
            ):
                uses += [Expr(module, node)] * (binding in analysis.bindings(Expr(module, node)))
    return uses, imports


def _readers(analysis: Analysis, binding: Binding, is_worth: Worth) -> Iterator[str]:
    """The files that may spell a binding's name: its importers, and theirs if they may pass it on."""
    project = analysis.project
    is_member = isinstance(binding.scope.node, ast.ClassDef)
    if is_member:
        yield binding.module.path
    elif binding.scope.parent:
        return
    pending, spelled = [binding.module.path], "." * is_member + binding.name
    for path in pending:
        for importer in (found for found in project.importers(path, spelled) if found not in pending):
            passes_on = _is_package(importer) and any(
                i.name == binding.name for i in project.imports(importer)
            )
            if passes_on or (has_word(code := project.code(importer), binding.name) and is_worth(code)):
                yield importer
        relays = (*filter(_is_package, project.importers(path)), *project.importers(path, "import *"))
        pending += [relay for relay in dict.fromkeys(relays) if relay not in pending]


def _is_package(path: str) -> bool:
    return path.endswith("__init__.py")


def callers(analysis: Analysis, module: Module, function: FunctionNode, is_worth: Worth = bool) -> Callers:
    """The calls that run a function, directly or through transforms, aliases and `partial`."""
    known = analysis.memo("callers")
    if (function, is_worth) not in known:
        known[function, is_worth] = Callers([], [])  # what a cycle sees
        known[function, is_worth] = _callers(analysis, module, function, is_worth)
    found: Callers = known[function, is_worth]
    return Callers(list(found.invocations), list(found.escapes))


def _callers(analysis: Analysis, module: Module, function: FunctionNode, is_worth: Worth) -> Callers:
    binding = None if isinstance(function, ast.Lambda) else binding_of(module, function)
    pending = [Expr(module, function)] if isinstance(function, ast.Lambda) else []
    pending += references(analysis, binding, is_worth) if binding else []
    if binding and binding.name in _CALLED_BY_CLASS and isinstance(binding.scope.node, ast.ClassDef):
        owner = binding_of(module, binding.scope.node)
        pending += references(analysis, owner, is_worth) if owner else []
    found = Callers([], [])
    for use in pending:
        calls = [
            invocation
            for node in _enclosing_calls(use)
            for invocation in invocations(analysis, use.at(node), guesses=False)
            if invocation.function.node is function
        ]
        found.invocations.extend(call for call in calls if call not in found.invocations)
        is_called = calls and getattr(use.module.parent(use.node), "func", None) is use.node
        holder = None if is_called else _holder(use)  # evaluating a call's result is costly
        held = wrapped_functions(analysis, analysis.bound_value(holder)) if holder else []
        if holder and any(inner.node is function for inner in held):
            pending += [alias for alias in references(analysis, holder) if alias not in pending]
        elif not calls:
            found.escapes.append(use)
    return found


def frames_of(analysis: Analysis, module: Module, function: FunctionNode) -> list[Frame | None]:
    """Its calls, with those as a decorator; and None if it may have others."""
    if analysis.fuel.is_guessing and not _has_few_readers(analysis, module, function):
        return [*(call.frame for call in callers(analysis, module, function, _is_never_worth)[0]), None]
    found, applied = callers(analysis, module, function), decorations(analysis, module, function)
    is_returned = bool(applied) and function_of(module, function) is not None
    has_others = len(found.escapes) > (1 if is_returned else len(applied))
    return [*(call.frame for call in found.invocations), *applied, *[None] * has_others]


def _has_few_readers(analysis: Analysis, module: Module, function: FunctionNode) -> bool:
    owner = module.parent(function) if getattr(function, "name", "") in _CALLED_BY_CLASS else None
    bindings = filter(None, (binding_of(module, node) for node in (owner, function) if node))
    paths = (path for each in bindings for path in _readers(analysis, each, bool) if path != module.path)
    return all(total < _FEW_BYTES for total in accumulate(map(len, map(analysis.project.code, paths))))


def _is_never_worth(code: bytes) -> bool:
    return False


def decorations(analysis: Analysis, module: Module, function: FunctionNode) -> list[Frame]:
    """The calls of a function as `@function`, or as what `@maker(...)` returns."""
    binding = binding_of(module, function_of(module, function) or function)
    found = []
    for use in references(analysis, binding) if binding else ():
        node = use.module.statement(use.node)
        if not isinstance(node, ast.FunctionDef | ast.ClassDef):
            continue
        beneath: Value = (
            Class(use.module, node) if isinstance(node, ast.ClassDef) else Function(use.module, node)
        )
        for decorator in reversed(node.decorator_list):
            call = merged(Call(analysis.value(use.at(decorator)), (beneath,), site=use.at(decorator)))
            if isinstance(call.func, Function) and call.func.node is function:
                found.append(analysis.frame(call.func, call))
                break
            beneath = analysis.result(call) if isinstance(node, ast.FunctionDef) else beneath
    return found


def _enclosing_calls(use: Expr) -> Iterator[ast.Call]:
    for node in use.module.ancestors(use.node):
        if isinstance(node, ast.stmt | ast.Lambda):
            return
        if isinstance(node, ast.Call):
            yield node


def _holder(use: Expr) -> Binding | None:
    """The variable assigned by the statement that a use is in."""
    statement = use.module.statement(use.node)
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(targets[0], ast.Name)
    return binding_of(use.module, targets[0]) if is_assignment and targets[0] else None


def imports_of(analysis: Analysis, module: Module, names: Collection[str]) -> list[Binding]:
    """The imports in a module that bind one of some outside names, also by way of a re-export."""
    words = {name.rpartition(".")[2] for name in names} | _borrowed_words(analysis, module, names)
    aliases = {node: None for word in sorted(words) for node in module.occurrences(word)}
    bindings = (binding_of(module, node) for node in aliases if isinstance(node, ast.alias))
    return [
        binding for binding in bindings if binding and analysis.name(analysis.bound_value(binding)) in names
    ]


def uses_of_names(analysis: Analysis, module: Module, names: Collection[str]) -> list[Expr]:
    """In source order, each expression in a module that evaluates to one of some outside names.

    Aliases count: after `gather = parallel.all_gather_reduced`, both that attribute and each `gather`.
    """
    words = sorted({name.rpartition(".")[2] for name in names} | _borrowed_words(analysis, module, names))
    found: list[Expr] = []
    for word in words:
        for node in module.occurrences(word):
            alias = node.asname if isinstance(node, ast.alias) else None
            is_read = isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)
            if is_read and isinstance(node, ast.expr) and analysis.name(Expr(module, node)) in names:
                found.append(Expr(module, node))
                parent = module.parent(node)
                if isinstance(parent, ast.Assign | ast.AnnAssign) and parent.value is node:
                    target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
                    alias = getattr(target, "id", None) or getattr(target, "attr", None)
            if alias and alias not in words:
                words.append(alias)
    return sorted(found, key=lambda use: module.span(use.node))


def _borrowed_words(analysis: Analysis, module: Module, names: Collection[str]) -> set[str]:
    skim = skim_of(analysis.project, module.path)
    return {word for word, value in skim.borrowed_aliases if value in names}
