"""The tables of `operations.toml`."""

import tomllib
from pathlib import Path
from typing import Literal

from jaxfix.codemods.analysis.values import Attribute, Call

_TABLES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

ELEMENTWISE = frozenset(_TABLES["elementwise"].split())
PREDICATES = frozenset(_TABLES["predicates"].split())
KEEP_ZERO = frozenset(_TABLES["keep_zero"].split())
MAGNITUDES = frozenset(_TABLES["magnitudes"].split())
WITHOUT_EFFECT = frozenset(_TABLES["without_effect"].split())
SYNONYMS: dict[str, str] = _TABLES["synonyms"]
REDUCTIONS: dict[str, str] = _TABLES["reductions"]
ALONG_AN_AXIS: dict[str, tuple[int, bool]] = _TABLES["along_an_axis"]
MAKERS: dict[str, tuple[int, int, str]] = _TABLES["makers"]
KEY_MAKERS = frozenset(_TABLES["key_makers"].split())
KEEP_DTYPE = frozenset(_TABLES["keep_dtype"].split())
SCALARS = frozenset(_TABLES["scalars"].split())
METHODS = frozenset(_TABLES["methods"].split())
_NOT_AN_ARRAY = frozenset(_TABLES["not_an_array"].split())

_FLOAT8 = ("e3m4", "e4m3", "e4m3b11fnuz", "e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")

# The bits that an element takes on a device. A bool takes 32, and so does a 64-bit type while x64 is off.
DTYPES: dict[str, int] = {
    **dict.fromkeys(("float32", "int32", "uint32", "bool", "float64", "int64", "uint64"), 32),
    **dict.fromkeys(("complex64", "complex128"), 32),
    **dict.fromkeys(("bfloat16", "float16", "int16", "uint16"), 16),
    **dict.fromkeys(("int8", "uint8", *(f"float8_{layout}" for layout in _FLOAT8)), 8),
    **dict.fromkeys(("int4", "uint4", "float4_e2m1fn"), 4),
    **dict.fromkeys(("int2", "uint2"), 2),
}
BYTES = {name: bits // 8 for name, bits in DTYPES.items() if name.endswith(("t32", "t16", "t8"))}


def library_of(call: Call) -> Literal["jax", "numpy"] | None:
    """Whose array a library's function returns, if that is one array whatever its arguments."""
    module, _, name = call.name.rpartition(".")
    match call.func:
        case Attribute(Call() as generator, method) if generator.name.startswith("numpy.random."):
            module, name = "numpy.random", method
    is_tuple = (name == "where" and len(call.args) == 1) or any(k.startswith("ret") for k in call.keywords)
    if is_tuple or not name.islower() or (name in _NOT_AN_ARRAY and call.name != "jax.random.split"):
        return None
    return (
        "jax" if module in _TABLES["jax_modules"] else "numpy" if module in _TABLES["numpy_modules"] else None
    )


def array_function(dotted: str) -> str:
    """`sum` for `jax.numpy.sum`, and nothing for a function of a module that the tables do not describe."""
    module, _, name = dotted.rpartition(".")
    if name in ("max", "min") and module in ("jax.lax", "builtins"):
        return f"{name}imum"
    return name if module in _TABLES["modules"] else ""
