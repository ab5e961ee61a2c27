"""A file as the engine sees it: UTF-8 code that converts back to the bytes on disk."""

from __future__ import annotations

import codecs
import os
import re
import stat
import unicodedata
from typing import NamedTuple

from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.patterns import USE_OF_JAX

DEFAULT_SIZE_LIMIT = 10_000_000

_COOKIE = re.compile(rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_MARKED_ENCODINGS = {
    codecs.BOM_UTF8[:2]: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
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

    def with_code(self, code: bytes) -> Document:
        """The same file holding other code, stored the way it was stored."""
        if self.is_notebook:
            from jaxfix.codemods.sources import notebook

            return self._replace(raw=notebook.store(self.raw, code), code=code)
        if self._encode(self.code) != self.raw:
            raise SourceError(f"cannot be written: encoding {self.encoding} would alter unedited text")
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
            tail = b""
            while chunk := file.read(DEFAULT_SIZE_LIMIT):
                if USE_OF_JAX.search(tail + chunk.replace(b"\0", b"")):
                    return True
                tail = chunk[-40:]
    except OSError:
        return True
    return False


def decode(path: str, raw: bytes) -> Document:
    if is_plain_text(path) or is_page(path):
        return _plain_text(path, raw)
    if raw.startswith(_WIDE_MARKS):
        raise SourceError("cannot be decoded: it is saved as UTF-16 or UTF-32; save it as UTF-8")
    if is_notebook(path):
        from jaxfix.codemods.sources import notebook

        return Document(path, raw, notebook.code_of(raw), "utf-8")
    if b"\0" in raw:
        raise SourceError("cannot be parsed: it holds NUL bytes (a binary file, or UTF-16)")
    encoding = _declared_encoding(raw)
    if encoding == "utf-8" and raw.isascii():
        return Document(path, raw, raw, encoding)
    try:
        return Document(path, raw, raw.decode(encoding).encode(), encoding)
    except LookupError:
        raise SourceError(f"cannot be decoded: unknown encoding {encoding!r}") from None
    except UnicodeError as error:
        line = raw.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise SourceError(
            f"cannot be decoded as {encoding} at line {line}; declare its encoding or save it as UTF-8"
        ) from None


def _plain_text(path: str, raw: bytes) -> Document:
    """PowerShell's `pip freeze >` writes UTF-16. Latin-1 keeps any other bytes as they are."""
    try:
        encoding = _MARKED_ENCODINGS.get(raw[:2], "utf-8")
        return Document(path, raw, raw.decode(encoding).encode(), encoding)
    except UnicodeError:
        return Document(path, raw, raw.decode("latin-1").encode(), "latin-1")


def _declared_encoding(raw: bytes) -> str:
    if raw.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    cookie = _COOKIE.match(raw)
    if not cookie:
        return "utf-8"
    # Python accepts Emacs's suffixes, as in "utf-8-unix", and reads "utf-8-sig" as plain UTF-8.
    name = cookie[1].decode().lower().replace("_", "-")
    return next(
        (base for base in ("utf-8", "latin-1", "iso-8859-1") if f"{name}-".startswith(f"{base}-")), name
    )
