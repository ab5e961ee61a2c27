"""Compares the catalogue and the tables with the installed JAX. Run as `api_names_on_jax.py CHECK`."""

# Each example is one line.
# ruff: noqa: E501

import importlib
import inspect
import sys
import warnings
from pathlib import Path

import jax

import jaxfix
from jaxfix.codemods import catalogue
from jaxfix.codemods.catalogue import parameters
from jaxfix.codemods.catalogue.libraries import JAX
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.upgrades.names import successors, tables
from jaxfix.codemods.upgrades.recipes import loading

RELEASE = jax.__version_info__[:3]
ABSENT = object()
MODULES = """
    jax jax.config jax.core jax.dtypes jax.errors jax.export jax.extend.core jax.extend.core.primitives jax.image
    jax.interpreters.ad jax.interpreters.batching jax.interpreters.mlir jax.interpreters.pxla jax.interpreters.xla
    jax.lax jax.lax.linalg jax.lib jax.nn jax.numpy jax.numpy.fft jax.numpy.linalg jax.random jax.scipy.linalg
    jax.scipy.special jax.sharding jax.tree_util jax.experimental jax.experimental.pallas
    jax.experimental.pallas.tpu jax.experimental.pallas.tpu.MemorySpace jax._src.core jax._src.util
""".split()  # noqa: SIM905
# These need TensorFlow, tensorstore or a GPU runtime to be imported.
OPTIONAL = ("jax2tf", "array_serialization", "jax_to_ir", "mosaic.gpu", "mosaic_gpu", "test_util")

PRELUDE = """
import jax, jax.extend, jax.numpy as jnp, numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu_sc as plsc
m = jnp.array([[4.0, 1.0], [1.0, 3.0]])
v = jnp.array([3.0, -1.0, 2.0])
key = jax.random.key(0)
same = lambda a, b: np.shape(a) == np.shape(b) and np.allclose(a, b, atol=1e-5)
"""
CALLS = """
same(jnp.clip(a=v, a_min=0, a_max=2.5, out=None), [2.5, 0, 2])
same(jnp.subtract(x2=1.0, x1=v), [2, -2, 1])
same(jnp.reshape(m, newshape=(4,)), [4, 1, 1, 3])
same(jnp.broadcast_to(arr=v, shape=(1, 3)), [v])
same(jnp.argsort(jnp.array([1, 0, 1, 0]), -1, 'stable'), [1, 3, 0, 2])
same(jnp.sort(v, kind='quicksort'), [-1, 2, 3])
same(jnp.quantile(v, 0.7, interpolation='lower'), 2)
same(jnp.where(y=0, condition=v > 0, x=v), [3, 0, 2])
same(jax.scipy.linalg.solve(m, m, sym_pos=True), np.eye(2))
same(jax.scipy.linalg.solve(m, m, sym_pos=not v.size), np.eye(2))
same(jax.scipy.special.beta(x=1.0, y=4.0), 0.25)
same(jax.nn.softmax(v, -1, v < 0, -jnp.inf), [0, 1, 0])
same(lax.reduce(operand=v, init_value=0.0, computation=lax.add, dimensions=(0,)), 4)
same(lax.linalg.eigh(m, True)[1], np.linalg.eigvalsh(m))
jax.jit(lambda n: jnp.ones(n), (0,))(2).shape == (2,)
jax.checkpoint(abs, concrete=False)(-1.0) == 1
jax.config.FLAGS.jax_platform_name == "" and jax.config.FLAGS.jax_enable_x64 is False
jax.local_devices(host_id=0) == jax.devices()
jax.ShapeDtypeStruct((2,), int, named_shape={}).shape == (2,)
jax.ShapeDtypeStruct((2,), int, vma=frozenset()).shape == (2,)
same(jax.vmap(lambda x: jax.pure_callback(np.sum, x[0], x, vectorized=False))(m), [5, 4])
same(jax.vmap(lambda x: jax.pure_callback(np.abs, x, x, vectorized=True))(m), m)
"""


