"""NumPy makes its names in C and at run time, so each release is imported in its own Python."""

import importlib
import inspect
import json
import sys
import warnings

SUBMODULES = """
    char compat core core.fromnumeric core.multiarray core.numeric distutils dual exceptions fft lib
    lib.arraypad lib.arraysetops lib.function_base lib.index_tricks lib.npyio lib.shape_base
    lib.stride_tricks linalg ma random testing typing
"""


def describe(module, name):
    """The state and the signature, as the catalogue writes them. None if there is no such name."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = getattr(module, name)
        except (AttributeError, ImportError, RuntimeError):
            return None
    return ["~" if caught else "+", signature(found)]


def signature(function):
    if not inspect.isfunction(inspect.unwrap(function) if hasattr(function, "__wrapped__") else function):
        return ""
    parameters = inspect.signature(function).parameters.values()
    by_kind = [
        [p.name + "=" * (p.default is not p.empty) for p in parameters if p.kind == kind] for kind in range(5)
    ]
    only, either, more, named, more_named = by_kind
    star = ["*args"] if more else ["*"] * bool(named)
    return "(" + ",".join(only + ["/"] * bool(only) + either + star + named + ["**"] * bool(more_named)) + ")"


def main():
    """Standard input lists the names that earlier releases had, since `dir` leaves out deprecated ones."""
    earlier, modules = json.load(sys.stdin), {}
    warnings.simplefilter("ignore")
    for path in ["numpy", *(f"numpy.{name}" for name in SUBMODULES.split())]:
        try:
            module = importlib.import_module(path)
        except ImportError:
            continue
        names = {name for name in dir(module) if name[0] != "_"} | set(earlier.get(path, ()))
        described = {name: describe(module, name) for name in sorted(names)}
        modules[path] = {name: found for name, found in described.items() if found}
    json.dump(modules, sys.stdout)


if __name__ == "__main__":
    main()
