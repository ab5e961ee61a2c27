"""What a dotted name is under the installed release. It also runs under old ones, so it needs no jaxfix."""

import functools
import importlib
import inspect


def resolve(name):
    path, *rest = name.split(".")
    found = importlib.import_module(path)
    for word in rest:
        path += f".{word}"
        found = getattr(found, word) if hasattr(found, word) else importlib.import_module(path)
    return found


def describe(name):
    """Its kind, the name that it was defined under, and the fewest and most arguments by position."""
    try:
        found = resolve(name)
    except (ImportError, AttributeError):
        return None
    kind = "module" if inspect.ismodule(found) else "class" if inspect.isclass(found) else "value"
    kind = "function" if kind == "value" and callable(found) else kind
    inner = inspect.unwrap(found.func if isinstance(found, functools.partial) else found)
    own_name = getattr(inner, "__name__", type(inner).__name__).rpartition(".")[2]
    return [kind, own_name, _arity(found) if kind in ("class", "function") else None]


def _arity(function):
    try:
        listed = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    if any(one.kind is one.VAR_POSITIONAL for one in listed):
        return None
    positional = [one for one in listed if one.kind < one.VAR_POSITIONAL]
    return [sum(one.default is one.empty for one in positional), len(positional)]
