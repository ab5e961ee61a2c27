"""Attaches each hook to its module, at the moment when the program imports that module."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from typing import Any

from . import failures, kernels, operations, recording, serving
from .recording import guarded, patch, settings

Hook = Callable[[Any], None]


def start(folder: str) -> None:
    with open(os.path.join(folder, "settings.json"), encoding="utf-8") as file:
        settings.update(json.load(file), folder=folder)
    recording.write("python", version=sys.version.split()[0])
    hooks: dict[str, Hook] = {**failures.HOOKS, "subprocess": _follow_children}
    if settings["observes"]:
        hooks |= {"jax": _note_jax, **operations.HOOKS, **kernels.HOOKS, **serving.HOOKS}
        failures.install()
        serving.install()
    for name in hooks.keys() & sys.modules.keys():
        guarded(hooks[name])(sys.modules[name])
    sys.meta_path.insert(0, _Finder(hooks))


class _Finder:
    def __init__(self, hooks: dict[str, Hook]) -> None:
        self._hooks = hooks

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._hooks:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and isinstance(spec.loader, SourceFileLoader):

            @patch(spec.loader, "exec_module")
            def load(original: Any, module: Any) -> None:
                if name == "jax":  # before it runs, since its import may be what fails
                    guarded(self._hooks[name])(module)
                original(module)
                if name != "jax":
                    guarded(self._hooks[name])(module)

        return spec


def _note_jax(jax: Any) -> None:
    settings["jax"] = os.path.dirname(jax.__file__) + os.sep
    with open(os.path.join(settings["jax"], "version.py"), encoding="utf-8") as file:
        line = next(line for line in file if line.startswith("_version ="))
    version = ".".join(line.split("=")[1].strip(" \n'\"").split(".")[:3])
    recording.write("jax", version=version, site=os.path.dirname(os.path.dirname(jax.__file__)))


def _follow_children(subprocess: Any) -> None:
    @patch(subprocess.Popen, "__init__")
    def launch(original: Any, *args: Any, **kwargs: Any) -> None:
        env = kwargs.get("env")
        if env and all(isinstance(key, str) for key in env):
            inherited = os.fsdecode(env.get("PYTHONPATH", ""))
            if settings["folder"] not in inherited:
                path = os.pathsep.join(filter(None, (settings["folder"], inherited)))
                kwargs["env"] = {**env, "PYTHONPATH": path}
        original(*args, **kwargs)
