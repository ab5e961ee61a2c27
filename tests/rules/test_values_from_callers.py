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
