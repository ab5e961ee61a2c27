"""What a file imports and which dotted names it spells, read from its bytes without parsing.

Everything here may say too much (a name in a comment counts) but never too little.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_IMPORT = re.compile(rb"import(?<!\wimport)\b[ \t]*(\((?:[^)#]|#[^\r\n]*)*+\)|(?:[^\r\n;#\\]++|\\\r?\n?)*)")
_GAP = rb"(?:[ \t]|\\\r?\n?)"
_FROM = re.compile(rb"from(?=[\s.\\])%b*([\w.\x80-\xff]+)%b*" % (_GAP, _GAP))
_ALIAS = re.compile(r"\s*([\w.]+|\*)(?:\s+as\s+(\w+))?\s*")
_NOISE = re.compile(rb"#[^\r\n]*|[()\\]")
# Attributes, then `, "name"` for getattr and patch.object, then the end of the statement if that follows.
_TAIL = re.compile(
    rb"(?:(?:[\s\\)]|#[^\r\n]*)*+\.[\s\\]*+\w+)*+(?:,\s*['\"]\w+(?=['\"]))?(?:[ \t)]*+(?:[\r\n#;]|$))?"
)
_WORD = re.compile(r"\w+")
_ASSIGNED = re.compile(rb"(\w+)(?:[ \t]*:[^=\r\n]*)?[ \t]*=[ \t(]*$")


class Import(NamedTuple):
    module: str  # with a dot for each relative level
    name: str  # empty for `import module`
    bound: str

    @property
    def target(self) -> str:
        """The longest dotted name that the statement loads."""
        return self.module + "." * (bool(self.name) and not self.module.endswith(".")) + self.name

    @property
    def value(self) -> str:
        """What `bound` then stands for."""
        return self.bound if not self.name and self.module.startswith(f"{self.bound}.") else self.target


def imports_in(code: bytes) -> list[Import]:
    found: list[Import] = []
    for match in _IMPORT.finditer(code):
        start = match.start()
        keyword = code.rfind(b"from ", max(0, start - 200), start)
        origin = _FROM.fullmatch(code, keyword, start) if keyword >= 0 else None
        found += _aliases(origin[1] if origin else b"", match[1])
    return found


@lru_cache(maxsize=20_000)
def _aliases(origin: bytes, names: bytes) -> tuple[Import, ...]:
    module = origin.decode(errors="replace")
    parts = (_ALIAS.fullmatch(part) for part in _NOISE.sub(b" ", names).decode(errors="replace").split(","))
    return tuple(
        Import(module, alias[1], alias[2] or alias[1])
        if module
        else Import(alias[1], "", alias[2] or alias[1].partition(".")[0])
        for alias in parts
        if alias
    )


@lru_cache(maxsize=5_000)
def _word_pattern(word: bytes) -> re.Pattern[bytes]:
    return re.compile(
        rb"%b\b(?<!\w%b)" % (word, word)
    )  # the literal is first, so that the search skips ahead


@lru_cache(maxsize=20_000)
def _dotted(tail: bytes) -> tuple[str, bool]:
    words = _WORD.findall(re.sub(rb"#[^\r\n]*", b"", tail).decode(errors="replace"))
    return "".join(f".{word}" for word in words), not tail[-1:].isalnum() and not tail.endswith(b"_")


def chains_from(code: bytes, root: str) -> Iterator[tuple[str, list[str]]]:
    """Each distinct `.a.b` that follows a name, with the variables that this chain is assigned to."""
    word = root.encode()
    if word not in code:
        return
    matches = (_TAIL.match(code, found.end()) for found in _word_pattern(word).finditer(code))
    for tail in dict.fromkeys(match[0] for match in matches if match):
        dotted, ends_statement = _dotted(tail)
        yield dotted, list(_assigned_to(code, root.encode() + tail)) if ends_statement else []


def _assigned_to(code: bytes, chain: bytes) -> Iterator[str]:
    start = code.find(chain)
    while start >= 0:
        before = code[max(0, start - 80) : start]
        if before.rstrip(b" \t(").endswith(b"=") and (target := _ASSIGNED.search(before)):
            yield target[1].decode()
        start = code.find(chain, start + 1)


def words_in(code: bytes) -> set[str]:
    return set(_WORD.findall(code.decode(errors="replace")))
