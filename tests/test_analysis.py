"""Names, constants, modules and calls."""

import ast

import pytest
from harness import probe

from jaxfix.codemods.analysis.calls import invocations
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Const, possibilities


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("import jax.numpy as xp\nprobe(xp.sum)", "jax.numpy.sum"),
        ("import jax.numpy\nalias = jax.numpy\nprobe(alias.sum)", "jax.numpy.sum"),
        ("def f():\n    from jax import lax\n    return lambda: probe(lax.psum)", "jax.lax.psum"),
        ("from jax import lax\nclass A:\n    lax = 1\n    def f(self): probe(lax)", "jax.lax"),
        ("from jax import lax\ndef f(lax=probe(lax)): pass", "jax.lax"),
        ("from jax import lax\n[lax for lax in probe(lax)]", "jax.lax"),
        ("from jax import lax\nprobe(lax)\nlax = 1", "jax.lax"),
        ("from jax.lax import *\nprobe(psum)", "jax.lax.psum"),
        ("probe(pl.BlockSpec)", "jax.experimental.pallas.BlockSpec"),
        ("from jax import lax\ndef f(lax): probe(lax)", ""),
        ("from jax import lax\ndef f():\n    probe(lax)\n    lax = 1", ""),
        ("from jax import lax\n[probe(lax) for lax in xs]", ""),
        ("from jax import lax\nif (lax := 3): probe(lax)", ""),
        ("from jax import lax\ndef f():\n    global lax\n    lax = 1\nprobe(lax)", ""),
        ("from jax import lax\nfor _ in xs:\n    probe(lax)\n    lax = 1", ""),
        ("from jax import lax\nmatch x:\n    case [lax]: probe(lax)", ""),
        ("from .jax import lax\nprobe(lax)", ""),
    ],
)
def test_names_resolve_through_scopes(tree, source, name):
    analysis, expr = probe(tree, source)
    assert analysis.name(expr) == name


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("N = 3 * 4\nprobe(-(-N // 5))", {3}),
        ("a, (b, *_, c) = 1, (2, 3, 4)\nprobe(a + b + c)", {7}),
        ("T = {'k': (1, 2)}\nprobe(T['k'][-1])", {2}),
        ("def f(a, b=2, *, c=3): return a * b + c\nprobe(f(5, c=1))", {11}),
        ("from functools import partial\ndef f(a, b): return a - b\nprobe(partial(f, b=1)(5))", {4}),
        ("def f(a):\n    if a > 1:\n        return 'big'\n    return 'small'\nprobe(f(0))", {"small"}),
        ("class A:\n    K = 2\n    def __init__(self, n): self.n = n * self.K\nprobe(A(4).n)", {8}),
        ("from dataclasses import dataclass\n@dataclass\nclass A:\n    n: int = 1\nprobe(A(5).n)", {5}),
        ("x = 1\nif c:\n    x = 2\nprobe(x)", {1, 2}),
        ("x = 0\nif c:\n    x = 1\nelse:\n    probe(x)", {0}),
        ("x = 0\nif c:\n    x = 1\nelse:\n    x = 2\nprobe(x)", {1, 2}),
        ("for _, n in zip(xs, [4, 8]): probe(n)", {4, 8}),
        ("xs = [1]\nxs.append(2)\nprobe(len(xs))", {2}),
        ("def f():\n    n = 1\n    def g():\n        nonlocal n\n        n = 2\n    probe(n)", {1, 2}),
        ("def f(n): return f(n)\nprobe(f(1))", {None}),
        ("probe(9 ** 9 ** 9 ** 9)", {None}),
        ("probe(1 // 0)", {None}),
    ],
)
def test_constants_fold(tree, source, values):
    analysis, expr = probe(tree, source)
    options = possibilities(analysis.value(expr))
    assert {option.value if isinstance(option, Const) else None for option in options} == values


@pytest.mark.parametrize(
    ("name", "statement", "files"),
    [
        ("main.py", "from sizes import N", {"sizes": "N = 7"}),
        ("tests/t.py", "from lib.sizes import N", {"src__lib__sizes": "N = 7"}),
        ("ns/a/m.py", "from ..b import sizes\nN = sizes.N", {"ns__b__sizes": "N = 7"}),
        ("main.py", "from a import *", {"a": "from b import *", "b": "from a import *\nN = 7"}),
        ("apps/one/m.py", "import lib.sizes\nN = lib.sizes.N", {"libs__x__src__lib__sizes": "N = 7"}),
    ],
)
def test_modules_load_in_any_layout(tree, name, statement, files):
    analysis, expr = probe(tree, f"{statement}\nprobe(N)", name, **files)
    assert analysis.constant(expr) == 7


def test_a_local_file_never_stands_in_for_jax(tree):
    analysis, expr = probe(tree, "import jax\nprobe(jax.jit)", jax="jit = 1")
    assert analysis.name(expr) == "jax.jit"


