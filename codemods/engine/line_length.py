"""The line length that a project gives its formatter or linter."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from jaxfix.codemods.sources.document import read_bytes
from jaxfix.codemods.sources.errors import SourceError

_FILES = (
    "ruff.toml",
    ".ruff.toml",
    "pyproject.toml",
    "setup.cfg",
    ".flake8",
    "tox.ini",
    ".style.yapf",
    ".pylintrc",
    "pylintrc",
    ".editorconfig",
)
_TOOLS = ("ruff", "black", "pyink", "yapf", "style", "flake8", "pycodestyle", "pylint", "format", "*.py", "*")
_KEY = re.compile(r"(max[-_])?line[-_]length|column_limit")
_DEFAULTS = {"ruff": 88, "black": 88, "pyink": 88}


def widths_in(folder: str, names: list[str]) -> tuple[int | None, int | None]:
    """The line length, and ruff's `indent-width`."""
    sections: dict[str, dict[str, object]] = {}
    present = {name.lower(): name for name in names}
    for name in (name for name in _FILES if name in present):
        with suppress(SourceError, ValueError, RecursionError, AttributeError):
            text = read_bytes(os.path.join(folder, present[name])).decode("utf-8-sig")
            sections = _sections(name, text) | sections
    indent = sections.get("ruff", {}).get("indent-width")
    return _line_length(sections), indent if isinstance(indent, int) else None


def _line_length(sections: dict[str, dict[str, object]]) -> int | None:
    """A formatter's limit comes before a linter's, and either before a formatter's default."""
    for tool in _TOOLS:
        for key, value in sections.get(tool, {}).items():
            if _KEY.fullmatch(key) and str(value).isdecimal():
                return int(str(value))
    return next((length for tool, length in _DEFAULTS.items() if tool in sections), None)


def _sections(name: str, text: str) -> dict[str, dict[str, object]]:
    if name.endswith(".toml"):
        import tomllib

        tools = (
            tomllib.loads(text).get("tool", {}) if name == "pyproject.toml" else {"ruff": tomllib.loads(text)}
        )
        found = tools | {key.lower(): value for key, value in tools.get("pylint", {}).items()}
        return {tool: table for tool, table in found.items() if isinstance(table, dict)}
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False, inline_comment_prefixes="#")
    with suppress(configparser.Error):
        parser.read_string(f"[top]\n{text}")  # .editorconfig has keys before its first section
    return {section.lower(): dict(parser[section]) for section in parser.sections()}
