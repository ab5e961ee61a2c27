"""`pl.load`, `pl.store` and `pl.swap` become indexing, or a backend's function where a mask must be kept."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.syntax import argument_spans, operand_text
from jaxfix.codemods.upgrades.constructs import ACCESSES, ATOMICS, PALLAS, TPU, TRITON, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement, require, since
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in
from jaxfix.codemods.upgrades.constructs.indices import has_python_integer, subscript_text

_LAST_TO_INTERPRET_INTEGERS = (0, 10, 0)  # later, `load(ref.at[0])` raises under interpret=True
_TAKES_SLICES = (0, 4, 24)  # earlier, `ref[pl.ds(...)]` raises
_REF = "x_ref_or_view"
_LOAD = f"{_REF}, idx, mask=None, other=None, cache_modifier=None, eviction_policy=None, volatile=False"
_STORE = f"{_REF}, idx, val, mask=None, eviction_policy=None"
_ADAPTER = '''\
def _pallas_{word}(x_ref_or_view, idx{parameters}, **options):
    """A {word} at an index, with the mask and other options that Triton's functions take."""
    from jax.experimental.pallas import triton

    view = x_ref_or_view.at[... if idx is None else idx]
    {body}
'''
_ADAPTERS = {
    "load": ("", "return triton.load(view, **options)"),
    "store": (", val", "triton.store(view, val, **options)"),
    "swap": (
        ", val, *, mask=None",
        "old = triton.load(view, mask=mask)\n    triton.store(view, val, mask=mask, **options)\n"
        "    return old if mask is None else jax.numpy.where(mask, old, val)",
    ),
}
_ADVICE = "Index the reference; with a mask, call the backend's load or store on ref.at[idx]."
_ADVICE_WITHOUT_TRITON = "On a TPU, call pltpu.load or store on ref.at[idx]. On a GPU, stay on JAX 0.12.1."


def check(context: Context, module: Module) -> Iterator[Finding]:
    retirement = Retirement(ACCESSES + ATOMICS, _rewrite, _ADVICE, _moved_atomic)
    if not catalogue.exists(TRITON, context.settings.target):
        retirement = Retirement(retirement.names, _rewrite, _ADVICE_WITHOUT_TRITON)
    return check_retirement(context, module, retirement)


def _moved_atomic(name: str) -> str:
    return name.replace(PALLAS, TRITON) if name in ATOMICS else ""


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    module, name = use.module, context.analysis.name(use)
    if moved := _moved_atomic(name):
        builder.rename(module, use.node, require(context, moved))
        return Remedy(f"The fix uses {moved}, which takes the same arguments.", since(moved))
    call, is_load = arguments.call_of(use), name.endswith("load")
    if call is None or not all(keyword.arg for keyword in call.keywords):
        return _adapt(context, builder, use, name.rpartition(".")[2])
    bound = arguments.written(call, _LOAD if is_load else _STORE)
    options = {key for key in bound.keys() - {_REF, "idx", "val"} if not arguments.is_none(bound[key])}
    is_statement = isinstance(module.parent(call), ast.Expr)
    if name.endswith("swap") and not is_statement:
        return _adapt(context, builder, use, "swap") if options else _swap(builder, use.at(call), bound)
    index = bound["idx"]
    is_whole = arguments.is_none(index) or (isinstance(index, ast.Tuple) and not index.elts)
    ref = operand_text(module, bound[_REF])
    key = "..." if is_whole else subscript_text(context.analysis, use.at(index))
    if options - {"other"} or not (is_load or is_statement):
        return _through_backend(context, builder, use.at(call), bound, "" if is_whole else key)
    assigned = "" if is_load else f" = {arguments.standalone_text(module, bound['val'])}"
    is_bracketed = module.start(module.statement(call)) != module.start(call) and not is_load
    if is_bracketed:
        builder.replace(module, module.statement(call), f"{ref}[{key}]{assigned}")
    else:
        builder.replace_keeping_comments(module, call, f"{ref}[{key}]{assigned}")
    return Remedy("It has no mask, so the fix indexes the reference.", None if is_whole else _TAKES_SLICES)


def _adapt(context: Context, builder: FixBuilder, use: Expr, word: str) -> Remedy:
    """Triton's functions take every old option, and work on any backend."""
    require(context, TRITON)
    parameters, body = _ADAPTERS[word]
    source = _ADAPTER.format(word=word, parameters=parameters, body=body)
    name = add_drop_in(builder, use.module, use.node, source)
    builder.replace(use.module, use.node, name)
    return Remedy(f"The fix adds {name}, which takes the same arguments.", since(f"{TRITON}.load"))


def _through_backend(
    context: Context, builder: FixBuilder, call: Expr, bound: dict[str, ast.expr], key: str
) -> Remedy:
    """Both backends' functions bind the primitive that the old ones did; only Triton's take every option."""
    module, node = call.module, call.node
    assert isinstance(node, ast.Call)
    backends = {TPU, TRITON} & skim_of(context.project, module.path).prefixes
    backends |= {TRITON} if module.mentions("num_warps") else set()
    has_triton = catalogue.exists(TRITON, context.settings.target)
    is_tpu = (backends == {TPU} or not (backends or has_triton)) and bound.keys() <= {
        _REF,
        "idx",
        "val",
        "mask",
    }
    function = require(context, f"{TPU if is_tpu else TRITON}.{'store' if 'val' in bound else 'load'}")
    index, is_interpretable = (
        call.at(bound["idx"]),
        backends != {TPU} or not is_tpu or module.mentions("interpret"),
    )
    is_affected = is_interpretable and context.settings.target > _LAST_TO_INTERPRET_INTEGERS
    if is_affected and has_python_integer(context.analysis, index):
        key = subscript_text(context.analysis, index, builder.spell(module, node, "jax.numpy.int32"))
    view = f"{operand_text(module, bound[_REF])}.at[{key or '...'}]"
    spans = [argument_spans(module, node)[argument] for argument in node.args[:2]]
    if len(spans) == 2 and b"#" not in module.code[spans[0][0] : spans[1][1]]:
        builder.rename(module, node.func, function)
        builder.replace_span(module, spans[0][0], spans[1][1], view)
    else:
        value = [module.text(bound["val"])] if "val" in bound else []
        options = [module.text(k) for k in node.keywords if k.arg not in (_REF, "idx", "val")]
        text = f"{builder.spell(module, node.func, function)}({', '.join([view, *value, *options])})"
        builder.replace_keeping_comments(module, node, text)
    return Remedy(f"The fix calls {function} on ref.at[...], which keeps any mask.", since(function))


def _swap(builder: FixBuilder, call: Expr, bound: dict[str, ast.expr]) -> Remedy:
    assert isinstance(call.node, ast.Call)
    operands = ", ".join(call.module.text(bound[name]) for name in (_REF, "idx", "val"))
    function = builder.spell(call.module, call.node.func, "jax:ref.swap")
    builder.replace_keeping_comments(call.module, call.node, f"{function}({operands})")
    return Remedy("The fix calls jax.ref.swap, which also returns the old value.", since("jax.ref.swap"))
