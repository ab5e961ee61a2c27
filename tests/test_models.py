"""Calls through the libraries round JAX. Each program is run too, to show that it does reach `inner`."""

import re
from pathlib import Path

import pytest
from harness import code, probe

from jaxfix.codemods.analysis.callees import callees
from jaxfix.codemods.analysis.contexts import contexts
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, calls_in
from jaxfix.codemods.analysis.model import Models
from jaxfix.codemods.analysis.values import Expr

HEAD = """
import jax, jax.numpy as jnp
def inner(x):
    reached()
    return x
X = jnp.ones((2, 2))
KEY = jax.random.key(0)
"""
LINEN = """
import flax.linen as nn, optax
from flax.training.train_state import TrainState
class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        return inner(x)
    def other(self, x):
        return inner(x)
"""
NNX = """
from flax import nnx
class Net(nnx.Module):
    def __call__(self, x):
        return inner(x)
"""
OPTAX = """
import optax
own = optax.GradientTransformation(lambda p: (), lambda g, s, p=None: (inner(g), s))
"""
PROGRAMS = {
    "apply": LINEN + "probe(Net().apply({}, X))",
    "method": LINEN + "probe(Net().apply({}, X, method=Net.other))",
    "lifted": LINEN + "probe(nn.remat(Net)().init(KEY, X))",
    "sequential": LINEN + "probe(nn.Sequential([nn.relu, Net()]).apply({}, X))",
    "setup": LINEN
    + code("""
        class Outer(nn.Module):
            def setup(self):
                self.layers = [Net() for _ in range(len(X))]
            def __call__(self, x):
                for layer in self.layers:
                    x = layer(x)
                return x
        probe(jax.jit(Outer().apply)({}, X))
    """),
    "train state from a caller": LINEN
    + code("""
        @jax.jit
        def step(state):
            probe(state.apply_fn({}, X))
            return state.apply_gradients(grads={})
        state = jax.jit(lambda: TrainState.create(apply_fn=Net().apply, params={}, tx=optax.sgd(1.0)))()
        for _ in X:
            state = step(state)
    """),
    "own train state": LINEN
    + OPTAX
    + code("""
        class State(TrainState):
            extra: int = 0
        probe(State.create(apply_fn=None, params={"w": X}, tx=own).apply_gradients(grads={"w": X}))
    """),
    "merge": NNX + "graph, state = nnx.split(Net())\ndef f(g, s): probe(nnx.merge(g, s)(X))\nf(graph, state)",
    "nnx sequential": NNX + "probe(nnx.Sequential(*[Net() for _ in X])(X))",
    "chain": OPTAX
    + "tx = optax.chain(optax.clip(1.0), optax.masked(own, True))\nprobe(tx.update(X, tx.init(X)))",
    "haiku": "import haiku as hk\nprobe(hk.without_apply_rng(hk.transform(inner)).apply({}, X))",
    "haiku unpacked": "import haiku as hk\ninit, apply = hk.transform(inner)\nprobe(apply({}, KEY, X))",
    "equinox": code("""
        import equinox as eqx
        class Net(eqx.Module):
            def __call__(self, x):
                return inner(x)
        params, static = eqx.partition(Net(), eqx.is_array)
        probe(jax.vmap(eqx.combine(params, static))(X))
    """),
}


def reached_from(analysis, expr):
    pending, names, is_unresolved = [expr], set(), False
    for site in pending:
        found = callees(analysis, site)
        is_unresolved |= found.is_unresolved
        for frame, *_ in found.invocations:
            function = frame.function
            names.add(function.name)
            pending += [Expr(function.module, call, frame) for call in calls_in(*body_of(function.node))]
    return names, is_unresolved


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_call_is_followed(tree, name):
    source = HEAD.replace("    reached()\n", "") + PROGRAMS[name]
    names, is_unresolved = reached_from(*probe(tree, source))
    assert "inner" in names
    assert not is_unresolved


@pytest.mark.jax
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_library_does_make_the_call(name):
    calls = []
    exec(HEAD + PROGRAMS[name], {"__name__": __name__, "probe": id, "reached": lambda: calls.append(1)})
    assert calls


def test_another_library_may_call_what_it_is_handed(tree):
    found = callees(*probe(tree, "import solver\ndef f(x): pass\nprobe(solver.Newton(hooks=[f]).run(1))"))
    assert ([each.function.name for each in found.handed], found.invocations) == (["f"], [])


def test_a_function_that_comes_from_outside_is_unresolved(tree):
    assert callees(*probe(tree, "def f(hook): probe(hook(1))")).is_unresolved


@pytest.mark.parametrize(
    ("source", "sizes"),
    [
        ("def f(n=1): probe(n)", {1}),
        ("def f(n): probe(n)\ndef g(n): f(n * 2)\ng(1)\ng(2)", {2, 4}),
        ("def f(n): probe(n)\ndef make(): return f\ndef run(g): g(3)\nrun(make())", {3, None}),
        (
            """
            import flax.linen as nn
            class Net(nn.Module):
                n: int
                def __call__(self): probe(self.n)
            def run(model): model.apply({})
            def main(n): run(Net(n))
            main(5)
            """,
            {5, None},
        ),
        (
            """
            import pytest
            @pytest.fixture(params=[1, 2])
            def base(request):
                yield request.param
            @pytest.mark.parametrize("k, other", [(10, 0), pytest.param(20, 0)])
            def test_it(base, k, other): probe(base + k)
            """,
            {11, 12, 21, 22},
        ),
        (
            """
            from absl.testing import parameterized
            class T(parameterized.TestCase):
                @parameterized.named_parameters(("a", 1), dict(testcase_name="b", n=2))
                def test_it(self, n): probe(n)
            """,
            {1, 2},
        ),
    ],
)
def test_contexts_bind_what_the_callers_pass(tree, source, sizes):
    analysis, expr = probe(tree, source, name="test_main.py")
    frames = (context.frame for context in contexts(analysis, expr.module, expr.node))
    assert {analysis.constant(expr._replace(frame=frame)) for frame in frames} == sizes


def test_the_guide_adds_a_working_model(tree):
    guide = (Path(__file__).parent.parent / "docs" / "adding-a-model.md").read_text()
    defined = {}
    exec(re.search(r"(?s)```python\n(.*?)```", guide)[1], defined)
    analysis, expr = probe(
        tree, "import minimise\ndef f(x): pass\nprobe(minimise.Solver(minimise.compile(f)).run(1))"
    )
    (call,) = callees(Analysis(analysis.project, Models([defined["Minimise"]()])), expr).invocations
    assert [layer.name for layer in call.through] == ["minimise.Solver.run", "minimise.compile"]


def test_a_checkpointer_that_a_with_binds(tree):
    source = (
        "import orbax.checkpoint as ocp\nwith ocp.PyTreeCheckpointer() as saver:\n    saver.metadata(p)\n"
    )
    tree.write({"a.py": source, "requirements.txt": "jax==0.4.30\norbax-checkpoint==0.5.20\n"})
    tree.run("--target-jax", "0.12.1")
    assert "saver.metadata(p).item_metadata.tree" in tree.read("a.py")
