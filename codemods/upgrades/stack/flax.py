"""Changes to Flax in which one place needs something that only another place shows."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator

from jaxfix.codemods.analysis.classes import outside_bases
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import (
    Call,
    Class,
    Const,
    Expr,
    External,
    Function,
    Item,
    Value,
    possibilities,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.targets import spelled, target_for
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs.arguments import call_of, is_plain_reference, keyword_of
from jaxfix.codemods.upgrades.recipes.conditions import Verdict, decide_at, values_of
from jaxfix.codemods.upgrades.recipes.matching import Argument, value_of

_CELLS = [
    f"flax.linen.{home}{cell}"
    for home in ("", "recurrent.")
    for cell in ("GRUCell", "LSTMCell", "OptimizedLSTMCell")
]
_RNN = r"flax\.linen\.(recurrent\.)?RNN"
_LIFTS = tuple(f"flax.linen.{name}" for name in ("scan", "vmap", "remat", "jit"))
_GRADS = ("flax.nnx.grad", "flax.nnx.value_and_grad")
_DATA = "instance flax.nnx.[A-Z]* | array | named \\brngs="
_HOLDS_DATA = "holds instance flax.nnx.[A-Z]* | holds array"
_DATA_CLASS = re.compile(
    r"flax\.nnx\.(?!Data|List|Dict|Static|Initializer)[A-Z]\w*|jax\.(Array|numpy\.ndarray)"
)
_CONTAINER = re.compile(r"(?i)([\w.]*Optional\[)?[\w.]*(?<!nnx\.)(list|tuple|dict|Sequence|Mapping)\[")
_STATIC = "From Flax 0.12.0, a plain attribute of a module cannot hold modules or arrays. The fix uses {}."
_DISPLAYS = ast.List | ast.Tuple | ast.Dict | ast.ListComp | ast.DictComp | ast.BinOp
_CONCATENATED = re.compile(rb"self\.\w+ \+ \[|\] \+ self\.|self\.\w*(layer|block)s \+ ")

Search = Callable[[Context, Module], Iterator[tuple[ast.AST, Finding]]]


def check(context: Context, module: Module) -> Iterator[Finding]:
    if context.project.find_file("flax", module.path):
        return
    searches: dict[Search, tuple[int, int, int]] = {
        _cells: (0, 7, 0),
        _updates: (0, 11, 0),
        _containers: (0, 12, 0),
    }
    for search, since in searches.items():
        if target_for("flax", context.settings).release >= since:
            found = search(context, module)
            yield from (finding for node, finding in found if not context.is_guarded(module, node, "flax"))


def _cells(context: Context, module: Module) -> Iterator[tuple[ast.AST, Finding]]:
    """A cell took its size from the carry. The recipes mend one that is called on the spot."""
    for use in uses_of_names(context.analysis, module, _CELLS):
        for call in _constructions(context, use):
            if call.args or keyword_of(call, "features") or not all(k.arg for k in call.keywords):
                continue
            if call.func is use.node and call_of(use.at(call)):
                continue
            problem, builder = "From Flax 0.7.0, a cell must be given its size.", context.builder()
            sizes = _take_size_from_rnn(context, builder, use.at(call)) or _carry_sizes(use.at(call))
            if len(sizes) == 1 and _reads_the_same(sizes[0], use.at(call)):
                builder.edit_arguments(module, call, append=[f"features={sizes[0].text}"])
                yield (
                    call,
                    context.finding(module, call, f"{problem} The fix takes the carry's.", builder.build()),
                )
            else:
                advice = "Pass the last dimension of its carry as features=."
                yield call, context.finding(module, call, f"{problem} {advice}", reason="value-unknown")


def _constructions(context: Context, cell: Expr) -> list[ast.Call]:
    """The calls of a class, or of `nn.scan` of it."""
    parent, made = cell.module.parent(cell.node), [cell]
    if isinstance(parent, ast.Call) and context.analysis.name(cell.at(parent.func)) in _LIFTS:
        made = onward_uses(context.analysis, cell.at(parent)) or [cell.at(parent)]
    return [call for use in made if use.module is cell.module and (call := call_of(use))]


def _take_size_from_rnn(context: Context, builder: FixBuilder, cell: Expr) -> list[Expr]:
    """The `cell_size` of the one `nn.RNN` that the cell is given to, which loses that argument."""
    place, *others = onward_uses(context.analysis, cell) or [cell]
    rnn = None if others or place.module is not cell.module else cell.module.enclosing(place.node, ast.Call)
    if not rnn or len(rnn.args) > 2 or not re.fullmatch(_RNN, context.analysis.name(cell.at(rnn.func))):
        return []
    given: list[Argument] = [*rnn.args[1:], *filter(None, [keyword_of(rnn, "cell_size")])]
    builder.edit_arguments(cell.module, rnn, remove=given)
    return [cell.at(value_of(node)) for node in given]


def _carry_sizes(cell: Expr) -> list[Expr]:
    """The distinct sizes of the carries that the same class, or else function or module, makes."""
    module, sizes = cell.module, dict[str, Expr]()
    owner = module.enclosing(cell.node, ast.ClassDef) or module.enclosing(cell.node, ast.FunctionDef)
    for node in module.occurrences("initialize_carry"):
        call = call_of(cell.at(node)) if isinstance(node, ast.Attribute) else None
        if call and (owner or module.tree) in module.ancestors(call):
            named = keyword_of(call, "size")
            for size in [named.value] if named else call.args[2:3]:
                sizes.setdefault(ast.unparse(size), cell.at(size))
    return list(sizes.values())


def _reads_the_same(value: Expr, place: Expr) -> bool:
    """Whether a simple value can be written at another place. Every method's `self` is one object."""
    if is_plain_reference(value.node) and value.text.startswith("self."):
        return value.module.enclosing(value.node, ast.ClassDef) is place.module.enclosing(
            place.node, ast.ClassDef
        )
    has_calls = any(isinstance(node, ast.Call) for node in ast.walk(value.node))
    return not has_calls and means_the_same(value, place.node, place.module)


