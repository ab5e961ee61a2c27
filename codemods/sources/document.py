"""A file as the engine sees it: UTF-8 code that converts back to the bytes on disk."""

from __future__ import annotations

import json
import os
import stat
import tokenize
import unicodedata
from functools import partial
from typing import NamedTuple

from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.patterns import USE_OF_JAX

DEFAULT_SIZE_LIMIT = 10_000_000

_PLAIN_TEXT = (".txt", ".in", ".toml", ".lock", ".cfg", ".yml", ".yaml", f"{os.sep}pipfile")


class Document(NamedTuple):
    """Every offset in the engine counts bytes of `code`, as `ast` does."""

    path: str
    raw: bytes
    code: bytes
    encoding: str
    prose: str | None = None  # if `code` holds its examples: a page's text, or "" for a module

    @property
    def is_notebook(self) -> bool:
        return is_notebook(self.path)

    @property
    def has_magics(self) -> bool:
        """A page may be a notebook written as text, and an example that does not parse stands as a magic."""
        return self.is_notebook or is_page(self.path) or self.prose is not None

    def with_code(self, code: bytes) -> Document:
        """The same file holding other code, stored the way it was stored."""
        if self.is_notebook:
            from jaxfix.codemods.sources import notebook

            return self._replace(raw=notebook.store(self.raw, code), code=code)
        if self._encode(self.code) != self.raw:
            raise SourceError(
                f"cannot be written: encoding {self.encoding} would alter unedited text; save it as UTF-8"
            )
        return self._replace(raw=self._encode(code), code=code)

    def _encode(self, code: bytes) -> bytes:
        if self.prose is not None:
            from jaxfix.codemods.sources import examples

            code = examples.store(code, self.prose).encode()
        try:
            return code.decode().encode(self.encoding)
        except UnicodeError as error:
            raise SourceError(f"cannot be written in encoding {self.encoding}: {error}") from None


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_plain_text(path: str) -> bool:
    """A list of requirements, which is never parsed as Python."""
    return path.lower().endswith(_PLAIN_TEXT)


def is_page(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".rst"))


def plain_line(line: str) -> str:
    """For comparing a line with a copy that an editor or a web page has passed on."""
    return " ".join(unicodedata.normalize("NFC", line).split())


def read_bytes(path: str, size_limit: int = DEFAULT_SIZE_LIMIT) -> bytes:
    try:
        info = os.stat(path)
        if not stat.S_ISREG(info.st_mode):
            raise SourceError("cannot be read: not a regular file")
        if info.st_size > size_limit:
            raise SourceError(
                f"too large: {info.st_size:,} bytes, over the limit of {size_limit:,} (see --max-file-size)"
            )
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise SourceError(f"cannot be read: {error.strerror}") from None


def read_head(path: str) -> bytes:
    """Enough for a licence, a docstring and what follows them."""
    if not os.path.isfile(path):
        return b""
    with open(path, "rb", buffering=0) as file:
        return file.read(8192)


def may_use_jax(path: str) -> bool:
    """For a file that cannot be decoded or parsed, whatever its size."""
    try:
        with open(path, "rb") as file:
            lines = iter(partial(file.readline, DEFAULT_SIZE_LIMIT), b"")
            return any(USE_OF_JAX.search(line.replace(b"\0", b"")) for line in lines)
    except OSError:
        return True


def marked_encoding(start: bytes) -> str:
    """UTF-8, unless a byte order mark says otherwise, as it does in what PowerShell's `>` writes."""
    return json.detect_encoding(start[:3])  # given more bytes, it would guess from NULs too


def decode(path: str, raw: bytes) -> Document:
    if is_plain_text(path) or is_page(path):
        encoding = marked_encoding(raw)
        return Document(path, raw, raw.decode(encoding, "replace").encode(), encoding)
    if b"\0" in raw:
        raise SourceError("cannot be decoded: it holds NUL bytes; if it is UTF-16, save it as UTF-8")
    if is_notebook(path):
        from jaxfix.codemods.sources import notebook

        return Document(path, raw, notebook.code_of(raw), "utf-8")
    # tokenize wants its lines in UTF-8, where Python takes any bytes in a comment above the declaration.
    lines = (line.decode(errors="replace").encode() for line in raw.splitlines(keepends=True))
    try:
        encoding, _ = tokenize.detect_encoding(lambda: next(lines, b""))
        code = raw if encoding == "utf-8" and raw.isascii() else raw.decode(encoding).encode()
    except (SyntaxError, LookupError) as error:
        raise SourceError(f"cannot be decoded: {error}; save it as UTF-8") from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SourceError(
            f"cannot be decoded as {encoding} at line {line}; declare its encoding or save it as UTF-8"
        ) from None
    return Document(path, raw, code, encoding)
