"""Meshes that no `with` of their own enters: a test's set-up does, an `ExitStack`, or other code."""

from textwrap import indent

import pytest
import real_jax
from error_context_mesh_texts import HEAD, analysed, verdict
from harness import code

CASES = """
    import unittest
    class Cases:
    {set_up}
        def test_good(self):
            jitted(jnp.ones(8))
            raise_if_error()
        def test_then_bad(self):
            jitted(-jnp.ones(8))
            with self.assertRaisesRegex(Exception, "negative"):
                raise_if_error()
    class OnA(Cases, unittest.TestCase):
        mesh = A
    class OnB(Cases, unittest.TestCase):
        mesh = B
    if __name__ == "__main__":
        unittest.main()
    """
SET_UPS = {
    "a global call": "def setUp(self):\n    jax.set_mesh(self.mesh)",
    "for the class": "@classmethod\ndef setUpClass(cls):\n    cls.enterClassContext(jax.set_mesh(cls.mesh))",
    "a stack of its own": """
        def setUp(self):
            self.stack = contextlib.ExitStack()
            self.stack.enter_context(jax.set_mesh(self.mesh))
        def tearDown(self):
            self.stack.close()
        """,
}


def cases(set_up):
    return HEAD + code(CASES).format(set_up=indent(code(set_up), "    "))


@pytest.mark.jax
@pytest.mark.parametrize("set_up", SET_UPS.values(), ids=SET_UPS)
def test_a_mesh_from_the_set_up(tree, set_up):
    tree.write({"test_it.py": cases(set_up)})
    assert "same mesh" in real_jax.run("test_it.py", tree.root).stderr
    assert tree.run(jax=real_jax.VERSION).status == 0
    real_jax.assert_passes("test_it.py", tree.root)


def test_a_set_up_with_a_context_is_left(tree):
    entries = (
        "    self.enterContext(jax.set_mesh(self.mesh))\n    self.enterContext(error_checking_context())"
    )
    assert not tree.write({"test_it.py": cases(f"def setUp(self):\n{entries}")}).findings()


def test_a_stack_that_a_helper_fills():
    result, _ = analysed("""
        def scopes(mesh):
            stack = contextlib.ExitStack()
            stack.enter_context(jax.set_mesh(mesh))
            return stack
        def main(x):
            for mesh in (A, B):
                with scopes(mesh):
                    check(x)
                    raise_if_error()
        """)
    assert "with scopes(mesh), error_checking_context():" in result


def test_an_array_that_is_placed_under_a_stack():
    result, _ = analysed("""
        with contextlib.ExitStack() as stack:
            stack.enter_context(jax.set_mesh(A))
            x = jax.device_put(jnp.ones(8), jax.P("a"))
        check(x)
        raise_if_error()
        """)
    assert "with jax.set_mesh(A), error_checking_context():" in result


@pytest.mark.parametrize(("last", "expected"), [("stack.close()", "silent"), ("pass", "safe")])
def test_a_stack_that_is_closed_by_hand_leaves_its_mesh(last, expected):
    use = "check(x)\nraise_if_error()\n"
    entry = "stack = contextlib.ExitStack()\nstack.enter_context(jax.set_mesh(B))\n"
    assert verdict(f"jax.set_mesh(A)\n{use}{entry}{last}\n{use}") == expected


def test_a_mesh_that_is_put_back_in_a_finally():
    use = "    check(x)\n    raise_if_error()\n"
    result, _ = analysed(
        f"jax.set_mesh(A)\nif True:\n{use}jax.set_mesh(B)\ntry:\n{use}finally:\n    jax.set_mesh(A)\n"
    )
    assert "with error_checking_context():\n    try:" in result


def test_a_manager_of_each_of_several_objects():
    result, _ = analysed("""
        class Phase:
            def __init__(self, mesh):
                self.mesh = mesh
            @contextlib.contextmanager
            def active(self):
                with jax.set_mesh(self.mesh):
                    yield
        for phase in [Phase(A), Phase(B)]:
            with phase.active():
                check(x)
                raise_if_error()
        """)
    assert "with phase.active(), error_checking_context():" in result
