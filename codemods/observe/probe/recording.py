"""Stacks, values and the record file. Tuples here have the fields of those in `analysis/facts.py`."""

from __future__ import annotations

import functools
import json
import linecache
import os
import re
import sys
import threading
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

Site = tuple[Any, ...]
Stack = tuple[Site, ...]
Frames = list[tuple[FrameType, Site]]

_MOST_FACTS, _MOST_AT_ONE_STACK, _MOST_FRAMES = 5000, 16, 48
_MOST_NAMES, _MOST_ITEMS, _MOST_VALUES, _LONGEST_STRING = 48, 24, 400, 120
OWN_FOLDER = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.path.realpath(json.__path__[0])) + os.sep

settings: dict[str, Any] = {"jax": "\0"}
_variants: dict[Hashable, set[Hashable]] = {}
_spans: dict[tuple[int, int], tuple[CodeType, Any]] = {}
_complaints: set[str] = set()


class _Thread(threading.local):
    is_quiet = False  # the probe itself is calling JAX, which is no fact about the program


thread = _Thread()


def write(kind: str, **fields: Any) -> None:
    """Opened each time: the program may fork, close every descriptor, or be killed."""
    line = json.dumps({"kind": kind, **fields}, default=str) + "\n"
    try:
        with open(os.path.join(settings["records"], f"{os.getpid()}.jsonl"), "ab") as file:
            file.write(line.encode())
    except OSError:
        pass  # the run is over, and this process has outlived it


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """What the probe does not understand is reported, and never reaches the program."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if (name := function.__name__.strip("_")) not in _complaints:
                _complaints.add(name)
                write("unknown", where=name, error=f"{type(error).__name__}: {error}"[:200])
            return None

    return call


def patch(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Put the decorated function in an attribute's place. It is given the original first."""

    def install(replacement: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        @functools.wraps(original)
        def call(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs)

        setattr(owner, name, call)

    return install


@functools.lru_cache(maxsize=8192)
def project_path(filename: str) -> str:
    """The file's real path if it is the project's, or else ""."""
    if filename.startswith(("<", OWN_FOLDER)) or "site-packages" in filename or "dist-packages" in filename:
        return ""
    path = os.path.realpath(filename)
    is_foreign = path.startswith((settings["jax"], _STANDARD_LIBRARY))
    return path if path.startswith(tuple(settings["roots"])) and not is_foreign else ""


def _span(code: CodeType, instruction: int) -> Any:
    key = id(code), instruction
    if key not in _spans:
        if len(_spans) > _MOST_FACTS * 4:
            _spans.clear()
        # Only Python 3.11 and later have positions.
        positions: Any = getattr(code, "co_positions", tuple)() if instruction >= 0 else ()
        found: Any = next(islice(positions, abs(instruction) // 2, None), (None,))
        _spans[key] = code, None if None in found else (found[0], found[2], found[1], found[3])
    return _spans[key][1]


def own_frames(running: Iterable[tuple[FrameType, int, int]]) -> Frames:
    """The project's frames, outermost first, of some with their lines and instructions."""
    found: Frames = []
    for frame, line, instruction in running:
        code = frame.f_code
        if path := project_path(code.co_filename):
            caller = frame.f_back  # not the entry before it: JAX drops its own frames from a traceback
            while caller and caller.f_code.co_filename.startswith(OWN_FOLDER):
                caller = caller.f_back
            is_direct = bool(found) and caller is found[-1][0]
            site = path, line or code.co_firstlineno, code.co_name, "", _span(code, instruction), is_direct
            found.append((frame, site))
    return found[-_MOST_FRAMES:]


def current_frames() -> Frames:
    running = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        running.append(
            (frame, frame.f_lineno if project_path(frame.f_code.co_filename) else 0, frame.f_lasti)
        )
        frame = frame.f_back
    return own_frames(reversed(running))


def stack_of(frames: Frames) -> Stack:
    return tuple(site for _, site in frames)


def current_site() -> Site | None:
    frames = current_frames()
    return frames[-1][1] if frames else None


def definition(function: Any) -> Site | None:
    """Where a project's function starts, through partials, methods and decorators."""
    for _ in range(16):
        if type(function) is FunctionType and (path := project_path(function.__code__.co_filename)):
            return path, function.__code__.co_firstlineno, function.__code__.co_name
        if issubclass(type(function), functools.partial):
            function = function.func
        elif type(function) is MethodType:
            function = function.__func__
        elif (function := _attributes(function).get("__wrapped__")) is None:
            break
    return None


def is_new(kind: str, stack: Stack, data: Hashable) -> bool:
    """Repeats are dropped, and so are the variants of one stack beyond a few: facts stay bounded."""
    if not stack or thread.is_quiet or (len(_variants) >= _MOST_FACTS and kind != "exception"):
        return False
    known = _variants.setdefault((kind, stack), set())
    if data in known or len(known) >= _MOST_AT_ONE_STACK:
        return False
    known.add(data)
    return True


def record(kind: str, frames: Frames, data: Hashable) -> None:
    if is_new(kind, stack_of(frames), data):
        write(kind, stack=with_values(frames), data=data)


def with_values(frames: Frames) -> list[Site]:
    return [(*site, _variables(frame, site)) for frame, site in frames]


def _variables(frame: FrameType, site: Site) -> list[tuple[str, Any]]:
    used = frame.f_code.co_names
    named = {name: frame.f_globals[name] for name in used if name in frame.f_globals}
    if frame.f_code.co_name != "<module>":
        own = dict(frame.f_locals)
        named = {**own, **named, **own}
    # The running expression's own operands come first, so that no limit cuts them off.
    first, _, last, _ = site[4] or (site[1],) * 4
    words = re.findall(r"\w+", "".join(linecache.getlines(site[0])[first - 1 : last][:20]))
    named = {**{word: named[word] for word in words if word in named}, **named}
    budget = [_MOST_VALUES]
    kept = ((name, value) for name, value in named.items() if type(value) is not ModuleType)
    return [(name, _seen(value, 2, budget)) for name, value in islice(kept, _MOST_NAMES)]


def _attributes(value: Any) -> dict[str, Any]:
    """Read without running any of the program's code."""
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def _is_plain(value: Any) -> bool:
    if type(value) is tuple:
        return len(value) <= _MOST_ITEMS and all(
            type(item) is not tuple and _is_plain(item) for item in value
        )
    if type(value) is int:
        return value.bit_length() <= 64
    return (
        value is None
        or type(value) in (float, bool)
        or (type(value) is str and len(value) <= _LONGEST_STRING)
    )


def array_type(value: Any) -> str:
    for base in type(value).__mro__:
        package = str(base.__module__).partition(".")[0]
        if package in ("jax", "jaxlib") and base.__name__ in ("Array", "ArrayImpl", "Tracer"):
            return "jax.Array"
        if package == "numpy" and base.__name__ in ("ndarray", "generic"):
            return "numpy.ndarray" if base.__name__ == "ndarray" else f"numpy.{type(value).__name__}"
    return ""


def _seen(value: Any, depth: int, budget: list[int]) -> tuple[Any, ...]:
    budget[0] -= 1
    kind = type(value)
    if name := array_type(value):
        shape = getattr(value, "shape", None)
        is_known = shape is not None and all(isinstance(size, int) for size in shape)
        number = value.item() if name.startswith(("numpy.int", "numpy.uint")) else None
        return name, number, shape if is_known else None, str(getattr(value, "dtype", ""))
    if defined := definition(value):
        return "function", None, None, "", (), defined
    name = kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
    items: Iterable[tuple[Any, Any]] = ()
    if depth and budget[0] > 0 and not issubclass(kind, (type, ModuleType)):
        if issubclass(kind, dict):
            items = dict.items(value)
        elif issubclass(kind, tuple):
            items = zip(getattr(kind, "_fields", range(_MOST_ITEMS)), tuple.__iter__(value))
        else:
            items = enumerate(list.__iter__(value)) if issubclass(kind, list) else _attributes(value).items()
    first = [(key, item) for key, item in islice(items, _MOST_ITEMS) if type(key) in (str, int)]
    inner = [(key, _seen(item, depth - 1, budget)) for key, item in first]
    return name, value if _is_plain(value) else None, None, "", inner
