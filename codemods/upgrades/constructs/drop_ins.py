"""Small functions that a fix adds to a module, where no single call of JAX does what the old one did."""

from __future__ import annotations

import ast
import re
from itertools import takewhile

from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.module import Module, contains, first_line
from jaxfix.codemods.analysis.reaching import final_bindings
from jaxfix.codemods.analysis.scopes import bindings_of, top_scope
from jaxfix.codemods.editing.builder import FixBuilder, fresh_name
from jaxfix.codemods.sources.patterns import CELL_MARK

_Import = ast.Import | ast.ImportFrom
# JAX's own style is to rebind these: `zip = safe_zip`.
_BUILTIN = re.compile(r"(?<![\w.])(map|zip|list|tuple|range)(?=\()")


def add_drop_in(builder: FixBuilder, module: Module, use: ast.AST, source: str, name: str = "") -> str:
    """Define a function below the imports, once, and give its name. It may use `jax` and a few others."""
    wanted, purpose = source.partition("def ")[2].partition("(")[0], source.split('"""')[1]
    for known in () if name else (wanted, f"{wanted}_2"):
        existing = bindings_of(module, known, use)
        if len(existing) == 1 and purpose in module.text(existing[0].statement):
            return known
    name = name or fresh_name(module, wanted)
    body = module.tree.body
    index, top = next(each for each in enumerate(body) if contains(module, each[1], use))
    anchor = _anchor(module, body[:index] + list(takewhile(lambda s: isinstance(s, _Import), body[index:])))
    source = _BUILTIN.sub(
        lambda word: "builtins." * bool(bindings_of(module, word[0], top)) + word[0], source
    )
    source = _with_imports(builder, module, anchor or top, source.replace(wanted, name, 1))
    text = re.sub(r"(?m)^(?:    )+", lambda lead: module.indent_unit * (len(lead[0]) // 4), source)
    if module.quote == "'":
        text = re.sub(
            r'(?s)(""".*?"""|#[^\n]*)|"([^"\'\n]*)"', lambda found: found[1] or f"'{found[2]}'", text
        )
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
    # Cells import all the way down, and one place has to serve them all.
    of_jax = (b.statement for b in top_scope(module).imports if b.statement in imports and is_jax(b.imported))
    end = module.code.find(CELL_MARK, min(map(module.start, of_jax), default=len(module.code)))
    return next((s for s in reversed(imports) if end < 0 or module.start(s) < end), None)


def _with_imports(builder: FixBuilder, module: Module, top: ast.AST, source: str) -> str:
    """JAX is imported inside the function where the module puts that off, or calls something else `jax`."""
    imports = [b for b in top_scope(module).imports if module.parent(b.statement) is module.tree]
    earlier = [binding for binding in imports if module.start(binding.statement) <= module.start(top)]
    for package in (word for word in ("builtins", "contextlib", "functools", "jax") if f"{word}." in source):
        found = final_bindings(top_scope(module), package)
        near = [b.statement for b in earlier if is_jax(b.imported)] if package == "jax" else module.tree.body
        if near and not found:
            builder.add_import(module, near[-1 if package == "jax" else 0], package)
        elif {b.imported for b in found} != {package} or not any(
            b.name == b.imported == package for b in earlier
        ):
            source = source.replace('"""\n', f'"""\n    import {package}\n\n', 1)
    return source
