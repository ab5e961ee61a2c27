"""The flag, for nests in which no call can be redirected: who sets it, and which module holds it."""

import pytest
import real_jax
from harness import code
from nested_compute_on_bench import RULE, prelude

HEAD = prelude("new").partition("@on_host")[0]
INNER = "@on_host\ndef inner(x):\n    return jnp.sin(x)\n"
STAGES = "def run(stages, x):\n    for stage in stages:\n        x = stage(x)\n    return jnp.cos(x)\n"
TABLE = "STAGES = [inner]\ndef other(x):\n    return run(STAGES, x)\n"
CHECK = """
import app, placement
placement.assert_placed(app.main, 1.0, sine="device", cosine="device")
placement.assert_placed(app.other, 1.0, sine="host")
"""

PROJECTS = {
    "a function that is placed by a call, and called plainly too": {
        "app.py": HEAD + INNER + STAGES + TABLE + "main = on_device(other)\n",
    },
    "a library's region that runs the script's function": {
        "library.py": f"{HEAD}{STAGES}def fit(fs, x):\n    return on_device(lambda v: run(fs, v))(x)\n",
        "app.py": f"{HEAD}from library import fit, run\n{INNER}{TABLE}main = lambda x: fit(STAGES, x)\n",
    },
    "two modules that import each other": {
        "app.py": "from package.layers import other\nfrom package.steps import main\n",
        "package/__init__.py": "",
        "package/layers.py": f"{HEAD}from package.steps import run\n{INNER}{TABLE}",
        "package/steps.py": HEAD
        + STAGES
        + code("""
            @on_device
            def main(x):
                from package import layers
                return run(layers.STAGES, x)
            """),
    },
    "a method of an object that cannot be traced": {
        "app.py": HEAD
        + INNER
        + code("""
            class Wave:
                def density(self, x):
                    return inner(x)
            SITES = {}
            vars()["SITES"]["y"] = Wave()
            def other(x):
                return SITES["y"].density(x)
            @on_device
            def main(x):
                return jnp.cos(SITES["y"].density(x))
            """),
    },
}


@pytest.mark.jax
@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_only_the_region_loses_the_inner_placement(tree, files):
    assert tree.write(files).run("--select", RULE, jax=real_jax.VERSION).status == 0
    assert any(b"in_outer_region" in text for text in tree.files().values())
    assert tree.findings("--select", RULE, jax=real_jax.VERSION) == []
    real_jax.assert_passes("check.py", tree.write({"check.py": CHECK}).root)
