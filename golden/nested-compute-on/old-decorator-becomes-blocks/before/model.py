import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


class Model:
    scale = 0.5

    @compute_on("device_host")
    def lookup(self, x):
        return jnp.sin(x) * self.scale

    @compute_on("device")
    def __call__(self, x):
        """Look up, then squash."""
        rows = x.shape[0]
        return jnp.tanh(self.lookup(jnp.cos(x))).reshape(rows, 1)
