import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl


class Codec:
    tile = 96

    def _encode(self, x_ref, o_ref):
        o_ref[...] = (x_ref[...] * 4).astype(jnp.bfloat16)

    def _square(self, x_ref, o_ref):
        o_ref[...] = jnp.square(x_ref[...])

    def encode(self, x):
        spec = pl.BlockSpec((self.tile,), lambda i: (i,))
        out = jax.ShapeDtypeStruct(x.shape, jnp.bfloat16)
        run = pl.pallas_call(self._encode, out, grid=(x.size // self.tile,), in_specs=[spec], out_specs=spec)
        return run(x.astype(jnp.float32))

    def square(self, x):
        spec = pl.BlockSpec((self.tile,), lambda i: (i,))
        out = jax.ShapeDtypeStruct(x.shape, jnp.float32)
        run = pl.pallas_call(self._square, out, grid=(x.size // self.tile,), in_specs=[spec], out_specs=spec)
        return run(x.astype(jnp.float32))
