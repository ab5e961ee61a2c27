import haiku as hk
import jax
import jax.numpy as jnp
from activations import bessel
from jax.experimental.compute_on import compute_on


def forward(x):
    return hk.nets.MLP([4, 2], activation=bessel)(x)


network = hk.without_apply_rng(hk.transform(forward))


@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def predict(params, x):
    return jax.nn.softmax(network.apply(params, x))


x = jnp.ones((2, 4))
params = jax.jit(network.init)(jax.random.key(0), x)
print(jax.jit(predict)(params, x))
