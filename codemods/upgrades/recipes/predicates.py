"""The words of a recipe's `when`, each as a test of one value. None means that the value does not tell."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any

from jaxfix.codemods.analysis.arrays import array
from jaxfix.codemods.analysis.calls import targets
from jaxfix.codemods.analysis.classes import class_bindings, lineage, outside_bases
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.facts import Seen
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.receivers import subclasses
from jaxfix.codemods.analysis.scopes import Binding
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
    Lazy,
    Operation,
    Unknown,
    Value,
)

DEEPEST = 4
_UNKNOWN = object()
_RELATIVE = r"(?![/~\\]|\w+:)"
_MAKE_ABSOLUTE = ("abspath", "realpath", "resolve", "absolute", "getcwd", "cwd", "home", "mkdtemp")
_MAKE_PATHS = ("os.path.join", ".Path", "builtins.str", ".erase_and_create_empty")
_ON_CONSTANTS = ("==", "in", "matches", "constant", "str")
_TYPES = {
    "array": ("jax.Array",),
    "numpy-array": ("numpy.ndarray",),
    "list": ("list", "tuple"),
    "tuple": ("tuple",),
    "dict": ("dict",),
    "str": ("str",),
    "number": ("int", "float", "bool", "complex"),
}
_KINDS: dict[str, tuple[str, ...]] = {"array": ("jax",), "numpy-array": ("numpy",), "number": ("number",)}
_KINDS |= {word: _TYPES[word] for word in ("list", "tuple")}
_ITERATORS = tuple(f"builtins.{name}" for name in ("zip", "map", "filter", "iter", "enumerate", "reversed"))
_DTYPE_KINDS = {"integer": "u?int.*", "floating": "b?float.*", "complex": "complex.*"}
_REGISTER_NOTHING = ("abc.", "builtins.object", "dataclasses.", "typing.Generic", "typing.Protocol")
_EVIDENT = Const | Items | Entries | Function | Class | Instance | External


def any_of(answers: Iterable[bool | None]) -> bool | None:
    found = set(answers)
    return True if True in found else None if None in found else False


def satisfies(analysis: Analysis, lazy: Lazy, word: str, operand: str, depth: int = DEEPEST) -> bool | None:
    value = analysis.value(lazy)
    if word == "is":
        return fnmatchcase(value.name, operand) if isinstance(value, External) else _not_if_evident(value)
    if word == "instance":
        return _is_instance(analysis, value, operand)
    if word == "result":
        return _is_result(analysis, value, operand)
    if word == "from":
        return _is_from(analysis, value, operand)
    if word == "through":
        return _is_through(analysis, value, operand)
    if word == "of":
        first = value.argument(0) if isinstance(value, Call) else None
        return satisfies(analysis, first, *operand.partition(" ")[::2]) if first else None
    if word == "captures":
        return _captures(analysis, value, operand) if isinstance(value, Function) else None
    if word == "iterator":
        return _is_iterator(analysis, lazy)
    if word == "length":
        return len(value.items) == int(operand) if isinstance(value, Items) and not value.open else None
    if word == "ragged":
        return _is_ragged(analysis, lazy)
    if word == "defines":
        return bool(class_bindings(analysis, value.cls, operand)) if isinstance(value, Instance) else None
    if word == "pytree":
        return _may_be_a_node(analysis, value.cls) if isinstance(value, Instance) else None
    if word == "holds":
        return _holds_item(analysis, lazy, operand, depth) if depth else None
    if word == "relative-path":
        start = _leading_text(analysis, value)
        return None if not start else bool(re.match(_RELATIVE, start))
    if isinstance(value, Call) and value.name in (f"builtins.{kind}" for kind in _TYPES.get(word, ())):
        return True
    if word == "dict":
        return isinstance(value, Entries) or _not_if_evident(value)
    if word in _ON_CONSTANTS:
        constant = analysis.constant(lazy, _UNKNOWN)
        if word == "str" and _is_text(lazy, value):
            return True
        return _not_if_evident(value) if constant is _UNKNOWN else _test_constant(constant, word, operand)
    return _test_array(analysis, lazy, word, operand)


def _is_from(analysis: Analysis, value: Value, pattern: str, depth: int = DEEPEST) -> bool | None:
    """A tree keeps its containers through `jit`, `tree.map` and their kin."""
    whole = _container(analysis, value)
    answer = _is_result(analysis, whole, pattern)
    goes_on = depth and not answer and isinstance(whole, Call | Attribute)
    like = analysis.stand_in(whole) if goes_on else whole
    return answer if like == whole else _is_from(analysis, like, pattern, depth - 1) or None


def _container(analysis: Analysis, value: Value) -> Value:
    """The outermost value that another was taken from."""
    match value:
        case Item(base) | Call(Attribute(base, "pop" | "get")):
            return _container(analysis, base)
        case Call(External("flax.core.pop"), (whole, *_)):
            return _container(analysis, analysis.value(whole))
    return value


def _leading_text(analysis: Analysis, value: Value) -> str:
    """How a path starts."""
    match value:
        case Const(str(text)) | Unknown(Expr(node=ast.JoinedStr([ast.Constant(str(text)), *_]))):
            return text
        case Unknown(Expr(node=ast.JoinedStr([ast.FormattedValue(first), *_])) as text):
            return _leading_text(analysis, analysis.value(text.at(first)))
        case Call(Attribute(Const(str(text)), "format")) | Operation(ast.Mod, (Const(str(text)), _)):
            return re.split("[{%]", text)[0]
        case Call(External(name) | Attribute(_, name)) if name.rpartition(".")[2] in _MAKE_ABSOLUTE:
            return "/"
        case Call(External(name), (_, *_) as parts) if name.endswith(_MAKE_PATHS):
            starts = [_leading_text(analysis, analysis.value(part)) for part in parts]
            return next((start for start in starts if start.startswith("/")), starts[0])
        case Operation(ast.Add | ast.Div, (left, _)):
            return _leading_text(analysis, left)
    return ""


def _is_text(lazy: Lazy, value: Value) -> bool:
    made = value.expr if isinstance(value, Unknown) else lazy
    is_formatted = isinstance(made, Expr) and isinstance(made.node, ast.JoinedStr)
    return is_formatted or (isinstance(value, Call) and value.name.startswith(("builtins.str", "os.path.")))


def _not_if_evident(value: Value) -> bool | None:
    return False if isinstance(value, _EVIDENT) else None


def _test_constant(value: Any, word: str, operand: str) -> bool:
    if word in ("==", "in"):
        wanted = ast.literal_eval(operand)
        return any(value == one for one in (wanted if word == "in" else [wanted]))
    return word == "constant" or (isinstance(value, str) and bool(re.search(operand, value)))


def _test_array(analysis: Analysis, lazy: Lazy, word: str, operand: str) -> bool | None:
    expr = lazy if isinstance(lazy, Expr) else lazy.site if isinstance(lazy, Call) else None
    if expr is None:
        value = analysis.value(lazy)
        kind = value.kind if isinstance(value, Items) else type(getattr(value, "value", None)).__name__
        return kind in _TYPES.get(word, ()) if isinstance(value, _EVIDENT) else None
    facts = array(analysis, expr)
    if facts.is_observed:  # the run has its turn later, and a lower grade
        return None
    if word in _KINDS:
        return facts.kind in _KINDS[word] if facts.kind else _not_if_evident(analysis.value(expr))
    if word == "dtype":
        return _has_dtype(facts.dtype, operand) if facts.dtype else None
    if facts.shape is None:
        return None
    return _has_shape(tuple(size.value for size in facts.shape), word, operand)


def _has_dtype(dtype: str, wanted: str) -> bool:
    return bool(re.fullmatch(_DTYPE_KINDS.get(wanted, re.escape(wanted)), dtype))


def _has_shape(shape: tuple[int | None, ...], word: str, operand: str) -> bool | None:
    wanted = ast.literal_eval(operand)
    if word == "shape" and ... in wanted and len(shape) >= len(wanted) - 1:
        at = wanted.index(...)
        shape, wanted = (
            shape[:at] + shape[len(shape) - len(wanted) + at + 1 :],
            wanted[:at] + wanted[at + 1 :],
        )
    if word == "ndim" or len(shape) != len(wanted):
        return bool(len(shape) == wanted)
    return None if None in shape else bool(shape == wanted)


def _is_instance(analysis: Analysis, value: Value, pattern: str) -> bool | None:
    match value:
        case Instance(cls):
            return any(fnmatchcase(base, pattern) for base in outside_bases(analysis, cls))
        case Call(External(name)):
            return fnmatchcase(name, pattern) or (False if name.rpartition(".")[2][:1].isupper() else None)
        case Unknown(parameter=Binding(node=ast.arg(annotation=ast.expr() as annotation)) as parameter):
            declared = analysis.value(Expr(parameter.module, annotation))
            made = Instance(declared) if isinstance(declared, Class) else Call(declared)
            return _is_instance(analysis, made, pattern) or None
    return _not_if_evident(value)


def _is_result(analysis: Analysis, value: Value, pattern: str) -> bool | None:
    if not isinstance(value, Call):
        return _not_if_evident(value)
    answers: list[bool | None] = []
    for call in (value, *(target.call for target in targets(analysis, value))):
        name = f".{call.func.name}" if isinstance(call.func, Attribute) else call.name
        answers.append(fnmatchcase(name, "*" * pattern.startswith(".") + pattern) if name else None)
    return True in answers or any_of(answers[1:])


def _captures(analysis: Analysis, function: Function, condition: str) -> bool:
    """Whether it computes with an outer variable. Reading only its shape, say, does not count."""
    module = function.module
    names = (n for n in ast.walk(function.node) if isinstance(n, ast.Name))
    operands = (Expr(module, n) for n in names if isinstance(module.parent(n), ast.BinOp))
    outer = (
        expr
        for expr in operands
        if not any(function.node in module.ancestors(b.node) for b in analysis.bindings(expr))
    )
    return any(satisfies(analysis, expr, *condition.partition(" ")[::2]) for expr in outer)


def _is_iterator(analysis: Analysis, lazy: Lazy) -> bool | None:
    match analysis.definition(lazy) if isinstance(lazy, Expr) else None:
        case Expr(node=ast.GeneratorExp() | ast.Call(ast.Attribute(_, "keys" | "values" | "items"), [])):
            return True
        case Expr(node=ast.Call(function)) as made if analysis.name(made.at(function)) in _ITERATORS:
            return True
    return _not_if_evident(analysis.value(lazy))


def _is_ragged(analysis: Analysis, lazy: Lazy) -> bool | None:
    """Any other use of a variable may pad its rows in place."""
    if isinstance(lazy, Expr) and any(len(uses_of(binding)) > 1 for binding in analysis.bindings(lazy)):
        return None
    value = analysis.value(lazy)
    rows = map(analysis.value, value.items if isinstance(value, Items) else ())
    return len({len(row.items) for row in rows if isinstance(row, Items) and not row.open}) > 1 or None


def _may_be_a_node(analysis: Analysis, cls: Class) -> bool:
    """A decorator or a library's base may register a class, and a `self` may be of a subclass."""

    def may_register(each: Class) -> bool:
        helpers = [analysis.name(Expr(each.module, getattr(d, "func", d))) for d in each.node.decorator_list]
        helpers += outside_bases(analysis, each)
        is_registered = bool(re.search(rb"register_(pytree|dataclass)", each.module.code))
        return is_registered or not all(name.startswith(_REGISTER_NOTHING) for name in helpers)

    return any(map(may_register, lineage(analysis, cls))) or any(map(may_register, subclasses(analysis, cls)))


