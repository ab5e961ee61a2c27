import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


@jax.jit
def update(weight, grad, second):
    grad = jnp.tanh(grad)
    @compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    def placed(second=second):
        # The state is large.
        second = 0.9 * second + 0.1 * grad * grad
        root = jnp.sqrt(second + 1.0)
        direction = grad / root
        return second, direction

    second, direction = placed()
    return weight - direction, second


class Scaler:
    def __init__(self, floor):
        self.floor = floor

    def __call__(self, x, mode="log"):
        """Compress the range."""
        @compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
        def placed(x=x):
            x = x + self.floor
            if mode == "log":
                return jnp.log(x)
            return jnp.cbrt(x)

        return placed()