def real(name):
    """What a dotted name is under the installed JAX, and whether reaching it warned."""
    path, *rest = name.split(".")
    found = importlib.import_module(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for word in rest:
            path += f".{word}"
            try:
                found = getattr(found, word)
            except AttributeError:
                try:
                    found = importlib.import_module(path)
                except ImportError:
                    return ABSENT, False
    return found, any(issubclass(warning.category, DeprecationWarning) for warning in caught)


def is_on_disk(module):
    path = Path(jax.__file__).parent.parent.joinpath(*module.split("."))
    return path.is_dir() or path.with_suffix(".py").exists()


def is_importable_here(name):
    return not any(word in name for word in OPTIONAL)


def names():
    for module in MODULES:
        owner = real(module)[0]
        for member in {*catalogue.members(module), *(name for name in dir(owner) if name[0] != "_")}:
            name = f"{module}.{member}"
            state = catalogue.state(name, RELEASE)
            if state != "unknown" and not _is_option(name, state):
                yield from _disagreement(name, state)


def _disagreement(name, state):
    if state != "missing" and catalogue.was_module(name):
        is_right = is_on_disk(name) or real(name)[0] is not ABSENT  # importing them all would be slow
    else:
        found, warned = real(name)
        is_stub = state == "missing" and found is not ABSENT and "raise" in _source(found)
        is_right = is_stub or (
            (state == "missing") == (found is ABSENT) and not (warned and state == "works")
        )
    if not is_right:
        yield f"{name}: the catalogue says that it {state}"


def _is_option(name, state):
    """Some options are set by name only, and some are defined by modules that are not loaded yet."""
    if not name.startswith("jax.config."):
        return False
    assert state == "works" or name.removeprefix("jax.config.") not in jax.config.values, name
    return state == "works"


def _source(function):
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return ""


def signatures():
    for name in (f"{module}.{member}" for module in MODULES for member in catalogue.members(module)):
        recorded = parameters.signature(name, RELEASE)
        if (
            recorded
            and catalogue.state(name, RELEASE) == "works"
            and inspect.isfunction(found := real(name)[0])
        ):
            actual = inspect.signature(found, follow_wrapped=False).parameters.values()
            if any(parameter.kind is parameter.VAR_KEYWORD for parameter in actual):
                actual = inspect.signature(found).parameters.values()
            keywords = {p.name for p in actual if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
            if keywords - recorded.keywords and not recorded.more_keywords:
                yield f"{name} also takes {keywords - recorded.keywords}"


def replacements():
    settings = Settings(RELEASE, RELEASE, frozenset())
    for old in [*tables.renames(JAX), *loading.by_name(JAX, "successors")]:
        chosen = successors.successor(old, settings)
        is_rejected = catalogue.state(old, RELEASE) in ("missing", "warns")
        for new in filter(None, [chosen.to] if chosen and is_rejected else ()):
            if is_importable_here(new) and real(new) in ((ABSENT, False), (real(new)[0], True)):
                yield f"{old}: its successor {new} fails or warns"
    options = tables.section(JAX, "attribute-options")["names"]
    yield from (f"no attribute {name}" for name in options if not hasattr(jax.config, name))
    for function, rows in tables.all_keywords(JAX).items():
        now = parameters.signature(function, RELEASE)
        for old, row in rows.items() if now and is_importable_here(function) else ():
            is_due = (
                row.to and old not in now.keywords - now.deprecated and catalogue.exists(function, RELEASE)
            )
            is_named = row.to not in now.names - now.keywords  # a ufunc shows its operands as *args
            if is_due and is_named and row.to not in inspect.signature(real(function)[0]).parameters:
                yield f"{function} takes no {row.to}"


def examples():
    for source in CALLS.strip().splitlines():
        source = f"{PRELUDE}import jax.experimental.pallas.tpu\n{source}\n"
        fixed, _ = jaxfix.fix_source(source, target_jax=jax.__version__, unsafe_fixes=True)
        *statements, test = fixed.splitlines()
        scope = {}
        try:
            with warnings.catch_warnings(action="error", category=DeprecationWarning):
                exec("\n".join(statements), scope)
                yield from [f"false: {test}"] * (not eval(test, scope))
        except Exception as error:
            yield f"{test}: {error!r}"


CHECKS = {check.__name__: check for check in (names, signatures, replacements, examples)}

if __name__ == "__main__":
    problems = [problem for check in sys.argv[1:] for problem in CHECKS[check]()]
    print(*problems, sep="\n", file=sys.stderr)
    sys.exit(bool(problems))
