"""The tables of `operations.toml`."""

import tomllib
from pathlib import Path

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

ELEMENTWISE = frozenset(_TABLES["elementwise"].split())
PREDICATES = frozenset(_TABLES["predicates"].split())
KEEP_ZERO = frozenset(_TABLES["keep_zero"].split())
MAGNITUDES = frozenset(_TABLES["magnitudes"].split())
WITHOUT_EFFECT = frozenset(_TABLES["without_effect"].split())
SYNONYMS: dict[str, str] = _TABLES["synonyms"]
REDUCTIONS: dict[str, str] = _TABLES["reductions"]
ALONG_AN_AXIS: dict[str, tuple[int, bool]] = _TABLES["along_an_axis"]


def array_function(dotted: str) -> str:
    """`sum` for `jax.numpy.sum`, and nothing for a function of a module that the tables do not describe."""
    module, _, name = dotted.rpartition(".")
    if name in ("max", "min") and module in ("jax.lax", "builtins"):
        return f"{name}imum"
    return name if module in _TABLES["modules"] else ""
