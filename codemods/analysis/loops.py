"""What a loop goes over, and its passes one by one."""

from __future__ import annotations

import ast
from itertools import product
from math import prod
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import folding, records
from jaxfix.codemods.analysis.branches import enters
from jaxfix.codemods.analysis.flow import body_of, evaluated
from jaxfix.codemods.analysis.frames import is_running
from jaxfix.codemods.analysis.scopes import Comprehension, FunctionNode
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
    Items,
    Lazy,
    SomeEntries,
    SomeItems,
    Unknown,
    Value,
    one_of,
    possibilities,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis
    from jaxfix.codemods.analysis.module import Module

_IN_ORDER = ("builtins.list", "builtins.tuple", "builtins.iter", "tqdm.tqdm", "tqdm.auto.tqdm")
_IN_ANY_ORDER = ("builtins.sorted", "itertools.cycle")
_ANYTHING = Items((), open=True)


def as_items(analysis: Analysis, iterable: Lazy) -> Items:
    """What iterating over a value gives. If nothing is known of that, open and empty."""
    value = analysis.value(iterable)
    if isinstance(value, Items):
        return SomeItems(value.items) if value.kind == "set" and not value.open else value
    found = analysis.once(("items", value), lambda: _as_items(analysis, value))
    return found if isinstance(found, Items) else _ANYTHING


def element_of(analysis: Analysis, iterable: Value) -> Value:
    return one_of(folding.held(as_items(analysis, each), analysis.value) for each in possibilities(iterable))


def _as_items(analysis: Analysis, value: Value) -> Items:
    match value:
        case Entries() as table:
            return _of_table(table, "keys")
        case Call(Attribute(Entries() as table, "keys" | "values" | "items" as view)):
            return _of_table(table, view)
        case Const(str(letters)):
            return Items(map(Const, letters))
        case Class() if names := records.member_names(analysis, value):
            return Items(analysis.attribute(value, name) for name in names)
        case Call(External(name), (source, *_)) if name in _IN_ORDER:
            return as_items(analysis, source)
        case Call(External(name), (source, *_)) if name in _IN_ANY_ORDER:
            return folding.concatenated([as_items(analysis, source), SomeItems(())], "list")
        case Call(External("builtins.reversed"), (source,)):
            found = as_items(analysis, source)
            return found if found.open else Items(found.items[::-1])
        case Call(External("itertools.chain"), sources) if not value.open:
            return folding.concatenated([as_items(analysis, source) for source in sources], "list")
        case Call(External("builtins.enumerate"), (source, *_)):
            found, given = as_items(analysis, source), value.argument(1, "start")
            start = analysis.constant(given) if given else 0
            if found.open or not isinstance(start, int):
                return SomeItems([Items((Unknown(), folding.held(found, analysis.value)))])
            return Items(Items((Const(index), item)) for index, item in enumerate(found.items, start))
        case Call(External("builtins.zip" | "itertools.product" as name), sources) if not value.open:
            columns = [as_items(analysis, source) for source in sources]
            is_product = name == "itertools.product"
            is_large = is_product and prod(len(column.items) for column in columns) > folding.LARGEST
            lengths = [len(column.items) for column in columns if not column.open]
            if not is_product and 0 < len(lengths) < len(columns):  # the first few of these rows
                cells = [
                    [folding.held(c, analysis.value)] * min(lengths) if c.open else c.items for c in columns
                ]
                return SomeItems(map(Items, zip(*cells, strict=False)))
            if is_large or any(column.open for column in columns) or "repeat" in value.keywords:
                return SomeItems([Items(folding.held(column, analysis.value) for column in columns)])
            lists = (column.items for column in columns)
            return Items(map(Items, product(*lists) if is_product else zip(*lists, strict=False)))
        case Call(Function() as generator) if not is_running(generator, value.site):
            return _yielded(analysis, analysis.frame(generator, value))
    return records.as_tuple(analysis, value) or _ANYTHING


def _of_table(table: Entries, view: str) -> Items:
    pairs = [(folding.value_of_key(key), item) for key, item in table.pairs]
    items: list[Lazy] = [k if view == "keys" else v if view == "values" else Items((k, v)) for k, v in pairs]
    return SomeItems(items) if isinstance(table, SomeEntries) else Items(items, open=table.open)


