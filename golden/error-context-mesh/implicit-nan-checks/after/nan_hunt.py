import jax
import jax.numpy as jnp
from jax._src import error_check
from jax._src.numpy.error import error_checking_behavior

SAMPLES = jax.make_mesh((8,), ("sample",))
CHAINS = jax.make_mesh((8,), ("chain",))


def log_weights(per_sample, per_chain):
    with error_checking_behavior(nan="raise"):
        with jax.set_mesh(SAMPLES):
            a = jnp.log(jax.device_put(per_sample, jax.P("sample")))
            error_check.raise_if_error()
        with jax.set_mesh(CHAINS), error_check.error_checking_context():
            jax.clear_caches()  # cached traces hold an old error state; recompiles
            b = jnp.log(jax.device_put(per_chain, jax.P("chain")))
            error_check.raise_if_error()
    return jax.device_get((a, b))
