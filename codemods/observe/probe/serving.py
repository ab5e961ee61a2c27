"""Gives the program a trial's sources in place of those on disk, and notes which of its lines are reached."""

from __future__ import annotations

import ast
import builtins
import functools
import io
import os
import runpy
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType
from typing import Any

from . import recording
from .recording import patch, project_path, settings

_reached: set[tuple[str, int]] = set()


def _is_served(path: str) -> bool:
    return path in settings["sources"] or path in settings["marks"] or path in settings["sampled"]


def install() -> None:
    @patch(SourceFileLoader, "set_data")
    def cache(original: Any, loader: Any, path: str, *args: Any, **kwargs: Any) -> None:
        if not project_path(loader.path):  # --check and --dry-run leave nothing in the tree
            original(loader, path, *args, **kwargs)

    if not (settings["sources"] or settings["sampled"]):
        return
    vars(builtins).update(__jaxfix_reach__=_reach, __jaxfix_sampled__=_sampled)

    @patch(SourceFileLoader, "get_code")
    def get_code(original: Any, loader: Any, name: str) -> Any:
        return _compiled(loader.path) if _is_served(project_path(loader.path)) else original(loader, name)

    # pytest, runpy, inspect and tracebacks read sources for themselves.
    vars(builtins)["open"] = vars(io)["open"] = _Opener(io.open)
    vars(io)["open_code"] = _Opener(io.open_code)
    if "tokenize" in sys.modules:
        vars(sys.modules["tokenize"])["_builtin_open"] = io.open
    vars(runpy)["compile"] = _compile_for_runpy
    script = sys.argv[0] if getattr(sys, "argv", None) else ""
    if os.path.isfile(script) and _is_served(project_path(script)):
        sys.path_hooks.insert(0, functools.partial(_Script, os.path.abspath(script)))


class _Opener:
    """Not a function, so that a class may keep it as it would the built-in."""

    def __init__(self, original: Any) -> None:
        self._original, self._names = original, set(map(os.path.basename, settings["sources"]))
        functools.update_wrapper(self, original)

    def __call__(self, file: Any, *args: Any, **kwargs: Any) -> Any:
        # Writes too: a formatter in the command would otherwise put a trial's source in the tree.
        if isinstance(file, (str, os.PathLike)) and os.path.basename(file) in self._names:
            file = settings["sources"].get(os.path.realpath(file), file)
        return self._original(file, *args, **kwargs)


class _Script:
    """Python reads a script without its import system, unless a path hook claims the script's path."""

    def __init__(self, script: str, entry: str) -> None:
        if os.path.abspath(entry) != script:
            raise ImportError
        self._script = script

    def find_spec(self, name: str, target: Any = None) -> ModuleSpec:
        sys.path[0] = os.path.dirname(os.path.realpath(self._script))
        loader: Any = self
        return ModuleSpec(name, loader, origin=self._script)

    def get_code(self, name: str) -> CodeType:
        # A script has no spec: multiprocessing looks at that to see how to load it again.
        return _compiled(self._script, ast.parse("__spec__ = __package__ = None").body)


def _compiled(filename: str, preamble: list[ast.stmt] | None = None) -> CodeType:
    with open(filename, "rb") as file:
        tree = ast.parse(file.read(), filename)
    _instrument(tree, project_path(filename))
    start = next((index for index, node in enumerate(tree.body) if not _must_lead(node)), len(tree.body))
    tree.body[start:start] = preamble or []
    return compile(tree, filename, "exec", dont_inherit=True)


def _compile_for_runpy(source: bytes, filename: str, mode: str) -> Any:
    if _is_served(project_path(filename)):
        return _compiled(filename)
    return compile(source, filename, mode, dont_inherit=True)


def _must_lead(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or (isinstance(node, ast.ImportFrom) and node.module == "__future__")


def _instrument(tree: ast.Module, path: str) -> None:
    """Add calls to the probe. Every node that was there keeps its place."""

    def placed(code: str, at: ast.stmt) -> Any:
        statement = ast.parse(code).body[0]
        for node in ast.walk(statement):
            ast.copy_location(node, at)
        return statement

    lists = [
        value for node in ast.walk(tree) for _, value in ast.iter_fields(node) if isinstance(value, list)
    ]
    statements = [(node, block) for block in lists for node in block if isinstance(node, ast.stmt)]
    statements = [(node, block) for node, block in statements if not _must_lead(node)]
    for line in settings["marks"].get(path, ()):
        later = [(node, block) for node, block in statements if line <= (node.end_lineno or 0)]
        holding = [(node, block) for node, block in later if _first_line(node) <= line]
        for node, block in holding[-1:] or later[:1]:
            block.insert(block.index(node), placed(f"__jaxfix_reach__({path!r}, {line})", node))
    for node, _ in statements:
        if isinstance(node, ast.FunctionDef) and node.name in settings["sampled"].get(path, ()):
            node.decorator_list.append(placed(f"__jaxfix_sampled__({path!r})", node).value)


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _reach(path: str, line: int) -> None:
    if (path, line) not in _reached:
        _reached.add((path, line))
        recording.write("reached", path=path, line=line, function=sys._getframe(1).f_code.co_name)


def _sampled(path: str) -> Any:
    def decorate(function: Any) -> Any:
        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            result = function(*args, **kwargs)
            if not recording.thread.is_quiet:
                from . import comparing

                comparing.sample_function(path, function, args, kwargs)
            return result

        return call

    return decorate


def _serve_to_pytest(rewrite: Any) -> None:
    """pytest compiles test files itself, and keeps the result by the date of the file on disk."""

    @patch(rewrite, "_read_pyc")
    def read(original: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
        return None if _is_served(project_path(str(source))) else original(source, *args, **kwargs)

    @patch(rewrite, "_write_pyc")
    def write(original: Any, state: Any, code: CodeType, *args: Any) -> Any:
        return bool(project_path(code.co_filename)) or original(state, code, *args)

    @patch(rewrite, "rewrite_asserts")
    def rewrite_asserts(original: Any, tree: ast.Module, source: bytes, path: str = "", *args: Any) -> None:
        if path and _is_served(project_path(path)):
            _instrument(tree, project_path(path))
        original(tree, source, path or None, *args)


HOOKS = {"_pytest.assertion.rewrite": _serve_to_pytest}