def _updates(context: Context, module: Module) -> Iterator[tuple[ast.AST, Finding]]:
    """An optimizer that was given `wrt` is still valid, but no longer holds the model that it updates."""
    for node in module.occurrences("update"):
        call = call_of(Expr(module, node)) if isinstance(node, ast.Attribute) else None
        given: list[Argument] = (
            [*call.args, *(keyword for keyword in call.keywords if keyword.arg == "grads")] if call else []
        )
        if not (call and isinstance(node, ast.Attribute) and len(given) == 1) or keyword_of(call, "model"):
            continue
        site, grads = Expr(module, call), value_of(given[0])
        values = () if isinstance(grads, ast.Starred) else values_of(context.analysis, site.at(node.value))
        made = [
            v
            for v in values
            if isinstance(v, Call) and v.name == "flax.nnx.Optimizer" and v.argument(2, "wrt")
        ]
        if not made:
            continue
        problem = "From Flax 0.11.0, an optimizer's update takes the model before the gradients."
        models = [*_differentiated(context, site.at(grads)), *(one.argument(0, "model") for one in made)]
        usable = (m for m in models if isinstance(m, Expr) and _reads_the_same(m, site))
        if model := next((m for m in usable if m.text != f"{site.at(node.value).text}.model"), None):
            builder = context.builder()
            first = min(map(module.start, [*call.args, *call.keywords]))
            builder.insert(module, first, f"{model.text}, ")
            yield (
                call,
                context.finding(module, call, f"{problem} The fix passes {model.text}.", builder.build()),
            )
        else:
            advice = "Pass it, or make the optimizer with nnx.ModelAndOptimizer, which holds it."
            yield call, context.finding(module, call, f"{problem} {advice}", reason="value-unknown")


def _differentiated(context: Context, grads: Expr) -> Iterator[Expr]:
    """The `model` of `nnx.grad(loss)(model)`, if that is all that the gradients can be."""
    (value, *others) = possibilities(context.analysis.value(grads))
    match value.base if isinstance(value, Item) else value:
        case Call(Call() as made, arguments) if not others and made.name in _GRADS:
            chosen = context.analysis.value(made.argument(None, "argnums") or Const(0))
            if isinstance(chosen, Call) and chosen.name == "flax.nnx.DiffState":
                chosen = context.analysis.value(chosen.argument(0, "argnum") or chosen)
            if isinstance(index := context.analysis.constant(chosen), int):
                yield from (model for model in arguments[index : index + 1] if isinstance(model, Expr))


def _containers(context: Context, module: Module) -> Iterator[tuple[ast.AST, Finding]]:
    """An attribute is static unless its first value is data, and a static one may hold no arrays."""
    for cls in module.statements_with("class", ast.ClassDef):
        bases = outside_bases(context.analysis, Class(module, cls))
        if any(base.startswith("flax.nnx.") for base in bases) and not cls.keywords:
            yield from _fields(context, module, cls)
            for value, added in _attributes(cls):
                if wrapper := _wrapper(context, Expr(module, value), added):
                    builder = context.builder()
                    name = builder.spell(module, value, spelled(wrapper, context.settings))
                    is_bare = isinstance(value, ast.Tuple) and operand_text(module, value) != module.text(
                        value
                    )
                    builder.wrap(module, value, f"{name}({'(' * is_bare}", f"{')' * is_bare})")
                    yield value, context.finding(module, value, _STATIC.format(wrapper), builder.build())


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
        yield field, context.finding(module, field, _STATIC.format("flax.nnx.data"), builder.build())


