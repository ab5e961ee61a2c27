"""The recipe engine, driven through a project's own recipes."""

import pytest
from harness import code

import jaxfix

PRELUDE = "import functools\nimport jax\nimport jax.numpy as jnp\nimport lib\n"


def apply(tree, recipe, source):
    """The source after the fixes, and the reason codes of what is left."""
    tree.write({"r.toml": f"format = 1\n[[change]]\n{recipe}", "a.py": PRELUDE + code(source) + "\n"})
    report = jaxfix.fix_paths(
        tree.root, write=True, recipes=[tree.root / "r.toml"], select=["project-recipe"]
    )
    assert not report.errors
    left = [finding.reason for finding in report.findings if not finding.fixed]
    return tree.read("a.py").removeprefix(PRELUDE).removesuffix("\n"), left


SWAP = 'before = "lib.f(a, b=2, ...)"\nafter = "lib.g(b, a, ...)"'
KEYWORD = 'before = "lib.f(a, b=None, c=None)"\nwhen.b = "given"\n'
WRAP = 'before = "lib.f(a)"\nafter.a = "jax.numpy.asarray(a)"\nwhen.a = '
DELETE = 'before = "lib.f(...)"\nafter = ""'


@pytest.mark.parametrize(
    ("recipe", "before", "after"),
    [
        (SWAP, "lib.f(b=y, a=x)", "lib.g(y, x)"),
        (SWAP, "lib.f(x)", "lib.g(2, x)"),
        (SWAP, "lib.f(x, y, *rest, k=1, **more)", "lib.g(y, x, *rest, k=1, **more)"),
        (SWAP, "lib.f(x for x in y)", "lib.g(2, (x for x in y))"),
        (SWAP, "lib.f(lib.f(x))", "lib.g(2, lib.g(2, x))"),
        ('before = "lib.f(a, b=0)"\nafter = "lib.g(a, axis=b)"', "lib.f(x)", "lib.g(x)"),
        ('before = "lib.f(a)"\nafter = "a.T + 1"', "-lib.f(x + y)", "-((x + y).T + 1)"),
        ('before = "lib.f(a)"\nafter = "a"', "2 * lib.f(x + y)", "2 * (x + y)"),
        ('before = "lib.f(a)"\nafter = "[s + a for s in a]"', "lib.f(s)", "[s_2 + s for s_2 in s]"),
        ('before = "lib.{A,B}"\nafter = "-jax.numpy.inf"', "lib.A ** lib.B", "(-jnp.inf) ** (-jnp.inf)"),
        ("before = 'lib.f(a)'\nafter = 'lib.g(a, \"k\")'", "lib.f('x')", "lib.g('x', 'k')"),
        (KEYWORD + 'after.b = ""', "lib.f(x, y, z)", "lib.f(x, c=z)"),
        (KEYWORD + 'after.b = "n=b"', "lib.f(x,  # why\n      b=y)", "lib.f(x,  # why\n      n=y)"),
        (KEYWORD + 'after.b = "n=b"', "functools.partial(lib.f, b=1)", "functools.partial(lib.f, n=1)"),
        ('before = "lib.f(a, k=0)"\nto = "lib.g"\nafter.k = "1"', "lib.f(x)", "lib.g(x, k=1)"),
        (WRAP + '"list"', "v = [1]\nlib.f(v)", "v = [1]\nlib.f(jnp.asarray(v))"),
        (WRAP + '"list"', "def f(v): lib.f(v)\nf([1])", "def f(v): lib.f(jnp.asarray(v))\nf([1])"),
        (WRAP + '"list"\neach = "a"', "lib.f([[1], jnp.ones(1)])", "lib.f([jnp.asarray([1]), jnp.ones(1)])"),
        (
            WRAP + '"== 1 | matches ^a"',
            "lib.f(1), lib.f('ab')",
            "lib.f(jnp.asarray(1)), lib.f(jnp.asarray('ab'))",
        ),
        (WRAP + '"from .init"', "lib.f(m.init()['p'])", "lib.f(jnp.asarray(m.init()['p']))"),
        (
            WRAP + '"holds instance lib.*Layer"',
            "lib.f({1: [lib.Layer()]})",
            "lib.f(jnp.asarray({1: [lib.Layer()]}))",
        ),
        (
            'before = "x.old(n)[0]"\nafter = "x.new(n)"\nwhen.x = ["array", "shape (1,)", "dtype floating"]',
            "jnp.ones(1).old(2)[0]",
            "jnp.ones(1).new(2)",
        ),
        (
            'before = "a, b = x.step()"\nafter = "b = x.step()\\na = b.flag"\nwhen.x = "instance lib.Stop"',
            "if c:\n    done, s = lib.Stop().step()",
            "if c:\n    s = lib.Stop().step()\n    done = s.flag",
        ),
        (DELETE, "lib.f()\nx = 1", "x = 1"),
        (DELETE, "@lib.f()\ndef g(): ...", "def g(): ..."),
        (DELETE, "with lib.f():\n    x = lib.y", "x = lib.y"),
        (DELETE, "with lib.f(), b:\n    x = lib.y", "with b:\n    x = lib.y"),
    ],
)
def test_rewrites(tree, recipe, before, after):
    kept = "\nlib.kept"
    assert apply(tree, recipe, before + kept) == (after + kept, [])


