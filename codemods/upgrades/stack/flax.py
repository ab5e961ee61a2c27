"""Changes to Flax in which one place needs something that only another place shows."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator, Sequence

from jaxfix.codemods.analysis.lexical import has_match
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    External,
    Item,
    Unknown,
    Value,
    possibilities,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.constructs.arguments import call_of, is_plain_reference, keyword_of
from jaxfix.codemods.upgrades.recipes.conditions import values_of
from jaxfix.codemods.upgrades.recipes.matching import Argument, value_of
from jaxfix.codemods.upgrades.stack.nnx_data import containers

_CELLS = [
    f"flax.linen.{home}{cell}"
    for home in ("", "recurrent.")
    for cell in ("GRUCell", "LSTMCell", "OptimizedLSTMCell")
]
_RNN = r"flax\.linen\.(recurrent\.)?RNN"
_LIFTS = tuple(f"flax.linen.{name}" for name in ("scan", "vmap", "remat", "jit"))
_TREE_MAPS = ("jax.tree.map", "jax.tree_util.tree_map")
# An Optimizer without `wrt=` is about to become a ModelAndOptimizer.
_OTHER_OPTIMIZERS = r"ModelAndOptimizer|def update\(|\bOptimizer\b(?!\([^\n]*wrt=)(\(|\):|, *\w+=)"
_GRADS = ("flax.nnx.grad", "flax.nnx.value_and_grad")

Search = Callable[[Context, Module], Iterator[tuple[ast.AST, Finding]]]


def check(context: Context, module: Module) -> Iterator[Finding]:
    if context.project.find_file("flax", module.path):
        return
    searches: dict[Search, tuple[int, int, int]] = {
        _cells: (0, 7, 0),
        _updates: (0, 11, 0),
        containers: (0, 12, 0),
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
        if not (made or _is_new_optimizer(context, site.at(node.value), values, site.at(grads))):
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


def _is_new_optimizer(context: Context, receiver: Expr, values: Sequence[Value], grads: Expr) -> bool:
    """One out of sight that is given NNX's gradients, where the project has no other kind that takes them."""
    is_hidden = all(isinstance(value, Unknown | Attribute | Item) for value in values)
    if not (
        is_hidden and re.search(r"(?i)opt(im\w*)?$", receiver.text) and any(_differentiated(context, grads))
    ):
        return False
    others = context.project.files_where(has_match, _OTHER_OPTIMIZERS, among=["Optimizer", "def update"])
    return not others and bool(context.project.files_with("nnx.Optimizer"))


def _differentiated(context: Context, grads: Expr) -> Iterator[Expr]:
    """The `model` of `nnx.grad(loss)(model)`, if that is all that the gradients can be."""
    (value, *others) = possibilities(context.analysis.value(grads))
    match value.base if isinstance(value, Item) else value:
        case Call(External(name), (_, Expr() as tree, *_)) if not others and name in _TREE_MAPS:
            yield from _differentiated(context, tree)
        case Call(Call() as made, arguments) if not others and made.name in _GRADS:
            chosen = context.analysis.value(made.argument(None, "argnums") or Const(0))
            if isinstance(chosen, Call) and chosen.name == "flax.nnx.DiffState":
                chosen = context.analysis.value(chosen.argument(0, "argnum") or chosen)
            if isinstance(index := context.analysis.constant(chosen), int):
                yield from (model for model in arguments[index : index + 1] if isinstance(model, Expr))