def _declares_data(context: Context, annotation: Expr) -> bool:
    def is_data(value: Value) -> bool:
        if isinstance(value, Class):
            return any(base.startswith("flax.nnx.") for base in outside_bases(context.analysis, value))
        return isinstance(value, External) and bool(_DATA_CLASS.fullmatch(value.name))

    if not _CONTAINER.match(annotation.text) or re.search(r"\b(Callable|[Tt]ype)\[", annotation.text):
        return False
    names = (node for node in ast.walk(annotation.node) if isinstance(node, ast.Name | ast.Attribute))
    return any(is_data(context.analysis.value(annotation.at(node))) for node in names)


def _attributes(cls: ast.ClassDef) -> Iterator[tuple[ast.expr, list[ast.expr]]]:
    """Each value assigned to an attribute of `self`, with what the class later puts in it or in its place."""
    assigned: dict[str, list[ast.expr]] = {}
    added: dict[str, list[ast.expr]] = {}
    for node in ast.walk(cls):
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(values)) if len(targets) == len(values):
                for target, value in zip(targets, values, strict=True):
                    if isinstance(target, ast.Attribute) and ast.unparse(target.value) == "self":
                        assigned.setdefault(target.attr, []).append(value)
            case ast.Assign([ast.Attribute(ast.Name("self"), name)], value) | ast.AnnAssign(
                ast.Attribute(ast.Name("self"), name), _, ast.expr() as value
            ):
                assigned.setdefault(name, []).append(value)
            case (
                ast.Assign([ast.Subscript(ast.Attribute(ast.Name("self"), name))], value)
                | ast.AugAssign(ast.Attribute(ast.Name("self"), name), _, value)
                | ast.Call(
                    ast.Attribute(ast.Attribute(ast.Name("self"), name), "append" | "extend" | "insert"),
                    [*_, value],
                )
            ):
                added.setdefault(name, []).append(value)
    for name, values in assigned.items():
        for value in values:
            is_placeholder = isinstance(value, ast.Constant) and value.value is None
            later = [other for other in values if _follows(other, value, cls)]
            yield value, later if is_placeholder else added.get(name, [])


def _follows(later: ast.expr, first: ast.expr, cls: ast.ClassDef) -> bool:
    """Whether one value may replace another, which it does not if they are the two arms of a test."""
    arms = ((node.body, node.orelse) for node in ast.walk(cls) if isinstance(node, ast.If))
    inside = ([{n for statement in arm for n in ast.walk(statement)} for arm in pair] for pair in arms)
    return later.lineno > first.lineno and not any(first in one and later in other for one, other in inside)


def _wrapper(context: Context, value: Expr, added: list[ast.expr]) -> str:
    def holds(expr: Expr, condition: str) -> bool:
        return decide_at(context.analysis, expr, (condition,)) >= Verdict.SOMETIMES

    is_filled = any(holds(value.at(item), f"{_DATA} | {_HOLDS_DATA}") for item in added)
    if isinstance(value.node, ast.Constant):
        return "flax.nnx.data" * (is_filled and value.node.value is None)
    made = context.analysis.definition(value)
    if not holds(value, "list | dict") or _is_marked(context, made):
        return ""
    if not (is_filled or holds(value, f"{_HOLDS_DATA} | named \\brngs=")):
        return ""
    match None if holds(value, "holds list | holds dict") else made.node:
        case ast.List() | ast.ListComp() if not _CONCATENATED.search(value.module.code):
            return "flax.nnx.List"
        case ast.Dict(keys) if keys and all(map(_is_free_attribute, keys)):
            return "flax.nnx.Dict"
    return "flax.nnx.data"  # keeps the container's own type


def _is_marked(context: Context, made: Expr) -> bool:
    """The analysis sees through Flax's containers, so a call counts as plain only if it cannot make one."""
    if not isinstance(made.node, ast.Call):
        is_old = target_for("flax", context.settings).crosses((0, 12, 0))  # and so has none of them
        return not (is_old or isinstance(made.node, _DISPLAYS))
    name, function = (
        context.analysis.name(made.at(made.node.func)),
        context.analysis.value(made.at(made.node.func)),
    )
    if isinstance(function, Function):
        return bool(re.search(r"\b(List|Dict|data)\(", function.module.text(function.node)))
    return not name.startswith("builtins.")


def _is_free_attribute(key: ast.expr | None) -> bool:
    """An nnx.Dict keeps its entries as attributes, where they would hide its methods."""
    return (
        isinstance(key, ast.Constant)
        and isinstance(key.value, str)
        and key.value not in {*dir(dict), "train", "eval"}
    )
