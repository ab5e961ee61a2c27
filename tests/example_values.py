"""`example_values.py FILE` runs each program in a JSON list, and writes back the value of its last line.

It also runs under old releases, so it imports nothing of jaxfix.
"""

import ast
import json
import sys
import warnings
from collections.abc import Mapping

import numpy as np


def plain(value):
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [plain(item) for item in value]
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, np.ndarray | np.generic) or hasattr(value, "block_until_ready"):
        return {"dtype": str(value.dtype), "values": plain(np.asarray(value).tolist())}
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def outcome(program):
    tree, scope = ast.parse(program), {"__name__": "__main__"}
    last = ast.Expression(tree.body.pop().value)
    for module in list(sys.modules.values()):  # JAX warns of each deprecated name only once
        getattr(getattr(module, "__dict__", {}).get("__getattr__"), "cache_clear", tuple)()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            exec(compile(tree, "example", "exec"), scope)
            found = {"value": plain(eval(compile(last, "example", "eval"), scope))}
        except Exception as error:
            found = {"error": f"{type(error).__name__}: {error}"}
    stale = [w for w in caught if issubclass(w.category, DeprecationWarning | FutureWarning)]
    return found | {"warnings": [str(w.message) for w in stale if w.filename == "example"]}


if __name__ == "__main__":
    with open(sys.argv[1]) as file:
        outcomes = [outcome(program) for program in json.load(file)]
    with open(sys.argv[1], "w") as file:
        json.dump(outcomes, file)
