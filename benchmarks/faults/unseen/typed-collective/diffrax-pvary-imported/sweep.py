import diffrax
import jax
import jax.numpy as jnp
from jax.lax import pvary as mark_varying
from jax.sharding import PartitionSpec as P

term = diffrax.ODETerm(lambda t, y, rate: {"mass": -rate * y["mass"]})


@jax.jit
@jax.shard_map(mesh=jax.sharding.Mesh(jax.devices(), ("runs",)), in_specs=P("runs"), out_specs=P("runs"))
def sweep(rate):
    def step(y, t):
        return diffrax.Euler().step(term, t, t + 0.25, y, rate, None, made_jump=False)[0], None

    y0 = jax.tree.map(lambda leaf: mark_varying(leaf, ("runs",)), {"mass": jnp.ones(1)})
    return jax.lax.scan(step, y0, jnp.arange(4) / 4)[0]


print(sweep(jnp.arange(4.0)))
