"""The importer and the argument edits."""

import ast
import re
import subprocess
import sys

import pytest

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing.applying import apply_fixes
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.diff import unified_diff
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


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = gone(a if b else c)", "y = a if b else c"),
        ("gone(a if b else c) if d else e", "(a if b else c) if d else e"),
        ("gone(lambda: 1)()", "(lambda: 1)()"),
        ("f(gone(a\n + b))", "f(a\n + b)"),
        ("y = gone(a\n + b)", "y = (a\n + b)"),
    ],
)
def test_an_argument_takes_the_place_of_its_call(tree, before, after):
    def edit(builder, module, node):
        builder.unwrap(module, call := module.parent(node), call.args[0])

    assert edited(tree, before, "gone", edit) == after


def test_a_result_that_does_not_parse_is_declined(tree):
    with pytest.raises(Declined, match="cannot be parsed"):
        edited(tree, "old\n", "old", lambda builder, module, node: builder.replace(module, node, "("))


def renamed(tree, source, dotted="jax.jit", line_length=None):
    """With every `old` made another name."""
    project = Project([str(tree.write({"a.py": source}).root)])
    module, builder = project.load(str(tree.root / "a.py")), FixBuilder(project, line_length)
    for node in module.occurrences("old"):
        if isinstance(node, ast.Name):
            builder.rename(module, node, dotted)
    return apply_fixes(project, [builder.build()])[module.path].after.raw.decode()


@pytest.mark.parametrize(
    ("dotted", "after"),
    [
        ("jax.jit", "import os\n\nimport flax\nimport jax\nimport numpy\n\nfrom . import b\n"),
        ("jax.jit", "import os\n\nimport jax\n\nimport mine\n"),
        ("jax.jit", "import flax\nimport jax\nimport numpy\nfrom jax.lax import psum\n"),
        ("jax.jit", "from flax import nnx\nimport jax\nfrom jax.lax import psum\nimport numpy\n"),
        ("jax.export.export", "import jax\nimport jax.export\nimport numpy\n"),
    ],
)
def test_a_new_import_is_sorted_in(tree, dotted, after):
    before = re.sub(r"import jax.export\n" if "export" in dotted else r"import jax\n\n?", "", after)
    assert renamed(tree.write({"mine.py": ""}), before + "old\n", dotted).startswith(after)


@pytest.mark.parametrize(
    "user",
    [
        {"a.py": "x = None  # type: old.Name"},
        {"a.py": '"""\n>>> old(1)\n"""'},
        {"test_a.py": 'mock.patch("a.old.f")'},
        {"a.py": 'mock.patch(__name__ + ".old")'},
        {"a.py": 'mock.patch(f"{__name__}.old")'},
        {"test_a.py": 'import a as model\nmocker.spy(model, "old")'},
        {"test_a.py": 'monkeypatch.setattr(a, "old", f)'},
    ],
)
def test_an_import_that_only_text_uses_stays(tree, user):
    source = "from jax._src import old\nold\n" + user.get("a.py", "")
    assert "import old" in renamed(tree.write(user), source)


