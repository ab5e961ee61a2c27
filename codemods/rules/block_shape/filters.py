"""Which files are worth parsing."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.checking.settings import Settings

# Neither a spec that only names a memory space, nor an annotation.
_USE = re.compile(rb"BlockSpec\b(?!\(\s*memory_space=[\w.]+,?\s*\)|\s*[\]|:=])")
_COPY = re.compile(rb"\ndef (?:flash_attention|_make_splash_attention)\(|tiling[:=,]")
_BRACKET = re.compile(rb"[()#'\"]")


def may_call_the_library(code: bytes) -> bool:
    return bool(b"pallas.ops" in code or (b"pallas_call" in code and _COPY.search(code)))


def may_give_a_size(skim: Skim, settings: Settings) -> bool:
    return may_call_the_library(skim.code) or may_give_a_shape(skim, settings)


def may_give_a_shape(skim: Skim, settings: Settings) -> bool:
    code = skim.code
    if b"BlockSpec" not in code:  # it has come under another name
        return True
    # The GPU backend has a class of its own.
    foreign = tuple(f"{each.bound}.".encode() for each in skim.imports if each.value.endswith(".mosaic_gpu"))
    uses = (use for use in _USE.finditer(code) if not code.endswith(foreign, 0, use.start()))
    return not all(is_plainly_feasible(call_at(code, use.end())) for use in uses)


def call_at(code: bytes, start: int) -> ast.expr | None:
    """The call whose arguments open at an offset, if they can be cut out without reading strings."""
    depth = 0
    for bracket in _BRACKET.finditer(code, start) if code.startswith(b"(", start) else ():
        if bracket[0] not in b"()":
            break
        depth += 1 if bracket[0] == b"(" else -1
        if not depth:
            try:
                return ast.parse(b"_" + code[start : bracket.end()], mode="eval").body
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                break
    return None


def is_plainly_feasible(call: ast.expr | None) -> bool:
    if not isinstance(call, ast.Call) or any(isinstance(each, ast.Starred) for each in call.args):
        return False
    given = spec_arguments(call)
    match given.get("block_shape"), given.get("index_map"):
        case _ if "**" in given:
            return False
        case None | ast.Constant(None), _:
            return True
        case ast.Tuple([_, _, *_] as sizes), None:
            return not any(isinstance(size, ast.Starred) for size in sizes)
        case ast.Tuple([*_, rows, columns]), ast.Lambda(_, ast.Tuple([*_, row, column])):
            return _is_aligned(rows, row, 8) and _is_aligned(columns, column, 128)
    return False


def _is_aligned(size: ast.expr, index: ast.expr, unit: int) -> bool:
    """A dimension that does not move is taken to span its array."""
    number = size.value if isinstance(size, ast.Constant) else None
    return isinstance(index, ast.Constant) or (isinstance(number, int) and number % unit == 0)


def spec_arguments(call: ast.Call) -> dict[str, ast.expr]:
    given = dict(zip(("block_shape", "index_map"), call.args, strict=False))
    return given | {keyword.arg or "**": keyword.value for keyword in call.keywords}
