"""A value that only the callers show, or only some arithmetic, is still known."""

import pytest
import real_jax

HELPERS = """
    import jax.numpy as jnp

    def mean_loss(losses):
        return jnp.mean(losses)

    def scalar(value):
        return float(value)
"""


@pytest.mark.jax
def test_a_list_from_another_module_is_converted_where_it_is_used(tree):
    main = "import helpers\nimport jax.numpy as jnp\nprint(helpers.mean_loss([jnp.ones(()), 3.0]))\n"
    tree.write({"helpers.py": HELPERS, "main.py": main})
    assert "requires ndarray or scalar" in real_jax.run("main.py", tree.root).stderr
    tree.run()
    assert real_jax.assert_passes("main.py", tree.root).stdout == "2.0\n"


@pytest.mark.parametrize(
    ("use", "rules"),
    [
        ("helpers.scalar(jnp.ones((1,)))", ["array-conversion"]),
        ("y = jnp.ones((1,))\nz = y * 2\nfloat(z)", ["array-conversion"]),
        ("import jax\njax.vmap(helpers.scalar)(jnp.ones((1,)))", []),
        ("helpers.scalar(jnp.ones(()))\nhelpers.mean_loss(jnp.ones(3))", []),
    ],
)
def test_a_shape_is_followed(tree, use, rules):
    tree.write({"helpers.py": HELPERS, "main.py": f"import helpers\nimport jax.numpy as jnp\n{use}\n"})
    assert [finding["rule"] for finding in tree.findings()] == rules


@pytest.mark.parametrize(("leaves", "count"), [("", 0), ("if not part:\n                continue", 1)])
def test_a_list_that_is_replaced_by_an_array_is_no_list(tree, leaves, count):
    source = f"""
        import jax.numpy as jnp
        xs = jnp.ones(2)
        for part in parts:
            xs = []
            for x in part:
                xs.append(x)
            {leaves}
            xs = jnp.concatenate(xs)
        jnp.sum(xs)
    """
    assert len(tree.write({"a.py": source}).findings()) == count


@pytest.mark.parametrize(
    ("test", "value", "count"),
    [("mask is not None", "mask", 0), ("self.size", "mask", 1), ("self.size", "self.mask", 0)],
)
def test_a_default_of_none_counts_unless_it_is_tested_or_a_method_may_replace_it(tree, test, value, count):
    source = f"""
        import dataclasses
        import jax.numpy as jnp

        @dataclasses.dataclass
        class Mask:
            size: int
            mask: list | None = None

            def dense(self, mask=None):
                if {test}:
                    return jnp.asarray({value})

        Mask(3).dense()
    """
    assert len(tree.write({"a.py": source}).findings()) == count


@pytest.mark.parametrize(
    "use",
    [
        "float(\n    jnp.ones((1,))\n)",
        "n, y = 2, jnp.ones((1,))\nfloat(y)",
        "y: jax.Array = jnp.ones((1,))\nrange(y)",
        "jnp.asarray([\n    1.0,\n    None,\n])",
        "from jax.numpy import sum as total\ntotal([1, 2])",
        "jnp.sum(jnp.ones(2), where = jnp.ones(2))",
    ],
)
def test_a_long_file_is_filtered_by_how_each_argument_is_written(tree, use):
    source = f"import jax\nimport jax.numpy as jnp\n{use}\n"
    short = tree.write({"a.py": source}).findings()
    assert len(short) == 1
    assert tree.write({"a.py": source + "# padding\n" * 500}).findings() == short


DRAW = "import jax\ndef draw(key):\n    return jax.random.normal(key)\n"
NORM = "import jax, equinox as eqx\nnorm = eqx.nn.LayerNorm({})\ndef f(x):\n    return norm(x)\n"
CLIP = "import jax.numpy as jnp\ndef f(x, y):\n    return jnp.clip(x, -1, 1), {}.real\n"
RESTORE = (
    "import orbax.checkpoint as ocp\nargs = ocp.checkpoint_utils.construct_restore_args({})\n"
    "ocp.CheckpointManager('/a').restore(1, restore_kwargs={{'restore_args': args}})"
)


@pytest.mark.parametrize(
    ("source", "reasons"),
    [
        (DRAW + "draw(jax.random.split(k, 4))", ["needs-judgement"]),
        (DRAW + "jax.vmap(draw)(jax.random.split(k, 4))", []),
        (NORM.format(3) + "f(jax.numpy.ones((2, 3)))", ["needs-judgement"]),
        (NORM.format(3) + "jax.vmap(f)(jax.numpy.ones((2, 3)))", []),
        (NORM.format((2, 3)) + "f(jax.numpy.ones((2, 3)))", []),
        (CLIP.format("x"), ["value-unknown"]),
        (CLIP.format("x") + "f(jnp.ones(2), 1)", []),
        (CLIP.format("y"), []),
        (RESTORE.format("(a, b)"), ["needs-judgement"]),
        (RESTORE.format("[a, b]"), []),
        ("import numpy as np\nnp.array([[1, 2], [3, 4]]), np.array([[1], [*rest, 2]])", []),
    ],
)
def test_only_a_value_that_fails_is_reported(tree, source, reasons):
    assert [finding["reason"] for finding in tree.write({"a.py": source}).findings()] == reasons
