import jax
import jax.numpy as jnp
from jax._src.error_check import error_checking_context, raise_if_error, set_error_if


class Stage:
    def __init__(self, axis):
        self.axis = axis
        self.mesh = jax.make_mesh((8,), (axis,))

    def __call__(self, values):
        with (
            jax.set_mesh(self.mesh),
            error_checking_context(),
        ):
            jax.clear_caches()  # cached traces hold an old error state; recompiles
            # Shard first.
            x = jax.device_put(values, jax.P(self.axis))
            _, y = jax.lax.scan(_step, x, length=1)
            raise_if_error()
            return jax.device_get(y)[0]


def _step(x, _):
    set_error_if(x < 0, "negative input")
    return x, jnp.sqrt(x)


def run(a, b):
    return Stage("rows")(a), Stage("cols")(b)
