"""Block sizes that are kept in enums, named tuples, dataclasses and tables."""

import pytest
from block_shape_programs import HEAD, call, changed
from harness import assert_silent

IMPORTS = "import argparse, collections, dataclasses, enum, types, typing\nimport numpy as np\n"
ENUM = "class C(enum.Enum):\n    A = 100\n    B = 128\n"
INT_ENUM = ENUM.replace("Enum", "IntEnum")
TUPLE = "C = collections.namedtuple('C', 'n b', defaults=[100])\n"
TYPED_TUPLE = "class C(typing.NamedTuple):\n    n: int\n    b: int = 100\n"
DATA = "@dataclasses.dataclass\nclass C:\n    n: int = 1\n    b: int = 100\n"


def factory(made):
    return f"{DATA}@dataclasses.dataclass\nclass D:\n    t: T = dataclasses.field(default_factory={made})\n"


@pytest.mark.parametrize(
    ("definition", "size", "new"),
    [
        (TUPLE + "c = C(1)", "c.b", "defaults=[128]"),
        (TUPLE + "c = C(1, 300)\nprint(c.n, c[0])", "c.b", "C(1, 512)"),
        (TUPLE + "_, b = C(b=300, n=1)", "b", "C(b=512, n=1)"),
        (TUPLE + "c = C(1)._replace(b=300)", "c.b", "_replace(b=512)"),
        (DATA + "c = dataclasses.replace(C(), b=300)", "c.b", "b=512"),
        (DATA + "c = dataclasses.replace(C(1, 300), n=2)", "c.b", "C(1, 512), n=2"),
        (DATA + "K = dict(b=300, n=1)\nc = C(**K)\nprint(K['n'])", "c.b", "b=512"),
        (factory("C"), "D().t.b", "b: int = 128"),
        (factory("lambda: C(b=300)"), "D().t.b", "C(b=512)"),
        (factory("lambda: [100]"), "D().t[0]", "[128]"),
        (factory("lambda: {'b': 100}"), "D().t['b']", "{'b': 128}"),
        ("c = argparse.Namespace(b=100)", "c.b", "b=128"),
        ("c = types.MappingProxyType({'b': 100})", "c['b']", "{'b': 128}"),
        ("c = {jnp.float32: 100, jnp.int8: 100}", "c[jnp.float32]", "float32: 128, jnp.int8: 100"),
        ("c = {4: 100, 0: 100}", "c[4]", "{4: 128, 0: 100}"),
        ("b = np.int32(100)", "b", "np.int32(128)"),
        ("b = int(1e2)", "b", "int(128)"),
        ("b = typing.cast(int, 100)", "b", "cast(int, 128)"),
        ("@functools.lru_cache(1)\ndef b():\n    return 100", "b()", "return 128"),
    ],
)
def test_a_size_with_no_other_use_is_edited_where_it_is_set(definition, size, new):
    (line,) = changed(f"{IMPORTS}{definition}\n{call(size)}")
    assert new in line


@pytest.mark.parametrize(
    ("definition", "size"),
    [
        (ENUM, "C.A.value"),
        (ENUM + "c = C['A']", "c.value"),
        (INT_ENUM + "print(C(100))", "C.A"),
        (TUPLE + "c = C(1)\nn, b = c", "c.b"),
        (TYPED_TUPLE + "_, b = C(1)", "b"),
        (TYPED_TUPLE + "c = C(1, 100)\nprint(c[1])", "c.b"),
        (TYPED_TUPLE + "c = C(1)\nprint(*C(2))", "c.b"),
        (TYPED_TUPLE + "def frames(t):\n    return t._asdict()\nc = C(1)\nframes(c)", "c.b"),
        (DATA + "c = C()\nframes(**dataclasses.asdict(c))", "c.b"),
        (DATA + "    def save(self):\n        return vars(self)\nc = C()", "c.b"),
        (DATA + "c = C()\nprint(getattr(c, 'b'))", "c.b"),
        (DATA + "K = {'b': 100}\nc = C(**K)\nprint(K['b'])", "c.b"),
        (DATA + "K = (1, 100)\nc = C(*K)\nframes(*K)", "c.b"),
    ],
)
def test_a_size_that_is_read_without_its_name_stays(definition, size):
    constant, spec, steps = changed(f"{IMPORTS}{definition}\n{call(size)}")
    name, value = constant.split(" = ")
    assert value == "128"
    assert name in spec
    assert name in steps


@pytest.mark.parametrize(
    "source",
    [
        "c = types.SimpleNamespace(b=100)\nc.b = 128\n" + call("c.b"),
        factory("lambda: {'b': 100}") + "d = D()\nd.t['b'] = 128\n" + call("d.t['b']"),
        factory("lambda: {'b': 100}") + "d = D()\nd.t.update(b=128)\n" + call("d.t['b']"),
        DATA + "c = dataclasses.replace(C(), **options)\n" + call("c.b"),
        ENUM + call("C.B.value"),
        call(128).replace("x.astype(jnp.float32)", "np.int32(x.astype(jnp.int8))"),
    ],
)
def test_a_size_or_dtype_that_was_replaced_is_no_finding(source):
    assert_silent(HEAD + IMPORTS + source, select=["rank1-block-shape"], tpu="v5e")
