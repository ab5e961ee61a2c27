"""Small functions that a fix adds to a module, where no single call of JAX does what the old one did."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.module import Module, first_line
from jaxfix.codemods.analysis.scopes import bindings_of, final_bindings, top_scope
from jaxfix.codemods.editing.builder import FixBuilder, fresh_name
from jaxfix.codemods.editing.fix import Declined

_Import = ast.Import | ast.ImportFrom
# JAX's own style is to rebind these: `zip = safe_zip`.
_BUILTIN = re.compile(r"(?<![\w.])(map|zip|list|tuple|range)(?=\()")


def add_drop_in(builder: FixBuilder, module: Module, use: ast.AST, source: str) -> str:
    """Define a function below the imports, once, and give its name. It may use `jax` and `functools`."""
    wanted, purpose = source.removeprefix("def ").partition("(")[0], source.split('"""')[1]
    for name in (wanted, f"{wanted}_2"):
        existing = bindings_of(module, name, use)
        if len(existing) == 1 and purpose in module.text(existing[0].statement):
            return name
    name = fresh_name(module, wanted)
    source = source.replace(wanted, name, 1)
    top = next(node for node in [use, *module.ancestors(use)] if module.parent(node) is module.tree)
    anchor = _anchor(module, module.tree.body[: module.tree.body.index(top)])  # type: ignore[arg-type]
    source = _BUILTIN.sub(
        lambda word: "builtins." * bool(bindings_of(module, word[0], top)) + word[0], source
    )
    for package in ("builtins", "functools", "jax"):
        _import(builder, module, anchor or top, package if f"{package}." in source else "")
    text = re.sub(r"(?m)^(?:    )+", lambda lead: module.indent_unit * (len(lead[0]) // 4), source)
    if anchor:
        offset = module.lines_span(anchor)[1]
        blanks = re.compile(rb"(?:[ \t]*(?:\r\n?|\n))*").match(module.code, offset)
        missing = max(0, 2 - len(blanks[0].splitlines())) if blanks else 2
        builder.insert(module, offset, f"\n\n{text}" + "\n" * missing)
    else:
        builder.insert(module, module.line_starts[first_line(top) - 1], f"{text}\n\n")
    return name


def _anchor(module: Module, earlier: list[ast.stmt]) -> ast.stmt | None:
    """The last import above, so that the function neither splits the imports nor comes too late."""
    firsts = ((s, s.body[0] if isinstance(s, ast.Try) else s) for s in earlier)
    imports = [s for s, first in firsts if isinstance(first, _Import) and module.owns_its_lines(s)]
    return imports[-1] if imports else None


def _import(builder: FixBuilder, module: Module, near: ast.AST, package: str) -> None:
    found = final_bindings(top_scope(module), package) if package else []
    if any(binding.imported != package for binding in found):
        raise Declined(f"{package} means something else in this module")
    if package and not found:
        builder.add_import(module, near if package == "jax" else module.tree.body[0], package)
