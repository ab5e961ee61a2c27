"""Compiler options given to `pallas_call` as dicts or loose keywords become a `CompilerParams`."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.values import Entries, Expr, Function, possibilities
from jaxfix.codemods.catalogue.parameters import signature
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import PALLAS, PALLAS_CALL, TPU, TRITON, arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, live_uses, require, since
from jaxfix.codemods.upgrades.constructs.arguments import Stage

_DICTS_FAIL, _KEYWORDS_FAIL = (0, 6, 1), (0, 4, 26)
_TRITON_OPTIONS = ("num_warps", "num_stages")
_CLASSES = {  # by the dict's outer key, the newest spelling first
    "mosaic": (f"{TPU}.CompilerParams", f"{TPU}.TPUCompilerParams"),
    "triton": (f"{TRITON}.CompilerParams", f"{TRITON}.TritonCompilerParams"),
    "mosaic_gpu": (f"{PALLAS}.mosaic_gpu.CompilerParams", f"{PALLAS}.mosaic_gpu.GPUCompilerParams"),
}
_DICT_PROBLEM = "pallas_call has rejected a dict of options for compiler_params since JAX 0.6.1."
_KEYWORD_PROBLEM = "pallas_call has rejected compiler options as keywords of its own since JAX 0.4.26."
_ADVICE = "Pass compiler_params= an instance of the backend's CompilerParams."

Options = dict[str, ast.expr]


def check(context: Context, module: Module) -> Iterator[Finding]:
    target = context.settings.target
    for use in live_uses(context, module, (PALLAS_CALL,)):
        for stage in arguments.stages(context.analysis, use):
            loose = [k for k in stage.call.keywords if k.arg in (*_TRITON_OPTIONS, "mosaic_params")]
            if loose and target >= _KEYWORDS_FAIL:
                rewrite = partial(_gather, context, stage, loose)
                yield answer(context, stage.module, loose[0], _KEYWORD_PROBLEM, rewrite, _ADVICE)
            keyword = stage.keyword("compiler_params")
            if keyword and target >= _DICTS_FAIL:
                yield from _check_value(context, stage, keyword)


def _check_value(context: Context, stage: Stage, keyword: ast.keyword) -> Iterator[Finding]:
    given = Expr(stage.module, keyword.value)
    if not any(isinstance(option, Entries) for option in possibilities(context.analysis.value(given))):
        return
    for table in _written_dicts(context, given):
        if not context.is_guarded(table.module, table.node):
            rewrite = partial(_convert, context, stage, table)
            related = [(stage.module, keyword, "passed here")] if table != given else []
            yield answer(context, table.module, table.node, _DICT_PROBLEM, rewrite, _ADVICE, related)


def _written_dicts(context: Context, given: Expr) -> Iterator[Expr]:
    """The places where the dicts that may reach the call are made."""
    pending = [given]
    for expr in pending:
        written = context.analysis.definition(expr)
        if isinstance(written.node, ast.IfExp):
            sources = [written.at(written.node.body), written.at(written.node.orelse)]
        elif isinstance(written.node, ast.Call) and isinstance(
            maker := context.analysis.call(written).func, Function
        ):
            sources = [Expr(maker.module, node) for node in returns_of(maker.node) or ()]
        else:
            bindings = context.analysis.bindings(written)
            sources = [
                Expr(b.module, b.value) for b in bindings if b.kind == "assign" and b.value and not b.path
            ]
        pending += [source for source in sources if source not in pending]
        values = () if sources else possibilities(context.analysis.value(written))
        if any(isinstance(value, Entries) and not _holds_instances(context, value) for value in values):
            yield written


def _holds_instances(context: Context, table: Entries) -> bool:
    """Until JAX 0.9 a dict could map each backend to its `CompilerParams`, or be empty."""
    is_plain = any(isinstance(context.analysis.value(item), Entries) for item in table.entries.values())
    is_old = is_plain or not {"mosaic", *_TRITON_OPTIONS}.isdisjoint(table.entries)
    return not is_old and context.settings.target < (0, 9, 0)


def _entries(node: ast.expr) -> Options | None:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(keyword.arg for keyword in keywords):
            return {keyword.arg or "": keyword.value for keyword in keywords}
        case ast.Dict(keys, values):
            names = [str(key.value) if isinstance(key, ast.Constant) else "" for key in keys]
            return dict(zip(names, values, strict=True)) if all(map(str.isidentifier, names)) else None
    return None


def _convert(context: Context, stage: Stage, table: Expr, builder: FixBuilder) -> Remedy:
    module, entries = table.module, _entries(table.node)
    users = onward_uses(context.analysis, table) or []
    is_lost = not users and isinstance(module.parent(table.node), ast.Return)
    if (
        entries is None
        or is_lost
        or any(getattr(u.module.parent(u.node), "arg", "") != "compiler_params" for u in users)
    ):
        raise Declined("the dict is computed, or is also used in another way", "not-written-out")
    if not entries:
        builder.replace(module, table.node, "None")
        return Remedy("The dict is empty, so the fix passes None.")
    if entries.keys() <= set(_TRITON_OPTIONS):
        backend, options = "triton", table.node
    elif len(entries) == 1:
        [(backend, options)] = entries.items()
    else:
        raise Declined(
            "it has options for several backends, and a call now takes those of one", "several-backends"
        )
    is_inline = module.enclosing(table.node, ast.Call) is stage.call
    is_direct = is_inline and isinstance(module.parent(table.node), ast.keyword)
    text, name = _construct(context, builder, table.at(options), backend.removesuffix("_params"), is_direct)
    builder.replace_keeping_comments(module, table.node, text)
    return Remedy(f"The fix passes {name}.", since(name))


def _gather(context: Context, stage: Stage, loose: list[ast.keyword], builder: FixBuilder) -> Remedy:
    module, is_mosaic = stage.module, stage.keyword("mosaic_params") is not None
    if stage.keyword("compiler_params") or (is_mosaic and len(loose) > 1):
        raise Declined("the call has other compiler options as well", "several-backends")
    if is_mosaic:
        text, name = _construct(context, builder, Expr(module, loose[0].value), "mosaic", is_direct=True)
    else:
        name = _class_for(context, "triton")
        text = f"{builder.spell(module, stage.call, name)}({', '.join(map(module.text, loose))})"
    builder.replace_keeping_comments(module, loose[0], f"compiler_params={text}")
    builder.edit_arguments(module, stage.call, remove=loose[1:])
    return Remedy(f"The fix passes them in {name}.", since(name))


def _construct(
    context: Context, builder: FixBuilder, options: Expr, backend: str, is_direct: bool
) -> tuple[str, str]:
    """The text that makes a backend's parameters, and the class's name."""
    module, name, entries = options.module, _class_for(context, backend), _entries(options.node)
    cost = entries.pop("cost_estimate", None) if entries and is_direct else None  # now pallas_call's own
    known, value = signature(name, context.settings.target), context.analysis.value(options)
    keys = entries if entries is not None else value.entries if isinstance(value, Entries) else {}
    if known and (unknown := sorted(str(key) for key in keys if key not in known.names)):
        raise Declined(f"{name} has no option {unknown[0]}", "unknown-option")
    if entries is None and "CompilerParams" in getattr(value, "name", ""):
        return options.text, name
    texts = (
        [f"**{options.text}"] if entries is None else [f"{k}={module.text(v)}" for k, v in entries.items()]
    )
    text = f"{builder.spell(module, options.node, name)}({', '.join(texts)})"
    return (f"{text}, cost_estimate={module.text(cost)}" if cost else text), name


def _class_for(context: Context, backend: str) -> str:
    if backend not in _CLASSES:
        raise Declined(f"{backend!r} is not the name of a backend", "unknown-option")
    releases = context.settings.minimum, context.settings.target
    shared = (name for name in _CLASSES[backend] if all(catalogue.exists(name, one) for one in releases))
    return next(shared, "") or require(context, _CLASSES[backend][0])
