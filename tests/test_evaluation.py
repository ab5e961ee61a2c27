"""Stores, records and loops. Python itself says what each program gives."""

import pytest
from harness import code, probe

from jaxfix.codemods.analysis.values import Const, possibilities

PRELUDE = """
import collections, copy, dataclasses, enum, functools, types, typing, contextlib
@dataclasses.dataclass
class Config:
    size: int = 1
    inner: "Config" = None
class Counter(Config):
    def grow(self, by):
        self.size = self.size + by
"""

EXACT = [
    "c = Config(2)\nc.size = 3\nprobe(c.size)",
    "c = Config(2)\nprobe(c.size)\nc.size = 3",
    "c = Config(inner=Config())\nc.inner.size = 5\nprobe(c.inner.size)",
    "c = Config()\nsetattr(c, 'size', 4)\nprobe(c.size)",
    "def tune(c, n):\n    c.size = n\nc = Config()\ntune(c, 7)\nprobe(c.size)",
    "def make():\n    c = Config()\n    c.size = 9\n    return c\nprobe(make().size)",
    "probe(dataclasses.replace(Config(2), size=6).size)",
    "probe(dataclasses.replace(Config(2), inner=None).size)",
    "probe(copy.deepcopy(Config(2)).size)",
    "probe(getattr(Config(2), 'size', 5))",
    "T = collections.namedtuple('T', 'a b', defaults=[4])\na, b = T(1)._replace(a=2)\nprobe(a * b)",
    "class T(typing.NamedTuple):\n    a: int\n    b: int = 3\nprobe(T(2)[1] + T(2).a)",
    "n = types.SimpleNamespace(a=1)\nn.b = 2\nprobe(n.a + n.b)",
    "class M(enum.Enum):\n    A = 8\n    B = enum.auto()\nprobe({M.A: 1}[M(8)] + M['A'].value)",
    "class M(enum.Enum):\n    A = 'a'\nprobe(M.A == 'a')",
    "class M(enum.IntEnum):\n    A = 8\nprobe(M.A * 2)",
    "probe({'a': 1}.get('b', 2) + {'a': 1}.get('a'))",
    "probe({(1, 'x'): 5, (2, 'x'): 6}[2, 'x'])",
    "d = {'a': 1}\nd['a'] = 2\nd.update(b=3)\nprobe(d['a'] + d['b'])",
    "d = {}\nfor k in ('a', 'b'):\n    d[k] = k.upper()\nprobe(d['b'])",
    "xs = []\nfor n in range(3):\n    if n:\n        xs.append(n * 2)\nprobe(xs[1] + len(xs))",
    "xs = [1]\nxs += [2]\nxs[0] = 5\nprobe(xs[0] + xs[1])",
    "probe([a * b for a, b in zip((1, 2), (3, 4))][1])",
    "probe({k: i for i, k in enumerate('xyz')}['z'])",
    "probe('a,b'.split(',')[1] + '{}!'.format(3) + '%d' % 4)",
    "def sizes():\n    yield 1\n    yield 2\nprobe(tuple(sizes())[1])",
    "@functools.lru_cache(maxsize=None)\ndef f(n):\n    return n + 1\nprobe(f(f(1)))",
    "@contextlib.contextmanager\ndef use(n):\n    yield n\nwith use(3) as m:\n    probe(m)",
    """
    @dataclasses.dataclass
    class Late:
        size: int = None
        def __post_init__(self):
            if self.size is None:
                self.size = 96
    probe(Late().size + Late(4).size)
    """,
    """
    class Base:
        def __init__(self, n):
            self.n, self.layers = n, []
            for each in (1, 2):
                self.layers.append(each * n)
    class Own(Base):
        def __init__(self):
            super().__init__(3)
            self.n = self.n + 1
    probe(Own().n + Own().layers[1])
    """,
    """
    TABLE = {}
    def register(name):
        def add(function):
            TABLE[name] = function
            return function
        return add
    @register("a")
    def first(): return 1
    @register("b")
    def second(): return 2
    probe(TABLE["b"]())
    """,
]

# `flag` is true, and `count` is 2, but the source does not show it.
UNCERTAIN = [
    "c = Config(2)\nif flag:\n    c.size = 3\nprobe(c.size)",
    "c = Config(2)\nother = c\nother.size = 3\nprobe(c.size)",
    "c = Config(2)\ndef tune():\n    c.size = 3\ntune()\nprobe(c.size)",
    "c = Config(2)\ndef read():\n    probe(c.size)\nc.size = 3\nread()",
    "c = Config(2)\nfor _ in range(count):\n    probe(c.size)\n    c.size = 3",
    "c = Counter(2)\nfor _ in range(count):\n    c.grow(1)\nprobe(c.size)",
    "c = Config(2)\nsetattr(c, 'size' * flag, 3)\nprobe(c.size)",
    "d = {'a': 1}\nd['a' * flag] = 2\nprobe(d['a'])",
    "d = {'a': 1}\nd.pop('a')\nprobe(d.get('a', 2))",
    "xs = [1]\nfor _ in range(count):\n    xs.insert(0, 2)\nprobe(xs[0])",
    "xs = [1, 2]\nxs.reverse()\nprobe(xs[0])",
    "xs = []\nfor n in (1, 2, 3):\n    if n == count:\n        break\n    xs.append(n)\nprobe(len(xs))",
    "n = 1\nfor _ in range(count):\n    n += 1\nprobe(n)",
    "c = Config(2)\ntry:\n    c.size = 3\n    c.size = 1 // 0\nexcept Exception:\n    probe(c.size)",
]


def run(source):
    seen = []
    exec(source, {"__name__": __name__, "probe": seen.append, "flag": True, "count": 2})
    return seen[-1]


@pytest.mark.parametrize("program", EXACT)
def test_the_value_is_the_one_that_python_gives(tree, program):
    source = PRELUDE + code(program)
    analysis, expr = probe(tree, source)
    assert analysis.value(expr) == Const(run(source))


@pytest.mark.parametrize("program", UNCERTAIN)
def test_no_possible_value_is_left_out(tree, program):
    source = PRELUDE + code(program)
    analysis, expr = probe(tree, source)
    options = possibilities(analysis.value(expr))
    assert Const(run(source)) in options or not all(isinstance(option, Const) for option in options)
    assert analysis.constant(expr) is None


def test_a_constant_may_be_set_from_another_module(tree):
    analysis, expr = probe(tree, "SIZE = 1\ndef f(): probe(SIZE)", tune="import main\nmain.SIZE = 2")
    assert set(possibilities(analysis.value(expr))) == {Const(1), Const(2)}
