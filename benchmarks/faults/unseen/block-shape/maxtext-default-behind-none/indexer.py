import jax
import jax.numpy as jnp
from maxtext.kernels.attention import csa_streamindex


@jax.jit
def scores(queries, keys):
    return csa_streamindex.csa_streamindex_score(queries, keys, jnp.ones((1, 16, 2)), 0.1)


print(scores(jnp.ones((1, 2, 16, 128)), jnp.ones((1, 256, 128))).sum())