def test_pragmas_stay(tree):
    source = "f()\nfrom jax._src import old  # noqa: E402\nold\n"
    assert renamed(tree, source) == "f()\nimport jax  # noqa: E402\njax.jit\n"
    source = "y = old(\n    1,  # noqa: X1\n) + 1\n"
    result = edited(tree, source, "old", lambda b, m, n: b.replace(m, m.parent(n), "new(1)"))
    assert result == "y = new(1) + 1  # noqa: X1\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("from typing import Union\nx: Union[old, jax.Array]", "x: jax.Array"),
        ("x: typing.Union[old, int, old]", "x: typing.Union[jax.Array, int]"),
        ("x: 'Union[old, jax.Array]'", "x: 'jax.Array'"),
        ("x: old | None | old", "x: jax.Array | None"),
        ("isinstance(x, (jax.Array, old))", "isinstance(x, jax.Array)"),
        ("x: tuple[old, old]", "x: tuple[jax.Array, jax.Array]"),
    ],
)
def test_types_that_become_one_are_written_once(tree, before, after):
    assert renamed(tree, f"import jax\n{before}\n", "jax.Array") == f"import jax\n{after}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = old(first, second)  # why", "y = jax.device_put(\n    first, second\n)  # why"),
        (
            "old(lambda a, b: a, secondary)",
            "jax.device_put(\n    lambda a, b: a, secondary\n)",
        ),
        (
            "f(old, old, lambda a, b: a)",
            "f(\n    jax.device_put,\n    jax.device_put,\n    lambda a, b: a,\n)",
        ),
        ("f(\n    old, old,\n)", "f(\n    jax.device_put,\n    jax.device_put,\n)"),
        ("def f(a=old, b=2) -> t[int]:\n  0", "def f(\n    a=jax.device_put, b=2\n) -> t[int]:\n  0"),
        ("y = old, old, 'a'", "y = (\n    jax.device_put,\n    jax.device_put,\n    'a',\n)"),
        (
            "if a:\n  0\nelif old(first, second):\n  0",
            "if a:\n  0\nelif jax.device_put(\n    first, second\n):\n  0",
        ),
        ("@old(first, second, 3)\ndef f(): 0", "@jax.device_put(\n    first, second, 3\n)\ndef f(): 0"),
        ("if a:\n\told(first, second)", "if a:\n\tjax.device_put(\n\t\tfirst, second\n\t)"),
        (
            "f(a,b,\n  old(first, second),\n  c,d)",
            "f(a,b,\n  jax.device_put(\n      first, second\n  ),\n  c,d)",
        ),
        (
            "y = a, \\\n  old(b, c, d, e, g), \\\n  f",
            "y = (\n    a,\n    jax.device_put(\n        b, c, d, e, g\n    ),\n    f,\n)",
        ),
        (
            "def f(\n  a: int = 1, b: int = old,\n):\n  0",
            "def f(\n    a: int = 1,\n    b: int = jax.device_put,\n):\n  0",
        ),
        ("old(a,\n    second_argument_1)", "jax.device_put(\n    a, second_argument_1\n)"),
        ("y = (\n  old(first, second)\n  )", "y = (\n  jax.device_put(\n      first, second\n  )\n  )"),
        ("old(first, second, '''\n''')", "jax.device_put(first, second, '''\n''')"),
        ("y = old(first, second)  # noqa", "y = jax.device_put(first, second)  # noqa"),
        ("y = old(it_was, too_long, before)", "y = jax.device_put(it_was, too_long, before)"),
        ('y = f"{old(first, second)}"', 'y = f"{jax.device_put(first, second)}"'),
    ],
)
def test_a_line_pushed_past_the_limit_is_wrapped(tree, before, after):
    assert renamed(tree, f"import jax\n{before}\n", "jax.device_put", 30) == f"import jax\n{after}\n"


@pytest.mark.parametrize(
    ("settings", "sample", "step"),
    [
        ("[tool.ruff]\nindent-width = 2", "", "  "),
        ("[tool.pyink]\npyink-indentation = 2", "", "    "),
        ("[tool.ruff]", "g(\n  1,\n)\n", "  "),
        ("[tool.ruff]\nindent-width = 2", "g(\n    1,\n)\n", "    "),
    ],
)
def test_wrapped_lines_hang_as_the_files_own_do(tree, settings, sample, step):
    arguments = "function, first_tree, other_tree"  # with a step of two, they just fit
    head = f"import jax\n{sample}if a:\n"
    files = {
        "pyproject.toml": f"{settings}\nline-length = 36",
        "a.py": f"{head}  jax.tree_map(f, first_tree)\n",
    }
    tree.write(files | {"b.py": f"{head}  jax.tree_map(\n  {step}{arguments}\n  )\n"}).run()
    assert tree.read("a.py") == f"{head}  jax.tree_util.tree_map(\n  {step}f, first_tree\n  )\n"
    assert arguments in tree.read("b.py")


