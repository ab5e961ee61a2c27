"""Code that its author has kept off TPUs, as under `if jax.default_backend() == "gpu"`."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis import paths
from jaxfix.codemods.analysis.frames import stack_of
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr

_PLATFORMS = {"cpu", "cuda", "gpu", "rocm", "tpu"}
_ASKS_THE_PLATFORM = re.compile(r"(?:default_backend\(\)|\.platform|\b(?:platform|backend))$")


def is_off_tpu(origins: Origins, site: Expr, minds_interpreter: bool = True) -> bool:
    """Whether a call, or one of the calls that lead to it, is for other platforms, or is meant to fail."""
    return any(
        paths.is_meant_to_fail(each.module, each.node)
        or paths.is_mocked(origins.analysis, each.module, each.node, "jax.experimental.pallas.pallas_call")
        or (minds_interpreter and _is_interpreted(each))
        or any(_on_a_tpu(origins, Source(test)) is (not answer) for test, answer in paths.conditions(each))
        for each in stack_of(site)
    )


def _is_interpreted(site: Expr) -> bool:
    """Under `force_tpu_interpret_mode`, or in a module that sets that mode for good."""
    parents = list(site.module.ancestors(site.node))
    calls = [item.context_expr for each in parents if isinstance(each, ast.With) for item in each.items]
    calls += [decorator for each in parents for decorator in getattr(each, "decorator_list", ())]
    calls += [each.value for each in site.module.tree.body if isinstance(each, ast.Expr)]
    return any(
        last_word(call.func) in ("force_tpu_interpret_mode", "set_tpu_interpret_mode")
        and [ast.unparse(each) for each in call.args] != ["None"]
        for call in calls
        if isinstance(call, ast.Call)
    )


def _on_a_tpu(origins: Origins, test: Source) -> bool | None:
    origin = origins.origin(test)
    match None if origin.path else origin.node:
        case ast.UnaryOp(ast.Not(), operand):
            holds = _on_a_tpu(origins, origin.at(operand))
            return None if holds is None else not holds
        case ast.Compare(left, [ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn() as kind], [right]):
            named = origins.analysis.constant(origin.expr.at(right))
            names = set(named) if isinstance(named, tuple | frozenset) else {named}
            if names <= _PLATFORMS and _ASKS_THE_PLATFORM.search(origins.origin(origin.at(left)).expr.text):
                return ("tpu" in names) == isinstance(kind, ast.Eq | ast.In)
    return False if last_word(test.node) == "interpret" else None
