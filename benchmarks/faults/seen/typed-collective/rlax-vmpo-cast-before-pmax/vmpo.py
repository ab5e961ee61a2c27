import jax
import jax.numpy as jnp
import rlax
from jax.sharding import PartitionSpec as P


@jax.jit
@jax.shard_map(mesh=jax.sharding.Mesh(jax.devices(), ("batch",)), in_specs=P("batch"), out_specs=P("batch"))
def weights(advantages):
    ones = jnp.ones_like(advantages)
    temperature = rlax.LagrangePenalty(jnp.float32(1.0), jnp.float32(0.1))
    return rlax.vmpo_compute_weights_and_temperature_loss(
        advantages, ones, ones, temperature, jnp.abs, 1.0, axis_name="batch"
    )[1]


print(weights(jnp.arange(8.0)))