@pytest.mark.parametrize(
    "source",
    [
        "x = jax.tree_map(function, first_tree, second_tree)  # fits\n",
        "f(\n    a,  # type: ignore\n    jax.tree_map(function, first_tree, second_tree, third),\n)\n",
        'f = jax.jit(g, backend="cpu")\n',
        "from jax import ShapedArray, lax\nfrom jax import numpy as np\n\nShapedArray\n",
        "from jax.experimental import stax\nfrom jax.example_z import z\n\nstax\n",
        "from jax.abstract_arrays import ShapedArray\nfrom jax.b import b\n\nShapedArray\n",
    ],
)
@pytest.mark.parametrize("width", [2, 4])
def test_what_ruff_has_formatted_and_sorted_stays_so(tree, source, width):
    def tidied():
        for arguments in (["check", "--select", "I", "--fix"], ["format"]):
            subprocess.run([sys.executable, "-m", "ruff", *arguments, "-qn"], cwd=tree.root, check=True)
        return tree.read("a.py")

    tree.write(
        {"ruff.toml": f"line-length = 60\nindent-width = {width}", "a.py": f"import jax\n{source}if a:\n 0"}
    )
    before = tidied()
    tree.run("--unsafe-fixes")
    assert before != tree.read("a.py") == tidied()


def test_an_added_function_takes_the_files_quotes(tree):
    tree.write({"a.py": "import jax\njax.device_put_replicated(1, jax.devices('cpu'))\n"}).run()
    assert "('devices',)" in tree.read("a.py") and tree.read("a.py").count('"') == 6
    tree.write({"a.py": "import jax  # it's old\njax.device_put_replicated(1, jax.devices())\n"}).run()
    assert '("devices",)' in tree.read("a.py")


def test_no_line_is_wrapped_while_the_formatter_is_off(tree):
    line = "y = old(first,   second)\n"
    result = renamed(tree, f"import jax\n# fmt: off\n{line}# fmt: on\n{line}", "jax.device_put", 30)
    assert result.count("jax.device_put(first,   second)") == result.count("jax.device_put(\n") == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("old(a,\n    # why\n    b)", "jax.jit(a,\n        # why\n        b)"),
        ("f(old(a,\n      b),\n  c)", "f(jax.jit(a,\n          b),\n  c)"),
        (
            "old(a,\n    g(b,\n      c), [\n        d])",
            "jax.jit(a,\n        g(b,\n          c), [\n            d])",
        ),
        ("old(\n    a)", "jax.jit(\n    a)"),
        ("y = old(a,\n    b)", "y = jax.jit(a,\n    b)"),
        ("old(a,\n    '''\n    ''')", "jax.jit(a,\n        '''\n    ''')"),
    ],
)
def test_lines_that_stood_under_a_bracket_follow_it(tree, before, after):
    assert renamed(tree, f"import jax\n{before}\n") == f"import jax\n{after}\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("y = f(\n    old.long_name, second_one\n)", "y = f(jax.jit, second_one)"),
        ("y = f(\n  old.long_name, second_one\n)", "y = f(\n  jax.jit, second_one\n)"),
    ],
)
def test_only_what_was_formatted_is_joined_again(tree, before, after):
    project = Project([str(tree.write({"a.py": f"{before}\n"}).root)])
    module, builder = project.load(str(tree.root / "a.py")), FixBuilder(project, 30)
    builder.replace(module, *module.occurrences("long_name"), "jax.jit")
    assert apply_fixes(project, [builder.build()])[module.path].after.raw.decode() == f"{after}\n"


def test_gaps_that_two_removals_bring_together_become_one(tree):
    def edit(builder, module, node):
        for statement in module.tree.body[1:3]:
            builder.remove_statement(module, statement)

    assert edited(tree, "a\n\nold\nb\n\n\nc\n", "old", edit) == "a\n\n\nc\n"


def test_a_long_import_gets_brackets(tree):
    result = renamed(tree, "from jax.lax import cond, scan\nold\n", "jax.lax.psum", 30)
    assert result == "from jax.lax import (\n    cond,\n    psum,\n    scan,\n)\npsum\n"


def test_a_diff_of_many_equal_cells_shows_only_the_changed_lines():
    cell = b'  {\n   "cell_type": "code",\n   "metadata": {},\n   "outputs": [],\n   "source": "%b"\n  },\n'
    patch = unified_diff("a.ipynb", cell % b"old" * 3000, b"top\n" * 400 + cell % b"new" * 3000)
    assert (patch.count(b"\n-"), patch.count(b"\n+")) == (3000, 3401)
