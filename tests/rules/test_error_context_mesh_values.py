"""Two meshes are told apart wherever a project keeps them, and no way of reaching a check loses its error."""

import json

import pytest
from error_context_mesh_texts import CLEAR, HEAD, USE, analysed, in_function, verdict
from harness import code, fix

MAKE = """
import collections, dataclasses, types, typing
def make(names):
    return jax.make_mesh((8,), names)
"""
CONFIG = (
    "@dataclasses.dataclass\nclass C:\n    axes: tuple = dataclasses.field(default_factory=lambda: ('b',))\n"
)
PAIR = "class Pair(typing.NamedTuple):\n    one: Mesh\n    two: Mesh\n"
HOLDER = """
class Base:
    def __init__(self, mesh):
        self.mesh = mesh
    def put(self, mesh):
        self.mesh = mesh
"""
ENUM = "class Kind(enum.Enum):\n    ONE = {0!r}\n    def mesh(self):\n        return make((self.value,))\n"

# Some statements, and then an expression for a mesh whose axis is `b`.
HOLDERS = {
    "a default factory": (CONFIG, "make(C().axes)"),
    "a changed copy": (CONFIG.replace("'b'", "'c'"), "make(dataclasses.replace(C(), axes=('b',)).axes)"),
    "a namespace": ("", "make(types.SimpleNamespace(axes=('b',)).axes)"),
    "attributes set one by one": ("c = types.SimpleNamespace()\nc.axes = ('b',)", "make(c.axes)"),
    "an unpacked named tuple": (PAIR + "_, m = Pair(None, two=make(('b',)))", "m"),
    "a namedtuple": ("T = collections.namedtuple('T', 'size axes')", "make(T(8, ('b',)).axes)"),
    "super": (
        HOLDER + "class Sub(Base):\n    def __init__(self):\n        super().__init__(make(('b',)))",
        "Sub().mesh",
    ),
    "a setter": (HOLDER + "held = Base(A)\nheld.put(make(('b',)))", "held.mesh"),
    "a global": (
        "def start(axes):\n    global MESH\n    MESH = make(axes)\n"
        "MESH = None\ndef get():\n    return MESH\nstart(('b',))",
        "get()",
    ),
    "getattr": ("", "make(getattr(types.SimpleNamespace(axes=('b',)), 'axes'))"),
    "get": ("", "make({'k': ('b',)}.get('k'))"),
    "merged tables": ("base = {'k': None}", "make(({**base, 'k': ('b',)} | {'j': 0})['k'])"),
    "a filled table": ("table = {}\ntable['k'] = ('b',)", "make(table['k'])"),
    "a table filled in a branch": (
        "def new(on):\n    k = dict(devices=None)\n    if on:\n        k['axis_names'] = ('b',)\n"
        "    return jax.make_mesh((8,), **k)",
        "new(True)",
    ),
    "zip": ("names, sizes = zip(*{'b': 8}.items())", "make(names)"),
    "text": ("", "make(tuple(('%s' % '{}'.format('b')).split(',')))"),
    "an enum's method": (ENUM.format("b"), "Kind.ONE.mesh()"),
}


@pytest.mark.parametrize(("setup", "mesh"), HOLDERS.values(), ids=HOLDERS)
def test_a_mesh_is_read_from_its_holder(setup, mesh):
    body = f"{USE}{MAKE}{setup}\nuse(A, x)\nuse({mesh}, x)\n"
    assert verdict(body) == "safe"
    assert verdict(body.replace("'b'", "'a'")) == "silent"


def test_meshes_from_a_generator():
    meshes = "def meshes():\n    for m in A, B:\n        yield m\n"
    assert verdict(in_function(meshes + "for m in meshes():\n    use(m, x)")) == "safe"


def test_the_environment_switches_checks_on_only_before_jax_is_imported():
    option = "import os\nos.environ['JAX_ERROR_CHECKING_BEHAVIOR_NAN'] = 'raise'\n"
    head = HEAD.replace("from jax._src.numpy.error import error_checking_behavior\n", "")
    loop = "for m in A, B:\n    with jax.set_mesh(m):\n        jnp.log(x)\n        raise_if_error()\n"
    assert fix(option + head + loop)[1] and not fix(head + option + loop)[1]


def method(definition, decorator=""):
    return f"@dataclasses.dataclass\nclass M:\n    {decorator}\n    def {definition}: return jitted(X)\n"