@pytest.mark.parametrize(
    ("recipe", "source", "reasons"),
    [
        (SWAP, "lib.f(*args)", []),
        (SWAP, "lib = Other()\nlib.f(x)", []),
        (SWAP, "lib.f(first(), second())", ["evaluation-order"]),
        (KEYWORD + 'after.b = "c=b"', "lib.f(x, b=1, c=2)", ["given-twice"]),
        (WRAP + '"list"', "lib.f(unknown), lib.f(jnp.ones(2))", []),
        (WRAP + '"list"\nif_unknown = "report"', "lib.f(unknown)", ["value-unknown"]),
        (WRAP + '"list"', "def f(v): lib.f(v)\nf([1]), f(jnp.ones(1))", ["value-varies"]),
        (WRAP + '"== None"', "def f(v):\n    if v is not None: lib.f(v)\nf(None), f(1)", []),
        (DELETE, "x = lib.f()", ["result-used"]),
        ('before = "lib.f()"\nuse = ".level"', "t = lib.f()\nt.level\nlib.f().other", ["needs-judgement"]),
        ('before = "lib.f()"\nuse = "passed .compile"', "t = lib.f()\nb.compile(t)", ["needs-judgement"]),
        ('before = "lib.f()"\nafter = "jax.tree_map()"', "lib.f()", ["successor-missing"]),
    ],
)
def test_leaves(tree, recipe, source, reasons):
    assert apply(tree, recipe, source) == (source, reasons)


def test_a_change_with_an_option_is_one_finding_for_the_project(tree):
    recipe = 'format = 1\n[[change]]\nbefore = "lib.f()"\noption = "old_f"'
    tree.write({"r.toml": recipe, "a.py": "import lib\nlib.f(), lib.f()\n", "b.py": "import lib\nlib.f()\n"})
    (finding,) = tree.findings("--recipes", "r.toml")
    assert "3 places" in finding["message"]
    assert tree.write({"c.py": "configure('old_f')\n"}).findings("--recipes", "r.toml") == []


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('after = "x"', "no `before`"),
        ('before = "lib.f(a"', "is not a name followed by"),
        ('before = "lib.f(a=1, b)"', "default"),
        ('before = "lib.f(a, a)"', "twice"),
        ('before = "lib.f(a)"\nafter = "g(a)"', "g is neither"),
        ('before = "lib.f(a)"\nafter = "a +"', "invalid syntax"),
        ('before = "lib.f(a)"\nafter = "import os"', "not one expression"),
        ('before = "lib.f(a)"\nafter.b = "1"', "b is not a variable"),
        ('before = "lib.f(a)"\nafter.a = "list(a)"', "would match again"),
        ('before = "lib.f(a)"\nwhen.a = "big"', "unknown condition"),
        ('before = "lib.f(a)"\nwhen.a = "of big"', "unknown condition"),
        ('before = "lib.f(a)"\nwhen.a = "holds given"', "unknown condition"),
        ('before = "lib.f(a)"\nwhen.a = "length (1,)"', "unknown condition"),
        ('before = "lib.f(a)"\nwhen.a = "of shape 1"', "needs a tuple"),
        ("before = \"lib.f(a)\"\nwhen.a = \"== open('made', 'w')\"", "malformed"),
        ('before = "lib.f(a)"\nunsafe = "yes"', "true or false"),
        ('before = "lib.f(a)"\nfilter = "("', "unterminated"),
        ('before = "lib.f(a)"\naftr = "a"', "unknown field"),
    ],
)
def test_a_bad_recipe_is_an_error_with_its_file_and_entry(tree, entry, cause):
    files = {"r.toml": f'format = 1\n[[one]]\nbefore = "lib.g"\n[[one]]\n{entry}', "a.py": ""}
    run = tree.write(files).run("--recipes", "r.toml")
    assert run.status == 2 and "r.toml: [[one]], entry 2: " in run.stderr and cause in run.stderr
    assert tree.files().keys() == files.keys()


@pytest.mark.parametrize(
    ("text", "cause"),
    [(b"", "no format"), (b"format = 2", "format 2"), (b"[", "not valid TOML"), (b"\xff", "as UTF-8")],
)
def test_a_bad_file_is_an_error(tree, text, cause):
    run = tree.write({"r.toml": text, "a.py": ""}).run("--recipes", "r.toml")
    assert run.status == 2 and "r.toml" in run.stderr and cause in run.stderr
