"""An NNX module's attribute is static unless its first value is data, and a static one holds no arrays.

The fix is `nnx.data`, which returns the container itself. An `nnx.List` is no list: it lacks `+` and `copy`,
is another node of a tree, and refuses a list as an item.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from jaxfix.codemods.analysis.calls import wrapped_functions
from jaxfix.codemods.analysis.classes import outside_bases
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.receivers import subclasses
from jaxfix.codemods.analysis.values import Call, Class, Expr, External, Instance, Lazy, Value, contents
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.targets import spelled, target_for
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs.arguments import is_none, keyword_of
from jaxfix.codemods.upgrades.recipes.conditions import Verdict, decide_at, values_of
from jaxfix.codemods.upgrades.recipes.matching import value_of
from jaxfix.codemods.upgrades.recipes.predicates import DEEPEST, satisfies, typical_item

_FILTERS = "All|Any|Everything|Not|OfType|Path|WithTag|DiffState|StateAxes|StateSharding"
_DATA_CLASS = re.compile(
    rf"flax\.nnx\.(?!Data|List|Dict|Static|Initializer|{_FILTERS})[A-Z]\w*|jax\.(Array|numpy\.ndarray)"
)
_CONTAINER = re.compile(r"(?i)([\w.]*Optional\[)?[\w.]*(?<!nnx\.)(list|tuple|dict|Sequence|Mapping)\[")
_STATIC = (
    "From Flax 0.12.0, a plain attribute of a module cannot hold modules or arrays. The fix uses nnx.data."
)
_MAKERS = ("builtins.list", "builtins.tuple", "builtins.dict", "collections.OrderedDict")
_MARKS = ("nnx.List", "nnx.Dict", "nnx.data", "nnx.static")
_ADDERS = ("append", "extend", "insert", "setdefault", "update")


def containers(context: Context, module: Module) -> Iterator[tuple[ast.AST, Finding]]:
    for node in module.statements_with("class", ast.ClassDef):
        cls = Class(module, node)
        if not _is_data_class(context.analysis, cls) or node.keywords:
            continue
        yield from _fields(context, module, node)
        for value in _unmarked(context, cls):
            builder = context.builder()
            name = builder.spell(module, value, spelled("flax.nnx.data", context.settings))
            is_bare = isinstance(value, ast.Tuple) and operand_text(module, value) != module.text(value)
            builder.wrap(module, value, f"{name}({'(' * is_bare}", f"{')' * is_bare})")
            yield value, context.finding(module, value, _STATIC, builder.build())


def _fields(context: Context, module: Module, cls: ast.ClassDef) -> Iterator[tuple[ast.AST, Finding]]:
    """Those of a dataclass whose annotation says that they are containers of modules or arrays."""
    is_dataclass = any("dataclass" in module.text(decorator) for decorator in cls.decorator_list)
    for field in cls.body if is_dataclass else ():
        if not (isinstance(field, ast.AnnAssign) and _declares_data(context, Expr(module, field.annotation))):
            continue
        builder, default = context.builder(), field.value
        data = builder.spell(module, field, spelled("flax.nnx.data", context.settings))
        if default is None:
            builder.insert(module, module.span(field)[1], f" = {data}()")
        elif not isinstance(default, ast.Call):
            builder.wrap(module, default, f"{data}(default=", ")")
        elif context.analysis.name(Expr(module, default.func)) == "dataclasses.field":
            if keyword_of(default, "metadata"):  # which may mark it already
                continue
            builder.replace(module, default.func, data)
        else:
            continue
        yield field, context.finding(module, field, _STATIC, builder.build())


def _declares_data(context: Context, annotation: Expr) -> bool:
    if not _CONTAINER.match(annotation.text) or re.search(r"\b(Callable|[Tt]ype)\[", annotation.text):
        return False
    names = (node for node in ast.walk(annotation.node) if isinstance(node, ast.Name | ast.Attribute))
    return any(
        _is_data_class(context.analysis, context.analysis.value(annotation.at(node))) for node in names
    )


def _is_data_class(analysis: Analysis, value: Value) -> bool:
    if isinstance(value, Class):
        return any(base.startswith("flax.nnx.") for base in outside_bases(analysis, value))
    return isinstance(value, External) and bool(_DATA_CLASS.fullmatch(value.name))


def _unmarked(context: Context, cls: Class) -> Iterator[ast.expr]:
    """The values assigned to attributes of `self` that hold data, or will, or that data will replace."""
    analysis, module = context.analysis, cls.module
    for name, values in _assigned(cls.node).items():
        for value in () if _is_declared(cls.node, name) else values:
            if is_none(value):
                held = [Expr(module, other) for other in values if _follows(other, value, cls.node)]
            elif _is_plain(context, Expr(module, value)):
                is_empty = not _parts(analysis, Expr(module, value))  # as a base class leaves it for others
                family = [cls, *(subclasses(analysis, cls) if is_empty else ())]
                held = [Expr(module, value), *(item for each in family for item in _added(each, name))]
            else:
                continue
            if any(_holds_data(analysis, item) for item in held):
                yield value


def _is_declared(cls: ast.ClassDef, name: str) -> bool:
    fields = (node for node in cls.body if isinstance(node, ast.AnnAssign) and last_word(node.target) == name)
    return any(re.search(r"\b(Data|Static)\[|\b(data|static)\(", ast.unparse(field)) for field in fields)


def _assigned(cls: ast.ClassDef) -> dict[str, list[ast.expr]]:
    """By attribute. One that `setattr` names goes by the text of its name."""
    assigned: dict[str, list[ast.expr]] = {}
    for node in ast.walk(cls):
        pairs: list[tuple[ast.expr, ast.expr]] = []
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                pairs += zip(targets, values, strict=True)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                pairs.append((target, value))
            case ast.Call(ast.Name("setattr"), [ast.Name("self"), name, value]):
                assigned.setdefault(ast.unparse(name), []).append(value)
        for target, value in pairs:
            if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                assigned.setdefault(target.attr, []).append(value)
    return assigned


def _added(cls: Class, name: str) -> Iterator[Expr]:
    """What a class puts into the container in an attribute of `self`, at any depth."""
    for node in ast.walk(cls.node):
        match node:
            case ast.Assign([ast.Subscript(holder)], value) | ast.AugAssign(holder, _, value):
                items = [value]
            case ast.Call(ast.Attribute(holder, method), positional, keywords) if method in _ADDERS:
                items = [*positional, *map(value_of, keywords)]
            case _:
                continue
        while isinstance(holder, ast.Subscript):
            holder = holder.value
        if ast.unparse(holder) == f"self.{name}":
            yield from (Expr(cls.module, item) for item in items)


def _follows(later: ast.expr, first: ast.expr, cls: ast.ClassDef) -> bool:
    """Whether one value may replace another, which it does not if they are the two arms of a test."""
    arms = ((node.body, node.orelse) for node in ast.walk(cls) if isinstance(node, ast.If))
    inside = ([{n for statement in arm for n in ast.walk(statement)} for arm in pair] for pair in arms)
    return later.lineno > first.lineno and not any(first in one and later in other for one, other in inside)


def _is_plain(context: Context, value: Expr, depth: int = DEEPEST) -> bool:
    """Whether it is one of Python's containers. The analysis sees through Flax's, so it alone cannot tell."""
    analysis, made = context.analysis, context.analysis.definition(value)
    match made.node:
        case ast.List() | ast.Tuple() | ast.Dict() | ast.ListComp() | ast.DictComp():
            return True
        case ast.IfExp(_, one, other) | ast.BinOp(one, ast.Add(), other) if depth:
            if any(_is_plain(context, made.at(part), depth - 1) for part in (one, other)):
                return isinstance(made.node, ast.IfExp) or _is_container(analysis, value)
        case ast.Name() if depth and (written := _written_to(analysis, made)):
            return _is_plain(context, written[0], depth - 1)
        case ast.Call(function) if analysis.name(made.at(function)):
            return analysis.name(made.at(function)) in _MAKERS
    if not _is_container(analysis, value):
        return False
    if isinstance(made.node, ast.Call):
        functions = wrapped_functions(analysis, analysis.value(made.at(made.node.func)))
        texts = [function.module.text(function.node) for function in functions]
        return bool(texts) and not any(re.search(r"\b(List|Dict|data)\(", text) for text in texts)
    is_old = target_for("flax", context.settings).crosses((0, 12, 0))
    return isinstance(made.node, ast.BinOp) or is_old or not context.project.files_with(*_MARKS)


def _is_container(analysis: Analysis, value: Expr) -> bool:
    is_sum = isinstance(value.node, ast.BinOp) and isinstance(value.node.right, ast.List | ast.Tuple)
    return is_sum or decide_at(analysis, value, ("list | dict",)) >= Verdict.SOMETIMES


def _parts(analysis: Analysis, made: Expr) -> list[Expr]:
    """What a container is written from."""
    nodes: list[ast.expr] = []
    match made.node:
        case ast.List(items) | ast.Tuple(items) | ast.Dict(_, items):
            nodes += items
        case ast.ListComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item) | ast.Starred(item):
            nodes.append(item)
        case ast.IfExp(_, one, other) | ast.BinOp(one, ast.Add() | ast.Mult(), other):
            nodes += [one, other]
        case ast.Call(function, positional, keywords) if analysis.name(made.at(function)) in _MAKERS:
            nodes += [*positional, *map(value_of, keywords)]
        case ast.Name():
            return _written_to(analysis, made)
    return [*map(made.at, nodes)]


def _written_to(analysis: Analysis, variable: Expr) -> list[Expr]:
    """The right side of each `=` and `+=` that may reach a variable, in order."""
    found = (b.statement for b in analysis.bindings(variable) if b.module is variable.module and not b.path)
    values = [each.value for each in found if isinstance(each, ast.Assign | ast.AugAssign)]
    return [*map(variable.at, sorted(values, key=variable.module.start))]


def _holds_data(analysis: Analysis, lazy: Lazy, depth: int = 2 * DEEPEST) -> bool:
    if not depth:
        return False
    if isinstance(lazy, Expr):
        made = analysis.definition(lazy)
        parts = filter(None, [*_parts(analysis, made)] or (typical_item(analysis, made),))
        if _takes_rngs(analysis, made) or any(_holds_data(analysis, part, depth - 1) for part in parts):
            return True
    if any(satisfies(analysis, lazy, kind, "") for kind in ("array", "numpy-array")):
        return True
    for value in values_of(analysis, lazy):
        maker = value.cls if isinstance(value, Instance) else value.func if isinstance(value, Call) else None
        if maker and _is_data_class(analysis, maker):
            return True
        if any(_holds_data(analysis, item, depth - 1) for item in contents(value)):
            return True
    return False


def _takes_rngs(analysis: Analysis, made: Expr) -> bool:
    """So it makes a module, though its class may be out of sight."""
    if not (isinstance(made.node, ast.Call) and (rngs := keyword_of(made.node, "rngs"))):
        return False
    is_deferred = analysis.name(made.at(made.node.func)) in ("functools.partial", *_MAKERS)
    return not (is_deferred or is_none(rngs.value))
