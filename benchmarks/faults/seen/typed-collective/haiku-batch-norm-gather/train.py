import haiku as hk
import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P


@hk.transform_with_state
def forward(x):
    return hk.BatchNorm(False, False, 0.9, cross_replica_axis="replica")(x, is_training=True)


@jax.jit
@jax.shard_map(
    mesh=jax.sharding.Mesh(jax.devices(), ("replica",)), in_specs=P("replica"), out_specs=(P("replica"), P())
)
def step(x):
    params, state = forward.init(None, x)
    return forward.apply(params, state, None, x)


print(step(jnp.arange(16.0).reshape(8, 2)))
