"""Methods and attributes that arrays and their types have lost. No import shows these, so values must."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Attribute, Call, Expr, Item, OneOf, Operation, Unknown, Value
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.syntax import arguments_of, operand_text
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer


class _Loss(NamedTuple):
    removed: Version
    new: str  # a function that takes the array first, or an expression with `{}` for it
    needs: Version | None = None
    is_method: bool = True
    is_telling: bool = False  # in a file that uses JAX, nothing else has an attribute of this name


_LOSSES = {
    "to_py": _Loss((0, 4, 9), "numpy.asarray"),
    "split": _Loss((0, 4, 14), "jax.numpy.split"),
    "unsafe_raw_array": _Loss((0, 4, 24), "jax.random.key_data", (0, 3, 18), is_telling=True),
    "device": _Loss((0, 4, 27), "next(iter({}.devices()))", (0, 4, 1)),
    "device_buffer": _Loss((0, 4, 27), "{}.addressable_data(0)", (0, 4, 1), False, True),
    "device_buffers": _Loss(
        (0, 4, 27), "[shard.data for shard in {}.addressable_shards]", (0, 4, 1), False, True
    ),
    "vma": _Loss((0, 10, 0), "{}.manual_axis_type.varying", (0, 10, 0), False),
}
_MAKES_ARRAY = re.compile(r"jax\.(numpy|lax|nn|random)\.|jax\.(device_put\w*|typeof|core\.get_aval)$")
_ARRAY_TYPE = re.compile(r"jax\.(Array|numpy\.(ndarray|DeviceArray))")
_DEEPEST = 5


def check(context: Context, module: Module) -> Iterator[Finding]:
    if not skim_of(context.project, module.path).names:
        return
    for word, loss in _LOSSES.items():
        for node in _uses(module, word, loss) if context.settings.target >= loss.removed else ():
            is_array = _is_array(context, context.analysis.value(Expr(module, node.value)), _DEEPEST)
            is_doubted = is_array is None and (word == "vma" or _is_the_projects(context, word))
            if is_array is not False and not is_doubted and not context.is_guarded(module, node):
                shown = f"{word}{'()' * loss.is_method}"
                problem = f".{shown} was removed in JAX {format_version(loss.removed)}, so using it fails."
                rewrite = partial(_rewrite, module, node, loss, bool(is_array) or loss.is_telling)
                yield answer(context, module, node, problem, rewrite, f"Use {loss.new.format('x')}.")


def _uses(module: Module, word: str, loss: _Loss) -> Iterator[ast.Attribute]:
    is_spelled = f".{word}{'(' * loss.is_method}".encode() in module.code
    nodes = module.occurrences(word) if is_spelled else []
    parents = (module.parent(node) for node in nodes if isinstance(node, ast.Constant))
    if any(isinstance(call, ast.Call) and last_word(call.func) in ("hasattr", "getattr") for call in parents):
        return  # the file asks whether it is there
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
            call = arguments.call_of(Expr(module, node))
            given = (len(call.args), [keyword.arg for keyword in call.keywords]) if call else None
            # Only `axis=` tells the split of an array from that of a string.
            yield from [node] * (
                not loss.is_method or given == ((1, ["axis"]) if word == "split" else (0, []))
            )


def _is_array(context: Context, value: Value, depth: int) -> bool | None:
    """None if the source does not tell."""
    match value if depth else Unknown():
        case Call() as call if call.name:
            return bool(_MAKES_ARRAY.match(call.name)) or (None if call.name.startswith("jax.") else False)
        case Unknown(parameter=Binding(node=ast.arg(annotation=ast.expr() as annotation)) as parameter):
            name = context.analysis.name(Expr(parameter.module, annotation))
            return bool(_ARRAY_TYPE.fullmatch(name)) or (
                None if name.startswith(("jax", "typing")) or not name else False
            )
        case Item(base) | Attribute(base, "T"):
            return _is_array(context, base, depth - 1) or None
        case Operation(_, operands):
            return any(_is_array(context, operand, depth - 1) for operand in operands) or None
        case OneOf(options):
            verdicts = {_is_array(context, option, depth - 1) for option in options}
            return verdicts.pop() if len(verdicts) == 1 else None
        case Unknown() | Call() | Attribute():
            return None
    return False


def _is_the_projects(context: Context, word: str) -> bool:
    """Whether a class of the project may have the attribute."""
    pattern = re.compile(rb"%b(?:(?<=def %b)\(|(?<=self\.%b) *[:=])" % ((word.encode(),) * 3))
    is_method = _LOSSES[word].is_method
    paths = context.project.files_with(f"def {word}(", *[f"self.{word}"] * (not is_method))
    found = (pattern.search(context.project.code(path)) for path in paths)
    return any(match and (match[0].endswith(b"(") or not is_method) for match in found)


def _rewrite(module: Module, node: ast.Attribute, loss: _Loss, is_sure: bool, builder: FixBuilder) -> Remedy:
    whole = arguments.direct_call(Expr(module, node)) if loss.is_method else node
    if "{}" in loss.new:
        text = loss.new.format(operand_text(module, node.value))
    else:
        given = [node.value, *arguments_of(whole)] if isinstance(whole, ast.Call) else []
        text = f"{builder.spell(module, node, loss.new)}({', '.join(map(module.text, given))})"
    arguments.replace_keeping_comments(builder, module, whole, text)
    said = f"The fix uses {loss.new.format('x')}."
    if node.attr == "device_buffers":
        doubt = "Check the shapes: the shards of a pmap result now keep a leading axis of length 1."
        return Remedy(f"{said} {doubt}", loss.needs, "may-not-be-array")
    if is_sure:
        return Remedy(said, loss.needs)
    return Remedy(f"{said} Check that the object is a JAX array.", loss.needs, "may-not-be-array")
