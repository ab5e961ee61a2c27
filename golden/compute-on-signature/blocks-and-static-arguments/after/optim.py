import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


@jax.jit
def update(weight, grad, second):
    grad = jnp.tanh(grad)

    # The state is large.
    @compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    def placed(second=second):
        second = 0.9 * second + 0.1 * grad * grad
        root = jnp.sqrt(second + 1.0)
        direction = grad / root
        return second, direction

    second, direction = placed()
    return weight - direction, second


@jax.jit
def squash(x):
    @compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    def placed_2():
        y = jnp.exp(x)
        return y

    y = placed_2()

    @compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
    def placed_3(y=y):
        y = jnp.tanh(y)
        return y

    y = placed_3()

    @compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    def placed_4():
        return jnp.sqrt(y)

    return placed_4()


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