def _is_through(analysis: Analysis, value: Value, pattern: str) -> bool | None:
    while isinstance(value, Item):
        value = value.base
    if not isinstance(value, Call):
        return _not_if_evident(value)
    layers = [layer.name for target in targets(analysis, value) for layer in target.through]
    called = analysis.call(value.site).func if value.site else None  # a model may have seen through it
    names = [*layers, *(made.name for made in (value.func, called) if isinstance(made, Call))]
    return any(fnmatchcase(name, pattern) for name in names) or (False if value.name else None)


def _holds_item(analysis: Analysis, lazy: Lazy, condition: str, depth: int) -> bool | None:
    value = analysis.value(lazy)
    if isinstance(lazy, Expr) and (typical := typical_item(analysis, analysis.definition(lazy))):
        items = [typical]
    elif isinstance(value, Items | Entries):
        items = [
            *(value.items if isinstance(value, Items) else value.entries.values()),
            *[Unknown()] * value.open,
        ]
    else:
        return _not_if_evident(value)
    word, _, operand = condition.partition(" ")
    tests = ((word, operand), ("holds", condition))
    return any_of(satisfies(analysis, item, *test, depth - 1) for item in items for test in tests)


def typical_item(analysis: Analysis, made: Expr) -> Lazy | None:
    """Of a container that makes all its items in one way."""
    match made.node:
        case ast.ListComp(item) | ast.GeneratorExp(item) | ast.DictComp(_, item):
            return made.at(item)
        case ast.Call(ast.Name("list" | "tuple"), [inner]):
            return typical_item(analysis, made.at(inner))
        case ast.Call(ast.Name("map"), [function, *_]):
            return analysis.result(Call(analysis.value(made.at(function)), site=made, open=True))
    return None


def seen_satisfies(seen: Seen, word: str, operand: str) -> bool | None:
    if word == "relative-path":
        return bool(re.match(_RELATIVE, seen.value)) if isinstance(seen.value, str) else None
    if word in _TYPES:
        return seen.type in _TYPES[word]
    if word in _ON_CONSTANTS:
        is_kept = seen.value is not None or seen.type == "NoneType"
        return _test_constant(seen.value, word, operand) if is_kept else None
    if word == "dtype":
        return _has_dtype(seen.dtype, operand) if seen.dtype else None
    if word in ("ndim", "shape"):
        return None if seen.shape is None else _has_shape(seen.shape, word, operand)
    if word == "holds":
        inner, _, rest = operand.partition(" ")
        return (
            any(
                seen_satisfies(item, inner, rest) or seen_satisfies(item, word, operand)
                for _, item in seen.items
            )
            or None
        )
    if word == "instance":  # a run sees where a class is defined, and a recipe names where it is exported
        package, name = operand.partition(".")[0], operand.rpartition(".")[2]
        return fnmatchcase(seen.type, f"{package}.*{name}") or None
    return None