def _yielded(analysis: Analysis, frame: Frame) -> Items:
    module, function = frame.function.module, frame.function.node
    nodes = [node for node in evaluated(*body_of(function)) if isinstance(node, ast.Yield | ast.YieldFrom)]
    parts = []
    for node in nodes:
        for each, is_certain in executions(analysis, module, node, frame):
            given: Lazy = Expr(module, node.value, each) if node.value else Const(None)
            part = as_items(analysis, given) if isinstance(node, ast.YieldFrom) else Items([given])
            parts += [part] if is_certain else [part, SomeItems(())]
    is_interleaved = len(nodes) > 1 and any(module.enclosing(node, ast.For) for node in nodes)
    return folding.concatenated([*parts, *[SomeItems(())] * is_interleaved], "list") if nodes else _ANYTHING


def passes(analysis: Analysis, loop: ast.AST, iterable: Expr) -> list[Frame] | None:
    """A frame for each pass of a loop or a comprehension, if they are all known."""
    found = as_items(analysis, iterable)
    if found.open or not analysis.fuel.allows(iterable.module, loop, len(found.items)):
        return None
    return [analysis.pass_of(loop, iterable, index, item) for index, item in enumerate(found.items)]


def executions(
    analysis: Analysis, module: Module, node: ast.AST, frame: Frame | None, within: ast.AST | None = None
) -> list[tuple[Frame | None, bool]]:
    """Each time that a node may run in one run of its function, or of `within`, and whether it must."""
    steps: list[tuple[ast.AST, ast.AST]] = []
    for parent in module.ancestors(node):
        if parent is within or isinstance(parent, FunctionNode):
            break
        steps.append((parent, node))
        node = parent
    times = [(frame, True)]
    for parent, child in reversed(steps):
        times = [
            (inner, is_certain and is_sure)
            for outer, is_certain in times
            for inner, is_sure in _entries(analysis, module, parent, child, outer)
        ]
    return times


def _entries(
    analysis: Analysis, module: Module, parent: ast.AST, child: ast.AST, frame: Frame | None
) -> list[tuple[Frame | None, bool]]:
    if isinstance(parent, ast.For) and child in parent.body:
        found = passes(analysis, parent, Expr(module, parent.iter, frame))
        is_whole = not any(isinstance(node, ast.Break | ast.Continue) for node in evaluated(parent))
        return [(frame, False)] if found is None else [(each, is_whole) for each in found]
    if isinstance(parent, Comprehension) and len(loops := parent.generators) == 1 and child not in loops:
        found = passes(analysis, parent, Expr(module, loops[0].iter, frame))
        is_whole = not loops[0].ifs and not isinstance(parent, ast.GeneratorExp)
        return [(frame, False)] if found is None else [(each, is_whole) for each in found]
    taken = enters(analysis, module, parent, child, frame)
    return [] if taken is False else [(frame, bool(taken))]


def comprehension(analysis: Analysis, expr: Expr, node: Comprehension) -> Value:
    """Unrolled where its passes are known."""
    frames, is_exact = [expr.frame], True
    for generator in node.generators:
        inner: list[Frame | None] = []
        for frame in frames:
            found = passes(analysis, node, Expr(expr.module, generator.iter, frame))
            is_exact = is_exact and found is not None
            for each in [frame] if found is None else found:
                tests = [folding.truth(analysis.value(Expr(expr.module, t, each))) for t in generator.ifs]
                is_exact = is_exact and (None not in tests or False in tests)
                inner += [each] * (False not in tests)
        frames = inner
    places = [expr._replace(frame=frame) for frame in frames]
    if isinstance(node, ast.DictComp):
        entries: dict[object, Lazy] = {
            folding.key_of(analysis.value(at.at(node.key)), analysis.value): at.at(node.value)
            for at in places
        }
        is_exact = is_exact and all(map(folding.is_known_key, entries))
        return Entries(entries) if is_exact else SomeEntries(entries)
    items, kind = [at.at(node.elt) for at in places], "set" if isinstance(node, ast.SetComp) else "list"
    return Items(items, kind) if is_exact else SomeItems(items, kind)


def spread(analysis: Analysis, at: Expr, nodes: list[ast.expr], kind: str = "tuple") -> Items:
    """The items of a display, or the positional arguments of a call, with each `*` spread."""
    parts = [
        as_items(analysis, at.at(node.value)) if isinstance(node, ast.Starred) else Items([at.at(node)])
        for node in nodes
    ]
    return folding.concatenated(parts, kind)


def all_arguments(analysis: Analysis, call: Call) -> Items:
    """What `*args` would take, with what is known of a `*` whose length is not."""
    if call.open and call.site and isinstance(call.site.node, ast.Call):
        return spread(analysis, call.site, call.site.node.args)
    return Items(call.args, open=call.open)
