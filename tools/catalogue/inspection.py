"""NumPy makes its names in C and at run time, so each release is imported and asked, in a Python of its own."""

import importlib
import inspect
import json
import sys
import warnings

MODULES = "numpy numpy.char numpy.fft numpy.lib numpy.linalg numpy.ma numpy.random numpy.testing numpy.typing"
MODULES += " numpy.core numpy.exceptions numpy.lib.stride_tricks numpy.lib.function_base numpy.lib.npyio"
MODULES += " numpy.lib.arraypad numpy.lib.arraysetops numpy.lib.shape_base numpy.lib.index_tricks numpy.compat"
MODULES += " numpy.core.numeric numpy.core.fromnumeric numpy.core.multiarray numpy.distutils numpy.dual"


def describe(module, name):
    """The state and the signature, as the catalogue writes them. None if there is no such name."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = getattr(module, name)
        except (AttributeError, ImportError):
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
    for path in MODULES.split():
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
