"""The statements that change the object in a variable, and which of them have run by the time it is read."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from jaxfix.codemods.analysis.changes import ANY_ATTRIBUTE, changed, is_mutable
from jaxfix.codemods.analysis.flow import MUTATORS, return_statements
from jaxfix.codemods.analysis.frames import is_running, merged, outside_passes
from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.analysis.loops import executions
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import is_cut_off, uses_of
from jaxfix.codemods.analysis.records import is_namespace
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode, Loop, function_of, parameters_of, scope_for
from jaxfix.codemods.analysis.values import (
    Call,
    Change,
    Const,
    Entries,
    Expr,
    Frame,
    Function,
    Instance,
    Items,
    Lazy,
    Unknown,
    Value,
    possibilities,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_SETTERS = ("setattr", "__setattr__")
_DIRECT = frozenset({*_SETTERS, *MUTATORS})
_CALL_STATEMENT = re.compile(rb"[ \t]*[\w.]+\(")
_STATEMENT_START = re.compile(rb"(?:\A|[:;,\r])[ \t]*(?:del )?\Z")


class Store(NamedTuple):
    module: Module
    root: ast.Name
    target: ast.expr  # what is assigned to, or else handed to `call`, or the owner of its method
    call: ast.Call | None = None


class Run(NamedTuple):
    """One time that a store may have run."""

    store: Store
    frame: Frame | None
    is_certain: bool


def store_at(module: Module, root: ast.Name) -> Store | None:
    """The store that a use of a variable begins. A call counts if it is made only for its effect."""
    node: ast.expr = root
    while isinstance(parent := module.parent(node), ast.Attribute | ast.Subscript) and parent.value is node:
        node = parent
    if node is not root and not isinstance(getattr(node, "ctx", None), ast.Load):
        return Store(module, root, node)
    call = module.parent(parent) if isinstance(parent, ast.keyword) and parent.arg else parent
    if not isinstance(call, ast.Call):
        return None
    is_statement = isinstance(module.parent(call), ast.Expr)
    if call.func is not node:
        return Store(module, root, node, call) if is_statement else None
    if isinstance(node, ast.Attribute) and (is_statement or node.attr in ("pop", "popitem", "setdefault")):
        return Store(module, root, node.value, call)
    return None


def value_at(analysis: Analysis, binding: Binding, frame: Frame | None, read: Expr | None) -> Value:
    """What a binding's object has become when it is read; with no read, once its scope has run."""
    value = analysis.bound_value(binding, frame)
    stores = _stores_of(analysis, binding) if is_mutable(value) else []
    if stores and not any(map(_shows_its_parts, possibilities(value))):
        # Most are arrays, and the helpers that print or check them are not worth reading.
        stores = [store for store in stores if not store.call or last_word(store.call.func) in _DIRECT]
    if not stores:
        return value
    if not analysis.fuel.allows(binding.module, binding.node, len(stores) // 4):
        return Unknown(read)
    is_container = any(isinstance(each, Items | Entries) for each in possibilities(value))

    def compute() -> Value:
        runs = runs_before(analysis, binding, stores, frame, read, is_container)
        return _after(analysis, value, runs)[0]

    place = read and (read.module.statement(read.node), function_of(read.module, read.node), read.frame)
    return analysis.once(("stores", binding, frame, place), compute, None if is_container else value)


def _shows_its_parts(value: Value) -> bool:
    is_parameter = isinstance(value, Unknown) and value.expr is None  # or what stands in for one
    return is_parameter or isinstance(value, Instance | Items | Entries) or is_namespace(value)


def _stores_of(analysis: Analysis, binding: Binding) -> list[Store]:
    known: dict[Binding, list[Store]] = analysis.memo("stores")
    if binding not in known:
        module = binding.module
        # Finding a global's uses parses every function that names it, so the text must first show a need.
        uses = uses_of(binding) if binding.scope.parent or _may_be_changed(module.code, binding.name) else []
        known[binding] = [store for use in uses if (store := store_at(module, use))]
    return known[binding]


def _may_be_changed(code: bytes, name: str) -> bool:
    for start in word_offsets(code, name):
        before, end = code[code.rfind(b"\n", 0, start) + 1 : start], start + len(name.encode())
        if code.startswith((b".pop", b".setdefault"), end) or _CALL_STATEMENT.match(before):
            return True
        if code.startswith((b".", b"["), end) and _STATEMENT_START.search(before):
            return True
    return False


def runs_before(
    analysis: Analysis,
    binding: Binding,
    stores: list[Store],
    frame: Frame | None,
    read: Expr | None,
    finds_callers: bool = False,
) -> Iterator[Run]:
    """In order: those of the binding's own function, those that others may have run, the reader's own."""
    module = binding.module
    home = (
        binding.scope.node
        if isinstance(binding.scope.node, FunctionNode)
        else function_of(module, binding.node)
    )
    reader = function_of(module, read.node) if read else home
    own = [store for store in stores if function_of(module, store.root) is home]
    if read is None:
        yield from runs_of(analysis, own, frame)
    else:
        yield from runs_until(
            analysis, own, read if reader is home else read._replace(frame=frame), binding.node
        )
    for store in stores:
        function = function_of(module, store.root)
        if function and function is not home:
            is_registry = finds_callers and home is None and _stores_a_parameter(store, function)
            frames = analysis.calls_of(module, function) if is_registry else []
            yield from (Run(store, each, False) for each in frames or [frame])
    if read and reader is not home:
        yield from runs_until(analysis, [s for s in stores if function_of(module, s.root) is reader], read)


def _stores_a_parameter(store: Store, function: FunctionNode) -> bool:
    """Only then is it worth a search of the project for the function's callers."""
    stored = (
        store.call.args[-1:] if store.call else [getattr(store.module.parent(store.target), "value", None)]
    )
    return any(getattr(node, "id", "") == each.arg for node in stored for each in parameters_of(function))


def runs_of(analysis: Analysis, stores: Iterable[Store], frame: Frame | None) -> Iterator[Run]:
    """In a whole run of the function that they are in."""
    for store in stores:
        module, function = store.module, function_of(store.module, store.root)
        first = next(return_statements(function), None) if function else None
        may_leave = first is not None and module.start(first) < module.start(store.root)
        for each, is_certain in executions(analysis, module, store.root, frame):
            yield Run(store, each, is_certain and not may_leave)


def runs_until(
    analysis: Analysis, stores: list[Store], read: Expr, made: ast.AST | None = None
) -> Iterator[Run]:
    """Up to a read in their function, or in one nested there. `made` is where the object is made."""
    module, above = read.module, set(read.module.ancestors(read.node))
    renewing = set(module.ancestors(made)) if made else set()
    later = []
    for store in stores:
        loops = (node for node in module.ancestors(store.root) if isinstance(node, Loop))
        if any(loop in above and loop not in renewing for loop in loops):
            yield Run(store, outside_passes(read.frame), False)
    for store in stores:
        statement = module.statement(store.root)
        if module.span(statement)[1] > module.start(read.node):
            later += [store] * (function_of(module, store.root) is not function_of(module, read.node))
        elif not is_cut_off(module, statement, read.node):
            path = [statement, *module.ancestors(statement)]
            index = next(index for index, node in enumerate(path) if node in above)
            is_passed = not above.isdisjoint(module.block_of(path[index - 1]))
            for each, is_certain in executions(analysis, module, store.root, read.frame, path[index]):
                yield Run(store, each, is_certain and is_passed)
    yield from (run._replace(is_certain=False) for run in runs_of(analysis, later, read.frame))


def _after(analysis: Analysis, value: Value, runs: Iterable[Run]) -> tuple[Value, list[Change]]:
    made = []
    for run in runs:
        for change in changes_by(analysis, run, value):
            value = changed(analysis, value, change)
            made.append(change)
    return value, made


def changes_by(analysis: Analysis, run: Run, whole: Value | None = None) -> list[Change]:
    """Given the object as it stands, also those that a helper or one of its own methods makes."""
    store = run.store
    at = Expr(store.module, store.target, run.frame)
    path, is_exact = _path(analysis, at)
    is_certain = run.is_certain and is_exact
    match store.module.parent(store.target):
        case ast.AugAssign(_, ast.Add(), ast.List() | ast.ListComp() as more) if is_exact and path:
            return [Change(path, "extend", Call(Unknown(), [at.at(more)]), is_certain)]
    if store.call is None:
        is_array_store = not is_exact and not isinstance(whole, Items)
        return (
            []
            if is_array_store
            else [Change(path, "=", _stored(analysis, at) if is_exact else Unknown(), is_certain)]
        )
    func, args = store.call.func, store.call.args
    is_method = isinstance(func, ast.Attribute) and func.value is store.target
    if last_word(func) in _SETTERS and len(args) == 3:
        name = analysis.constant(at.at(args[1]))
        step = name if isinstance(name, str) else ANY_ATTRIBUTE
        return [Change((*path, step), "=", at.at(args[2]), is_certain)] * (args[0] is store.target)
    part = whole
    for each in path if part else ():
        assert part is not None
        part = analysis.attribute(part, each) if isinstance(each, str) else analysis.item(part, each)
    if is_method and last_word(func) in MUTATORS and not isinstance(part, Instance):
        return [
            Change(path, last_word(func), analysis.written_call(at.at(store.call), Unknown()), is_certain)
        ]
    if part is None or not is_mutable(part) or (is_method and not isinstance(part, Instance)):
        return []
    inner = _changes_in_callee(analysis, at, store.call, part, is_method)
    return [Change(path + c.path, c.action, c.value, c.is_certain and is_certain) for c in inner]


def _changes_in_callee(
    analysis: Analysis, at: Expr, node: ast.Call, part: Value, is_method: bool
) -> list[Change]:
    # The object is passed as it stands: to evaluate the variable again could ask for this very store.
    if not is_method and any(last_word(each) == last_word(_root(at.node)) for each in ast.walk(node.func)):
        return []
    func = analysis.attribute(part, last_word(node.func)) if is_method else analysis.value(at.at(node.func))
    given = analysis.written_call(at.at(node), func)
    args = [part if argument == at else argument for argument in given.args]
    keywords = {name: part if argument == at else argument for name, argument in given.pairs}
    call = merged(Call(func, args, keywords, given.site, given.open))
    made: list[Change] = []
    for frame, parameter in _receivers(analysis, call, part):
        if _may_change(analysis, parameter) and analysis.fuel.allows(at.module, node):
            runs = runs_before(analysis, parameter, _stores_of(analysis, parameter), frame, None)
            made += _after(analysis, part, runs)[1]
    return made


def _receivers(analysis: Analysis, call: Call, argument: Lazy) -> Iterator[tuple[Frame, Binding]]:
    """The parameters of one of the project's functions that a call binds to an argument."""
    if isinstance(function := call.func, Function) and not is_running(function, call.site):
        frame, table = analysis.frame(function, call), scope_for(function.module, function.node).table
        yield from ((frame, table[name][0]) for name, given in frame.arguments.items() if given == argument)


def _may_change(analysis: Analysis, parameter: Binding) -> bool:
    """Told once for all calls, since most helpers only pass their argument on."""
    known: dict[Binding, bool] = analysis.memo("may change")

    def changes(store: Store) -> bool:
        if store.call is None or getattr(store.call.func, "value", None) is store.target:
            return True
        call = analysis.call(Expr(store.module, store.call))
        onward = _receivers(analysis, call, Expr(store.module, store.target))
        return last_word(store.call.func) in _SETTERS or any(_may_change(analysis, p) for _, p in onward)

    if parameter not in known:
        known[parameter] = True  # what a cycle sees
        if analysis.fuel.descend():
            try:
                known[parameter] = any(map(changes, _stores_of(analysis, parameter)))
            finally:
                analysis.fuel.depth -= 1
    return known[parameter]


def _root(node: ast.expr) -> ast.expr:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node


def _path(analysis: Analysis, target: Expr) -> tuple[tuple[str | Value, ...], bool]:
    """The steps from the variable to the target, and False if one is a slice."""
    steps: list[str | Value] = []
    node, is_exact = target.node, True
    while isinstance(node, ast.Attribute | ast.Subscript):
        if isinstance(node, ast.Attribute):
            steps.append(node.attr)
        elif any(isinstance(p, ast.Slice) or getattr(p, "value", None) is ... for p in ast.walk(node.slice)):
            steps.append(Unknown())
            is_exact = False
        else:
            steps.append(analysis.value(target.at(node.slice)))
        node = node.value
    return tuple(reversed(steps)), is_exact


def _stored(analysis: Analysis, target: Expr) -> Lazy:
    match target.module.parent(target.node):
        case ast.Assign(_, value) | ast.AnnAssign(value=ast.expr() as value):
            return target.at(value)
        case ast.Tuple(items) | ast.List(items) as whole if not any(
            isinstance(i, ast.Starred) for i in items
        ):
            index, source = items.index(target.node), _stored(analysis, target.at(whole))
            unpacked = analysis.value(source)
            is_plain = isinstance(unpacked, Items) and not unpacked.open and index < len(unpacked.items)
            return (
                unpacked.items[index]
                if is_plain and isinstance(unpacked, Items)
                else analysis.item(unpacked, Const(index))
            )
    return Unknown(target)
