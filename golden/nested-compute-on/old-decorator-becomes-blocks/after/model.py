import jax.numpy as jnp
from jax.experimental.compute_on import compute_on


class Model:
    scale = 0.5

    @compute_on("device_host")
    def lookup(self, x):
        return jnp.sin(x) * self.scale

    def __call__(self, x):
        """Look up, then squash."""
        with compute_on("device"):
            rows = x.shape[0]
            lookup_in = jnp.cos(x)
        lookup_out = self.lookup(lookup_in)
        with compute_on("device"):
            return jnp.tanh(lookup_out).reshape(rows, 1)
