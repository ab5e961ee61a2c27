import jax
import jax.numpy as jnp
import optax
from jax.sharding import PartitionSpec as P
from transforms import scale_by_largest_entry

optimizer = optax.chain(scale_by_largest_entry("fsdp"), optax.sgd(0.1))
mesh = jax.make_mesh((4,), ("fsdp",))


def update(grads):
    return optimizer.update(grads, optimizer.init(grads))[0]


def step(grads):
    with jax.set_mesh(mesh):
        return jax.jit(jax.shard_map(update, out_specs=P("fsdp")))(jax.device_put(grads, P("fsdp")))


print(step({"w": jnp.arange(8.0)}))
