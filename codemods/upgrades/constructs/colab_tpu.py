"""`jax.tools.colab_tpu.setup_tpu()` connected to TPUs that no longer exist."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, is_stale, live_uses, origin_of

_RAISES = (0, 4, 7)
_MODULE = "jax.tools.colab_tpu"
_PROBLEM = "setup_tpu() has raised RuntimeError since JAX 0.4.7, and its module was removed in 0.9.2."
_ADVICE = "Delete the call and the import; JAX finds TPUs by itself."


def check(context: Context, module: Module) -> Iterator[Finding]:
    if context.settings.target < _RAISES:
        return
    uses = live_uses(context, module, [f"{_MODULE}.setup_tpu"])
    for use in uses:
        related = origin_of(use) if context.analysis.facts.is_log else []
        yield answer(context, module, use.node, _PROBLEM, partial(_remove_call, use), _ADVICE, related)
    is_read = any(isinstance(node, ast.Name | ast.Attribute) for node in module.occurrences("setup_tpu"))
    for alias in _imports(context, module) if not is_read and is_stale(context, _MODULE) else ():
        yield answer(context, module, alias, _PROBLEM, partial(_remove_import, module, alias), _ADVICE)


def _imports(context: Context, module: Module) -> Iterator[ast.alias]:
    for node in [*module.occurrences("colab_tpu"), *module.occurrences("setup_tpu")]:
        binding = binding_of(module, node) if isinstance(node, ast.alias) else None
        if binding and isinstance(node, ast.alias) and not context.is_guarded(module, node):
            yield from [node] * any(name.startswith(_MODULE) for name in (node.name, binding.imported))


def _remove_call(use: Expr, builder: FixBuilder) -> Remedy:
    statement = use.module.parent(arguments.direct_call(use))
    if not isinstance(statement, ast.Expr):
        raise Declined("the call is part of a larger expression", "part-of-larger-statement")
    builder.remove_statement(use.module, statement)
    return Remedy("JAX finds TPUs by itself, so the fix deletes the call.", _RAISES)


def _remove_import(module: Module, alias: ast.alias, builder: FixBuilder) -> Remedy:
    builder.drop_import(module, alias)
    return Remedy("Nothing calls it, so the fix deletes the import.")
