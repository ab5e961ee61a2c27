"""Code that a test runs in order to see it fail."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of

_EXPECTS_AN_ERROR = re.compile(r"raises|assert_?[rR]aises\w*")


def is_meant_to_fail(module: Module, node: ast.AST, depth: int = 4) -> bool:
    """Whether a node is under `pytest.raises` or the like, or in a function that its module uses only so."""
    if not depth or b"aises" not in module.code:
        return False
    ancestors = list(module.ancestors(node))
    for parent in ancestors:
        calls = [item.context_expr for item in parent.items] if isinstance(parent, ast.With) else [parent]
        if any(isinstance(c, ast.Call) and _EXPECTS_AN_ERROR.fullmatch(last_word(c.func)) for c in calls):
            return True
    for holder in filter(None, map(_name_made_by, ancestors)):
        binding = binding_of(module, holder)
        reads = uses_of(binding) if binding else []
        if reads and all(is_meant_to_fail(module, read, depth - 1) for read in reads):
            return True
    return False


def _name_made_by(node: ast.AST) -> ast.AST | None:
    """A `def`, or a variable for a function, as in `run = jax.jit(body)`."""
    match node:
        case ast.FunctionDef():
            return node
        case ast.Assign([ast.Name() as target], ast.Lambda()):
            return target
        case ast.Assign([ast.Name() as target], ast.Call(function)):
            return target if last_word(function) in ("jit", "shard_map", "partial", "grad") else None
    return None
