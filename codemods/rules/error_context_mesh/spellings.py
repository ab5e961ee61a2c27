"""`jax.error_check` and its like: modules that write-ups of this error name, and that JAX never had."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.error_context_mesh import api

_PACKAGE, _, _WORD = api.REAL_MODULE.rpartition(".")
_FAMILIAR = (api.CHECK, api.RAISE, api.CONTEXT, "JaxValueError")
_MEMBERS = (*_FAMILIAR, "wrap_for_export", "unwrap_from_import", "*")
_INVENTED = {*api.INVENTED_MODULES, *(f"{home}.{word}" for home in api.WRONG_HOMES for word in _FAMILIAR)}


def invented_spellings(analysis: Analysis, module: Module) -> list[ast.AST]:
    """The imports and attributes that name such a module, or look for its functions in another."""
    nodes = (node for word in (_WORD, *_FAMILIAR) for node in module.occurrences(word))
    return [node for node in dict.fromkeys(nodes) if spelled(analysis, module, node) in _INVENTED]


def spelled(analysis: Analysis, module: Module, node: ast.AST) -> str:
    match node, module.parent(node):
        case ast.ImportFrom(str(source), level=0), _:
            return source
        case ast.alias(name), ast.ImportFrom(source, level=0):
            return f"{source}.{name}"
        case ast.alias(name), ast.Import():
            return name
        case ast.Attribute(base, word), _:
            owner = analysis.name(Expr(module, base))
            return owner and f"{owner}.{word}"
    return ""


def mend(builder: FixBuilder, module: Module, node: ast.AST) -> None:
    parent = module.parent(node)
    if isinstance(node, ast.Attribute) and node.attr != _WORD:
        return builder.rename(module, node, f"{api.REAL_MODULE}.{node.attr}")
    if isinstance(node, ast.alias) and node.name in _MEMBERS:
        return builder.move_import(module, node, api.REAL_MODULE, node.name)
    members = [alias.name for alias in node.names] if isinstance(node, ast.ImportFrom) else []
    members += [parent.attr] if isinstance(parent, ast.Attribute) else []
    if missing := [member for member in members if member not in _MEMBERS]:
        raise Declined(f"{api.REAL_MODULE} has no {missing[0]}", reason="no-such-member")
    if isinstance(node, ast.ImportFrom):
        start = module.start(node)
        source = re.match(rb"from[\s\\]+([\w.]+)", module.text(node).encode())
        if source:
            builder.replace_span(module, start + source.start(1), start + source.end(1), api.REAL_MODULE)
    elif isinstance(node, ast.Attribute):
        builder.rename(module, node, f"{api.REAL_MODULE}:")
    elif isinstance(node, ast.alias) and isinstance(parent, ast.ImportFrom):
        builder.move_import(module, node, _PACKAGE, _WORD)
    elif isinstance(node, ast.alias) and node.asname:
        builder.replace(module, node, f"{api.REAL_MODULE} as {node.asname}")
    elif isinstance(node, ast.alias):
        builder.drop_import(module, node)
