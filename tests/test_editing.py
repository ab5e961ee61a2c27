"""The importer and the argument edits."""

import ast

import pytest

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing.applying import apply_fixes
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined


def edited(tree, source, word, edit):
    project = Project([str(tree.write({"a.py": source}).root)])
    module, builder = project.load(str(tree.root / "a.py")), FixBuilder(project)
    edit(builder, module, module.occurrences(word)[-1])
    return apply_fixes(project, [builder.build()])[module.path].after.raw.decode()


@pytest.mark.parametrize(
    ("before", "dotted", "after"),
    [
        ("from jax import lax\nold", "jax.lax.psum", "from jax import lax\nlax.psum"),
        ("from jax import jit\nold", "jax.lax.psum", "from jax import jit, lax\nlax.psum"),
        ("import jax\nold", "jax.numpy.sum", "import jax\nimport jax.numpy as jnp\njnp.sum"),
        ("import jax\nold", "jax.extend.core.Var", "import jax\nimport jax.extend.core\njax.extend.core.Var"),
        ("import jax\nold", "jax:memory.Space.Host", "import jax\njax.memory.Space.Host"),
        ("import jax\nold", "functools.partial", "from functools import partial\n\nimport jax\npartial"),
        ('"""Doc."""\n\nold', "jax.jit", '"""Doc."""\n\nimport jax\n\njax.jit'),
        ("jax = 1\nold", "jax.lax.psum", "from jax import lax\n\njax = 1\nlax.psum"),
        (
            "from jax.lax import (\n    a,\n    z,  # last\n)\nold",
            "jax.lax.zz",
            "from jax.lax import (\n    a,\n    z,  # last\n    zz,\n)\nzz",
        ),
        (
            "from jax.lax import a\nfrom jax.lax import c\nold",
            "jax.lax.b",
            "from jax.lax import a\nfrom jax.lax import b\nfrom jax.lax import c\nb",
        ),
        (
            "from jax.numpy import sin\nold",
            "jax.numpy.max",
            "import jax.numpy as jnp\nfrom jax.numpy import sin\njnp.max",
        ),
        ("from jax._src import old\nold", "jax.jit", "import jax\njax.jit"),
        (
            "from jax._src import old  # noqa: F401\nold",
            "jax.jit",
            "import jax\nfrom jax._src import old  # noqa: F401\njax.jit",
        ),
        (
            "import jax\nif x:\n    from jax._src import old\nold",
            "jax.jit",
            "import jax\nif x:\n    pass\njax.jit",
        ),
        ("import os; from jax._src import old\nold", "jax.jit", "import os; import jax\njax.jit"),
        ("def f():\n\tfrom jax._src import old\n\told", "jax.jit", "def f():\n\timport jax\n\tjax.jit"),
        (
            "if x:\n    from jax._src import old\nelse:\n    from jax._src import old\nold",
            "jax.jit",
            "if x:\n    import jax\nelse:\n    import jax\njax.jit",
        ),
        (
            "class A:\n import jax\n def f():\n  from jax._src import old\n  old",
            "jax.jit",
            "class A:\n import jax\n def f():\n  import jax\n  jax.jit",
        ),
        (
            "class A:\n from jax._src import old\n def f(self): self.old\n old",
            "jax.jit",
            "class A:\n import jax\n from jax._src import old\n def f(self): self.old\n jax.jit",
        ),
        (
            "import os\nos.setup()\nfrom jax._src import a, old\nold",
            "jax.jit",
            "import os\nos.setup()\nimport jax\nfrom jax._src import a\njax.jit",
        ),
    ],
)
def test_imports_follow_the_file(tree, before, dotted, after):
    result = edited(tree, before, "old", lambda builder, module, node: builder.rename(module, node, dotted))
    assert result == after


@pytest.mark.parametrize(
    ("top", "is_needed"),
    [
        ("import jax", False),
        ("import jax.numpy", False),
        ("import jax.numpy as jnp", True),
        ("if x:\n    import jax", True),
        ("import jax\ndel jax", True),
    ],
)
def test_a_function_keeps_the_package_of_a_dotted_import_only_if_it_must(tree, top, is_needed):
    before = f"{top}\ndef f():\n    import jax._src.old\n    jax._src.old"
    result = edited(tree, before, "old", lambda b, m, n: b.rename(m, n, "jax.jit"))
    assert result == f"{top}\ndef f():\n" + "    import jax\n" * is_needed + "    jax.jit"


def test_an_import_made_through_global_is_no_place_for_another(tree):
    source = "def load():\n    global old\n    from jax._src import old\nload()\nold"
    with pytest.raises(Declined, match="another function imports old"):
        edited(tree, source, "old", lambda b, m, n: b.rename(m, n, "jax.jit"))


def test_an_import_that_another_module_uses_stays(tree):
    tree.write({"b.py": "from a import old\n"})
    result = edited(tree, "from jax._src import old\nold", "old", lambda b, m, n: b.rename(m, n, "jax.jit"))
    assert result == "import jax\nfrom jax._src import old\njax.jit"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("f(a, gone, b)", "f(a, b, new=1)"),
        ("f((a), (gone))", "f((a), new=1)"),
        ("f(gone)", "f(new=1)"),
        ("(f)(gone, a,)", "(f)(a, new=1,)"),
        ("f(a,\n  gone)", "f(a, new=1)"),
        ("f(gone,\n  a)", "f(a, new=1)"),
        ("f(\n    a,  # stays\n    gone,\n)", "f(\n    a,  # stays\n    new=1,\n)"),
        ("f(\n    a, gone,\n    b\n)", "f(\n    a,\n    b,\n    new=1\n)"),
    ],
)
def test_arguments_keep_their_layout(tree, before, after):
    def edit(builder, module, node):
        builder.edit_arguments(module, module.enclosing(node, ast.Call), remove=[node], append=["new=1"])

    assert edited(tree, before, "gone", edit) == after


def test_a_result_that_does_not_parse_is_declined(tree):
    with pytest.raises(Declined, match="cannot be parsed"):
        edited(tree, "old\n", "old", lambda builder, module, node: builder.replace(module, node, "("))
