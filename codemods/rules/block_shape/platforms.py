"""Code that its author has kept off TPUs, as under `if jax.default_backend() == "gpu"`."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Expr

_PLATFORMS = {"cpu", "cuda", "gpu", "rocm", "tpu"}
_ASKS_THE_PLATFORM = re.compile(r"(?:default_backend\(\)|\.platform)$")
_EXPECTS_AN_ERROR = re.compile(r"^[\w.]*(?:raises|assertRaises\w*)\(")


def is_off_tpu(origins: Origins, site: Expr) -> bool:
    """Whether a call, or one of the calls that lead to it, is for other platforms, or is meant to fail."""
    node: ast.AST = site.node
    for parent in site.module.ancestors(node):
        if isinstance(parent, ast.If | ast.IfExp) and node is not parent.test:
            in_body = node is parent.body or (isinstance(parent.body, list) and node in parent.body)
            if _on_a_tpu(origins, Source(site.at(parent.test))) is (not in_body):
                return True
        if isinstance(parent, ast.With) and any(
            _EXPECTS_AN_ERROR.search(site.module.text(i.context_expr)) for i in parent.items
        ):
            return True
        block = site.module.block_of(node) if isinstance(node, ast.stmt) else []
        for earlier in block[: block.index(node)] if isinstance(node, ast.stmt) and block else ():
            match earlier:
                case ast.If(test, [*_, ast.Return() | ast.Raise()]) if _on_a_tpu(
                    origins, Source(site.at(test))
                ):
                    return True
        node = parent
    caller = site.frame.site if site.frame else None
    return caller is not None and is_off_tpu(origins, caller)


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
    return None