@pytest.mark.parametrize(
    ("call", "through"),
    [
        ("jax.jit(jax.vmap(f))(1)", ["jax.jit", "jax.vmap"]),
        ("functools.partial(jax.jit, inline=True)(f)(1)", ["jax.jit"]),
        ("jax.lax.switch(0, [f], 1)", ["jax.lax.switch"]),
        ("jax.jit(f).lower(1)", [".lower", "jax.jit"]),
        ("Box(f).held(1)", []),
    ],
)
def test_calls_are_followed_through_transforms(tree, call, through):
    box = "class Box:\n    def __init__(self, held): self.held = held"
    analysis, expr = probe(tree, f"import functools, jax\ndef f(x): pass\n{box}\nprobe({call})")
    (invocation,) = invocations(analysis, expr)
    assert invocation.function.name == "f"
    assert [layer.name for layer in invocation.through] == through
    assert analysis.constant(invocation.frame.arguments["x"]) == 1


def test_callers_are_found_through_re_exports_and_aliases(tree):
    tree.write(
        {"p/__init__.py": "from .a import f as g", "use.py": "import p, jax\nh = jax.jit(p.g)\nh(1)\nk(p.g)"}
    )
    analysis, expr = probe(tree, "def f(x): probe(x)", "p/a.py")
    found = callers(analysis, expr.module, expr.module.enclosing(expr.node, ast.FunctionDef))
    assert [call.frame.site.text for call in found.invocations] == ["h(1)"]
    assert [use.text for use in found.escapes] == ["p.g"]


@pytest.mark.parametrize(
    ("body", "is_spared"),
    [
        ("try:\n    f = jax.tree.map\nexcept AttributeError:\n    f = OLD", True),
        ("try:\n    f = OLD\nexcept AttributeError:\n    f = jax.tree.map", True),
        ("f = jax.tree.map if hasattr(jax, 'tree') else OLD", True),
        ("f = getattr(jax, 'tree', None) or OLD", True),
        ("IS_EARLY = jax.__version_info__ < (0, 4)\nif IS_EARLY:\n    f = OLD", True),
        ("if Version(jax.__version__) < Version('0.4'):\n    f = OLD", True),
        ("def g():\n    if hasattr(jax, 'tree'):\n        return jax.tree.map\n    return OLD", True),
        ("with contextlib.suppress(AttributeError):\n    f = OLD", True),
        ("with pytest.raises(AttributeError):\n    OLD", True),
        ("try:\n    from jax import linear_util\nexcept ImportError:\n    pass", True),
        ("try:\n    from jax import api\nexcept ImportError:\n    f = g\nelse:\n    f = OLD", True),
        ("if not find_spec('jax.extend'):\n    f = OLD", True),
        ("@skipIf(jax.__version_info__ >= (0, 6), 'gone')\ndef test():\n    OLD", True),
        ("def g():\n    if jax.__version_info__ >= (0, 6):\n        raise Gone\n    OLD", True),
        ("def g():\n    if jax.__version__ < MINIMUM:\n        raise TooOld\n    OLD", False),
        ("@skipIf(jax.__version_info__ < (0, 4), 'too old')\ndef test():\n    OLD", False),
        ("with pytest.raises(ValueError):\n    OLD(f, x)", False),
        ("if Version(jax.__version__) >= Version('0.4'):\n    f = OLD", False),
        ("try:\n    f = jax.tree_multimap\nexcept AttributeError:\n    f = OLD", False),
        ("try:\n    import jax as j\nexcept ImportError:\n    j = None\nj.tree_map", False),
        ("if jax.__version_info__ >= (0, 4):\n    f = OLD", False),
        ("if sys.version_info < (3, 9):\n    f = OLD", False),
        ("if hasattr(model, 'params'):\n    f = OLD", False),
        ("try:\n    import jax\n    f = OLD\nexcept ImportError:\n    f = None", False),
        ("try:\n    OLD(f, x)\nexcept Exception:\n    log()", False),
        ("try:\n    y = OLD(f, x)\nexcept Exception:\n    y = jax.numpy.zeros(3)", False),
    ],
)
def test_guards(tree, body, is_spared):
    tree.write({"a.py": "import jax, sys\n" + body.replace("OLD", "jax.tree_map")})
    assert bool(tree.findings()) != is_spared


@pytest.mark.parametrize(
    "use", ["from middle import total\ntotal(x, 'i')\n", "import middle\nmiddle.total(x, 'i')\n"]
)
def test_the_filter_sees_a_name_renamed_two_modules_away(tree, use):
    far = "from jax._src.lax.parallel import unreduced_psum as total\n"
    project = Project(
        [str(tree.write({"far.py": far, "middle.py": "from far import total\n", "a.py": use}).root)]
    )
    skim = skim_of(project, str(tree.root / "a.py"))
    assert skim.may_borrow(("reduced",)) and not skim.may_borrow(("compute_on",))
