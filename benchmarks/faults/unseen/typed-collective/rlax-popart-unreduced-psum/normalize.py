import jax
import jax.numpy as jnp
import rlax
from jax.sharding import PartitionSpec as P

initial_state, popart_update = rlax.popart(2, 0.1, 1e-3, 1e3, axis_name="batch")
head = {"w": jnp.ones((4, 2)), "b": jnp.zeros(2)}


@jax.jit
@jax.shard_map(mesh=jax.sharding.Mesh(jax.devices(), ("batch",)), in_specs=P("batch"), out_specs=P())
def update(targets, tasks):
    return popart_update(head, initial_state(), targets, tasks)


tasks = jnp.arange(8) % 2
print(update(jnp.arange(8.0), tasks))
