"""Running many small programs on the installed releases, and comparing their values with recorded ones."""

import json
import tempfile
from importlib import metadata
from pathlib import Path

import pytest
import real_jax

from jaxfix.codemods.catalogue.libraries import STACK

INSTALLED = [f"--target={one.distribution}=={metadata.version(one.distribution)}" for one in STACK]


def outcomes_of(programs):
    """One process runs them all."""
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "programs.json")
        exchange.write_text(json.dumps(programs))
        real_jax.assert_passes(Path(__file__).with_name("example_values.py"), folder, str(exchange))
        return json.loads(exchange.read_text())


def is_close(one, other):
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(is_close(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(is_close, one, other))
    return one == (
        pytest.approx(other, rel=1e-4, abs=1e-6, nan_ok=True) if isinstance(other, float) else other
    )
