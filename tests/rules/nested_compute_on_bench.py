"""Rewriting small programs and handing them to the oracle."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import real_jax
from harness import Tree

RULE = "nested-compute-on"
ORACLE = Path(__file__).with_name("nested_compute_on_oracle.py")
_BATCH = 20  # programs per process, which has a time limit
_IMPORTS = """\
import contextlib
import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
"""
_NEW = """\
from jax.experimental.compute_on import {}

DEVICE = jax.memory.Space.Device
on_device = compute_on(compute_type="device", out_memory_spaces=DEVICE)
on_host = compute_on(compute_type="device_host", out_memory_spaces=DEVICE)


@on_host
"""
_OLD = """\
from jax.experimental.compute_on import compute_on


@compute_on("device_host")
"""
_INNER = "def inner(x):\n    return jnp.sin(x)\n\n\n"


def prelude(form, release=real_jax.RELEASE):
    name = "compute_on" if release >= (0, 11, 1) else "compute_on2 as compute_on"
    return _IMPORTS + (_OLD if form == "old" else _NEW.format(name)) + _INNER


def module(form, code):
    """A file that never speaks of host memory needs no `device_put`, so HOST is there only if it is used."""
    return prelude(form) + "HOST = jax.memory.Space.Host\n\n\n" * ("HOST" in code) + code


@dataclass
class Program:
    form: str
    files: dict[str, str]
    places: dict[str, str] = field(default_factory=dict)
    gradient: bool = True
    fails: bool = True
    args: tuple[str, ...] = ()

    def rewrite(self, folder):
        """Leave `before/`, and `after/` if that differs. Returns the findings."""
        target = "0.8.2" if self.form == "old" else real_jax.VERSION
        files = {name: text.encode() for name, text in self.files.items()}
        tree, options = Tree(folder / "before").write(files), ("--select", RULE, *self.args)
        findings = tree.findings(*options, jax=target)
        if any(finding["fix"] for finding in findings):
            after = Tree(folder / "after").write(files)
            after.run(*options, jax=target)
            assert after.findings(*options, jax=target) == []
        keys = ("form", "places", "gradient", "fails")
        (folder / "expected.json").write_text(json.dumps({key: getattr(self, key) for key in keys}))
        return findings


def failures(root):
    """What the oracle says of each program under a folder that falls short."""
    names, found = sorted(folder.name for folder in root.iterdir()), {}
    for start in range(0, len(names), _BATCH):
        result = real_jax.assert_passes(ORACLE, root, *names[start : start + _BATCH])
        found |= json.loads(result.stdout.splitlines()[-1])
    return found
