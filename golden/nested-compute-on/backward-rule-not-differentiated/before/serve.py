import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on2

DEVICE = jax.memory.Space.Device


@compute_on2(compute_type="device_host", out_memory_spaces=DEVICE)
def clip(g):
    return jnp.clip(g, -1, 1)


@jax.custom_vjp
def clipped_identity(x):
    return x


clipped_identity.defvjp(lambda x: (x, None), lambda _, g: (clip(g),))


@compute_on2(compute_type="device", out_memory_spaces=DEVICE)
def predict(x):
    like = clip(x)
    return jnp.tanh(clipped_identity(x)) / like.shape[0]
