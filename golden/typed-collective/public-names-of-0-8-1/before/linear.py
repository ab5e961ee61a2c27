import jax
import jax.numpy as jnp
from jax.lax import unreduced_psum_scatter
from jax.sharding import PartitionSpec as P


@jax.jit
def apply(x, w):
    @jax.shard_map(out_specs=P(None, 'tp'))
    def finish(y):
        return unreduced_psum_scatter(y, 'tp', scatter_dimension=1, tiled=True)

    return finish(jnp.dot(x, w, out_sharding=P(None, None, unreduced={'tp'})))