# Definitions, and a statement that reaches a cached check through them.
HIDDEN = {
    "a method of an unknown object": (method("step(self)"), "flag.step()"),
    "a property": (method("value(self)", "@property"), "M().value"),
    "indexing": (method("__getitem__(self, key)"), "M()[0]"),
    "iteration": (method("__iter__(self)"), "for _ in M(): pass"),
    "__post_init__": (method("__post_init__(self)"), "M()"),
    "an unknown decorator": ("import lib\n@lib.compiled\ndef f(x):\n    check(x)\n", "f(x)"),
    "an unknown transform": ("import lib\nf = lib.transform(check)\n", "f.run(x)"),
    "a keyword of JAX": ("", "jax.lax.platform_dependent(x, default=check)"),
    "a backward rule": (
        "f = jax.custom_vjp(abs)\nf.defvjp(None, lambda _, g: check(g))\n",
        "jax.jit(jax.grad(f))(x)",
    ),
    "recursion": ("def f(x, top):\n    return jax.jit(f)(x, False) if top else check(x)\n", "f(x, True)"),
    "a registry": ("", "flag.get('op')(x)"),
    "a method that is jitted later": (
        "class M:\n    def f(self, x):\n        check(x)\nm = M()\nm.f = jax.jit(m.f)\n",
        "m.f(x)",
    ),
    "a mere mention of clearing": ("", "print('no jax.clear_caches()', jitted(x))"),
}


def twice(*statements):
    """A function whose one block is entered under both meshes, so that it has to get the context."""
    block = "".join(f"        {statement}\n" for statement in statements)
    main = "def main(x, flag):\n    run(A, x, flag)\n    run(B, x, flag)\n"
    return f"def run(m, x, flag):\n    with jax.set_mesh(m):\n{block}{main}"


@pytest.mark.parametrize(("definitions", "statement"), HIDDEN.values(), ids=HIDDEN)
def test_a_hidden_cached_check_gets_the_caches_cleared(definitions, statement):
    assert (
        CLEAR
        in analysed("import dataclasses\n" + definitions + twice(statement, "check(x)", "raise_if_error()"))[
            0
        ]
    )


@pytest.mark.parametrize("statement", ["flag.other()", "jax.device_get(jax.jit(abs)(M()))", "jax.jit(check)"])
def test_what_runs_no_check_does_not(statement):
    body = method("__call__(self)") + twice("check(x)", "raise_if_error()", statement)
    assert verdict(body) == "safe" and CLEAR not in analysed(body)[0]


def test_a_jaxpr_keeps_its_state():
    body = twice(
        "kept = flag or jax.make_jaxpr(check)(x)", "jax.core.eval_jaxpr(kept, x)", "raise_if_error()"
    )
    assert verdict(body) == "reported"


def test_a_notebook_cell_may_run_again(tree):
    site = "with jax.set_mesh({}):\n    jitted(x)\n    raise_if_error()\n"
    texts = (HEAD, site.format("A"), site.format("B"))
    cells = [{"cell_type": "code", "metadata": {}, "outputs": [], "source": text} for text in texts]
    tree.write({"n.ipynb": json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4})})
    assert tree.run().status == 0 and CLEAR in tree.read("n.ipynb")


@pytest.mark.parametrize(
    ("handler", "expected"),
    [
        ("KeyError: pass", "unsafe"),
        ("Exception: pass", "unsafe"),
        ("OSError: pass", "safe"),
        ("KeyError: raise", "safe"),
    ],
)
def test_an_exception_that_skips_the_raise_and_is_swallowed(handler, expected):
    body = twice("check(x)", "if x.ndim: raise KeyError(x)", "raise_if_error()")
    assert verdict(f"{body}try: main(x, y)\nexcept {handler}\n") == expected


@pytest.mark.parametrize(
    "statements",
    [
        ("check(x)", "[raise_if_error() for y in (1, 2) if y > flag]"),
        ("check(x)", "jax.tree.map(lambda _: raise_if_error(), flag)"),
        ("check(x)", "yield x", "raise_if_error()"),
    ],
)
def test_a_raise_that_may_not_be_reached(statements):
    assert verdict(twice(*statements)) == "reported"


HELPERS = """
@contextlib.contextmanager
def forgiving():
    try:
        yield
    except Exception:
        pass
def flush():
    raise_if_error()
    print("fine")
def summarise(y):
    raise_if_error()
    print(jnp.sum(y))
"""


@pytest.mark.parametrize(
    ("outer", "inner", "after", "expected"),
    [
        ("open(x)", "open(x)", "raise_if_error()", "safe"),
        ("open(x)", "open(x)", "flush()", "safe"),
        ("open(x)", "open(x)", "summarise(x)", "safe"),
        ("open(x)", "contextlib.suppress(ValueError)", "raise_if_error()", "reported"),
        ("forgiving()", "open(x)", "raise_if_error()", "reported"),
    ],
)
def test_a_raise_moves_in_only_where_it_does_the_same(outer, inner, after, expected):
    block = f"with {outer}:\n        with jax.set_mesh(m), {inner}:\n            check(x)\n    {after}\n"
    assert verdict(f"{code(HELPERS)}for m in A, B:\n    {block}") == expected
