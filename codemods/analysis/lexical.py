"""What a file imports and which dotted names it spells, read from its bytes without parsing.

Everything here may say too much (a name in a comment counts) but never too little.
"""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

_IMPORT = re.compile(rb"import(?<!\wimport)\b[ \t]*(\((?:[^)#]|#[^\r\n]*)*+\)|(?:[^\r\n;#\\]++|\\\r?\n?)*)")
_GAP = rb"(?:[ \t]|\\\r?\n?)"
_FROM = re.compile(rb"from(?=[\s.\\])%b*([\w.\x80-\xff]+)%b*" % (_GAP, _GAP))
_ALIAS = re.compile(r"\s*([\w.]+|\*)(?:\s+as\s+(\w+))?\s*")
_NOISE = re.compile(rb"#[^\r\n]*|[()\\]")
# Attributes, then `, "name"` for getattr and patch.object.
_TAIL = re.compile(rb"(?:\.\w++|(?:[\s\\)]|#[^\r\n]*+)*+\.[\s\\]*+\w++)*+(?:,\s*+['\"]\w++(?=['\"]))?")
_PLAIN_VALUE = re.compile(rb"=[ \t]*+([A-Za-z_][\w.]*+)[ \t]*+(?![^\r\n#;])")
_ATTRIBUTE_STORE = re.compile(rb"\.(?<!self\.)([\w\x80-\xff]++)[ \t]*+=[^=]")
_FREQUENT = (b"jax", b"jnp", b"lax", b"pltpu")
_IDENTIFIER_BYTES = frozenset(b"_0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
_WORDS_ONLY = bytes(byte if byte in _IDENTIFIER_BYTES or byte > 127 else ord(" ") for byte in range(256))
_SHORT_WORD = 3  # letters; it is mostly found inside other words, so a pattern pays for compiling it
_WORD = re.compile(r"\w+")
_ASSIGNED = re.compile(rb"[\r\n;:][ \t]*(?:\w+\.)?(\w+)(?:[ \t]*:[^=\r\n]*)?[ \t]*\Z")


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


def word_offsets(code: bytes, word: str) -> Iterator[int]:
    needle = word.encode()
    if 0 < len(needle) <= _SHORT_WORD and word.isascii():
        yield from map(re.Match.start, _word_pattern(needle).finditer(code))
        return
    start = code.find(needle) if needle else -1
    while start >= 0:
        end = start + len(needle)
        joins_before = start > 0 and code[start - 1] in _IDENTIFIER_BYTES
        if not joins_before and not (end < len(code) and code[end] in _IDENTIFIER_BYTES):
            yield start
        start = code.find(needle, end)


@lru_cache(maxsize=2000)
def _word_pattern(word: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"%b(?!\w)(?<!\w%b)" % (re.escape(word), re.escape(word)))


def has_word(code: bytes, word: str) -> bool:
    return next(word_offsets(code, word), None) is not None


def has_match(code: bytes, pattern: str) -> bool:
    return re.search(pattern.encode(errors="surrogateescape"), code) is not None


def _tails(code: bytes, root: str) -> list[bytes]:
    """A pattern of its own takes a millisecond to compile, which pays only where the letters are common."""
    word = root.encode()
    if len(word) < 3 or word in _FREQUENT:
        return _chain_pattern(word).findall(code) if word in code else []
    matches = (_TAIL.match(code, start + len(word)) for start in word_offsets(code, root))
    return [match[0] for match in matches if match]


@lru_cache(maxsize=500)
def _chain_pattern(word: bytes) -> re.Pattern[bytes]:
    # The literal comes first, so that the search can skip ahead.
    return re.compile(rb"%b\b(?<!\w%b)(%b)" % (word, word, _TAIL.pattern))


@lru_cache(maxsize=20_000)
def _dotted(tail: bytes) -> str:
    words = _WORD.findall(re.sub(rb"#[^\r\n]*", b"", tail).decode(errors="replace"))
    return "".join(f".{word}" for word in words)


def chains_from(code: bytes, root: str) -> Iterable[str]:
    """Each distinct `.a.b` that follows a name, and the empty text if the name stands alone."""
    return map(_dotted, dict.fromkeys(_tails(code, root)))


def assigned_chains(code: bytes) -> set[bytes]:
    """The dotted names that are the whole value of an assignment."""
    return set(_PLAIN_VALUE.findall(code))


@lru_cache(maxsize=64)
def assigned_attributes(code: bytes) -> frozenset[str]:
    """The `name` of each `owner.name = ...`, unless the owner is `self`."""
    return frozenset(map(bytes.decode, _ATTRIBUTE_STORE.findall(code)))


def variables_holding(code: bytes, chain: bytes) -> Iterator[str]:
    for sign in (b"= ", b"="):
        start = code.find(sign + chain)
        while start >= 0:
            line = code[max(code.rfind(b"\n", 0, start) + 1, start - 200) : start]
            value = _PLAIN_VALUE.match(code, start)
            if value and value[1] == chain and (target := _ASSIGNED.search(b"\n" + line)):
                yield target[1].decode()
            start = code.find(sign + chain, start + 1)


@lru_cache(maxsize=1)
def words_in(code: bytes) -> frozenset[str]:
    return frozenset(code.translate(_WORDS_ONLY).decode(errors="replace").split())


def word_hashes(words: Iterable[str]) -> bytes:
    """Two bytes for each. If those of a word are not among them, it is none of these."""
    return memoryview(array("q", map(hash, words))).cast("B").cast("H")[::4].tobytes()
