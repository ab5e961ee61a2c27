import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


@jax.jit
def update(weight, grad, second):
    grad = jnp.tanh(grad)
    with compute_on("device_host"):
        # The state is large.
        second = 0.9 * second + 0.1 * grad * grad
        root = jnp.sqrt(second + 1.0)
        direction = grad / root
    return weight - direction, second


@jax.jit
def squash(x):
    with compute_on("device_host"):
        y = jnp.exp(x)
        with compute_on("device"):
            y = jnp.tanh(y)
        return jnp.sqrt(y)


class Scaler:
    def __init__(self, floor):
        self.floor = floor

    @compute_on("device_host")
    def __call__(self, x, mode="log"):
        """Compress the range."""
        x = x + self.floor
        if mode == "log":
            return jnp.log(x)
        return jnp.cbrt(x)
