"""The functions of JAX and its neighbours that take a function, and what they do with it."""

from typing import NamedTuple


class Driver(NamedTuple):
    """Runs its function arguments at once. Arguments from `operands` on are passed to them unchanged."""

    functions: tuple[tuple[int, str], ...]  # position and keyword
    operands: int | None = None


def _under(prefix: str, words: str) -> set[str]:
    return {f"{prefix}.{word}" for word in words.split()}


# These return a function that runs their first argument. Without one, they return a decorator.
WRAPPERS = frozenset(
    _under("jax", "jit vmap pmap grad value_and_grad jacfwd jacrev jacobian hessian checkpoint remat")
    | _under(
        "jax", "custom_vjp custom_jvp custom_gradient named_call named_scope shard_map make_jaxpr compute_on"
    )
    | _under("jax.ad_checkpoint", "checkpoint remat")
    | _under("jax.experimental", "pjit.pjit shard_map.shard_map checkify.checkify pallas.when")
    | _under("jax.experimental.compute_on", "compute_on compute_on2")
    | _under("jax.sharding", "auto_axes explicit_axes")
    | _under("jax.numpy", "vectorize")
    | _under("jax.profiler", "annotate_function")
    | _under("flax.linen", "compact jit remat nowrap")
    | _under("flax.nnx", "jit grad value_and_grad vmap remat shard_map")
    | _under("equinox", "filter_jit filter_grad filter_value_and_grad filter_vmap filter_checkpoint")
    | _under("functools", "cache lru_cache")
    | _under("builtins", "staticmethod")
    | _under("contextlib", "contextmanager")
)
FUNCTION_KEYWORDS = ("f", "fun", "fn", "func")

# Methods of a jitted function that trace it.
TRACING_METHODS = frozenset({"lower", "trace", "eval_shape"})

DRIVERS = {
    "jax.lax.scan": Driver(((0, "f"),)),
    "jax.lax.map": Driver(((0, "f"),)),
    "jax.lax.associative_scan": Driver(((0, "fn"),)),
    "jax.lax.fori_loop": Driver(((2, "body_fun"),)),
    "jax.lax.while_loop": Driver(((0, "cond_fun"), (1, "body_fun"))),
    "jax.lax.cond": Driver(((1, "true_fun"), (2, "false_fun")), 3),
    "jax.lax.switch": Driver(((1, "branches"),), 2),
    "jax.eval_shape": Driver(((0, "fun"),), 1),
    "jax.vjp": Driver(((0, "fun"),), 1),
    "jax.linearize": Driver(((0, "fun"),), 1),
    "jax.jvp": Driver(((0, "fun"),)),
    "jax.tree.map": Driver(((0, "f"),)),
    "jax.tree.map_with_path": Driver(((0, "f"),)),
    "jax.tree.reduce": Driver(((0, "function"),)),
    "jax.tree_map": Driver(((0, "f"),)),
    "jax.tree_util.tree_map": Driver(((0, "f"),)),
    "jax.tree_util.tree_map_with_path": Driver(((0, "f"),)),
    "jax.tree_util.tree_reduce": Driver(((0, "function"),)),
    "jax.numpy.apply_along_axis": Driver(((0, "func1d"),)),
    "jax.numpy.piecewise": Driver(((2, "funclist"),)),
    "jax.experimental.ode.odeint": Driver(((0, "func"),)),
    "jax.scipy.optimize.minimize": Driver(((0, "fun"),)),
    **dict.fromkeys(_under("jax.scipy.sparse.linalg", "cg gmres bicgstab"), Driver(((0, "A"),))),
    "builtins.map": Driver(((0, ""),)),
    "functools.reduce": Driver(((0, ""),)),
}
