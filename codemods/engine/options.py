"""The settings that the command line and `[tool.jaxfix]` share, and how their values are checked."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Mapping, Set
from typing import Any

from jaxfix.codemods.analysis.versions import Version, format_version, parse_version
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.engine.errors import UsageError
from jaxfix.codemods.engine.registry import GROUPS, RULES

FORMATS = ("text", "json", "sarif", "github")

Options = dict[str, Any]


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, not {value!r}")
    return value.strip()


def _texts(value: object) -> list[str]:
    if not isinstance(value, str | list | tuple | Set):
        raise ValueError(f"expected a list of strings, not {value!r}")
    items = [value] if isinstance(value, str) else value
    return [_text(os.fspath(item) if isinstance(item, os.PathLike) else item) for item in items]


def _flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, not {value!r}")
    return value


def _count(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or value < 1:
        raise ValueError(f"expected a whole number from 1 up, not {value!r}")
    return value


def _size(value: object) -> int:
    match = re.fullmatch(r"(\d+)\s*([KMG]?)B?", str(value).strip().upper())
    if not match:
        raise ValueError(f"expected a size such as 500KB or 20MB, not {value!r}")
    return _count(int(match[1]) * 1000 ** ("", "K", "M", "G").index(match[2]))


def _oldest(value: object) -> Version:
    version = parse_version(_text(value).removeprefix("=="))
    if version < known_releases()[0]:
        raise ValueError(
            f"{value} is older than {format_version(known_releases()[0])}, the first release known"
        )
    return version


def _target(value: object) -> Version:
    """`0.12` means the newest release of that series."""
    version = _oldest(value)
    series = [known for known in known_releases() if known[:2] == version[:2]]
    return series[-1] if series and _text(value).count(".") == 1 else version


def _library_targets(value: object) -> dict[str, Version]:
    from jaxfix.codemods.catalogue.compatibility import libraries

    found = {}
    for text in (part for item in _texts(value) for part in item.split(",")):
        name, _, release = text.lower().replace("_", "-").partition("==")
        if name.strip() == "jax":
            raise ValueError("the release of JAX is given with target-jax")
        if not release:
            raise ValueError(f"expected a library and its release, such as flax==0.12.12, not {text!r}")
        name = {"haiku": "dm-haiku", "orbax": "orbax-checkpoint"}.get(name.strip(), name.strip())
        found[_one_of(name, libraries())] = parse_version(release)
    return found


def _suggestion(name: str, known: Collection[str]) -> str:
    import difflib

    close = difflib.get_close_matches(name, known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"


def _one_of(name: str, known: Collection[str]) -> str:
    if name not in known:
        raise ValueError(f"unknown value {name!r}; {_suggestion(name, known)}")
    return name


def _rules(value: object) -> frozenset[str]:
    words = [
        word for item in _texts(value) for word in item.lower().replace("_", "-").replace(",", " ").split()
    ]
    names = {_one_of(word, [*GROUPS, *RULES]) for word in words}
    return frozenset(rule.name for rule in RULES.values() if rule.name in names or rule.group in names)


def _chip(value: object) -> str:
    from jaxfix.codemods.rules.block_shape.hardware import CHIPS

    name = re.sub(r"^tpu|[\s_-]", "", str(value).strip().lower())
    name = {"v5lite": "v5e", "v5litepod": "v5e", "v6lite": "v6e", "v4lite": "v4i"}.get(name, name)
    return next((chip for chip in CHIPS if chip.lstrip("v") == name.lstrip("v")), None) or _one_of(
        name, CHIPS
    )


def _dtype(value: object) -> str:
    from jaxfix.codemods.analysis.arrays.operations import DTYPES

    name = _text(value).lower().rpartition(".")[2].rstrip("_")
    return _one_of(re.sub(r"^(b?)fp?(?=\d+$)", r"\1float", name), DTYPES)


_CHECKS: dict[str, Callable[[object], object]] = {
    "target-jax": _target,
    "min-jax": _oldest,
    "target": _library_targets,
    "select": _rules,
    "ignore": _rules,
    "exclude": _texts,
    "recipes": _texts,
    "unsafe-fixes": _flag,
    "docs": _flag,
    "tpu": _chip,
    "dtype": _dtype,
    "compute-on": lambda value: _one_of(_text(value).lower(), ("hoist", "inline")),
    "jobs": _count,
    "format": lambda value: _one_of(_text(value).lower(), FORMATS),
    "max-file-size": _size,
    "statistics": _flag,
    "baseline": _text,
}
KEYS = tuple(_CHECKS)


def checked(given: Mapping[str, object], prefix: str) -> Options:
    """Values in the form that the engine takes. In an error, `prefix` stands before the key."""
    options = {}
    for spelled, value in given.items():
        key = spelled.replace("_", "-")
        if key in ("verify", "run", "formatter"):
            raise UsageError(f"{prefix}{key}: a command is taken from the command line only")
        if key not in _CHECKS:
            raise UsageError(f"{prefix}{spelled}: unknown key; {_suggestion(key, KEYS)}")
        try:
            options[key] = _CHECKS[key](value)
        except ValueError as error:
            raise UsageError(f"{prefix}{spelled}: {error}") from None
    return options
