import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
from maxtext.kernels.attention import gdn_cp


@jax.jit
@jax.shard_map(
    mesh=jax.sharding.Mesh(jax.devices(), ("context",)), in_specs=P("context"), out_specs=(P("context"), P())
)
def final_state(a, b):
    return gdn_cp.incoming_state(a, b, jnp.ones((1, 2, 2)), "context")


print(final_state(jnp.ones((4, 2, 2)), jnp.ones((4, 2, 2))))
