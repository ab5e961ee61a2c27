import equinox as eqx
import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on

model = eqx.nn.Sequential([eqx.nn.Linear(4, 4, key=jax.random.key(0)), eqx.nn.RMSNorm(4)])


@eqx.filter_jit
def evaluate(model, batch):
    arrays, static = eqx.partition(model, eqx.is_array)

    @compute_on(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    def run(arrays, batch):
        return jax.vmap(eqx.combine(arrays, static))(batch)

    return run(arrays, batch)


print(evaluate(model, jnp.ones((2, 4))))
