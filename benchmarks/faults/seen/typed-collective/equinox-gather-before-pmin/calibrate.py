import equinox as eqx
import jax
import jax.numpy as jnp
from jax.sharding import PartitionSpec as P
from observers import MinObserver

model = eqx.nn.Sequential([eqx.nn.Lambda(jnp.tanh), MinObserver("data", "model")])


def calibrate(batch):
    with jax.set_mesh(jax.make_mesh((2, 2), ("data", "model"))):
        return eqx.filter_jit(model)(jax.device_put(batch, P("data", "model")))


print(calibrate(jnp.ones((8, 4))))
