import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P

norm = eqx.nn.RMSNorm(8, use_weight=False, use_bias=False)


@eqx.filter_jit
def loss(model, x):
    return jnp.sum(model(x))


def pretrain(x):
    jax.set_mesh(jax.make_mesh((4,), ("data",)))
    value = loss(norm, jax.device_put(x, P("data")))
    raise_if_error()
    return float(value)


def finetune(x):
    axis = "model"
    jax.set_mesh(jax.make_mesh((4,), (axis,)))
    value = loss(norm, jax.device_put(x, P(axis)))
    raise_if_error()
    return float(value)


if __name__ == "__main__":
    x = np.arange(8, dtype=np.float32)
    print(pretrain(x), finetune(x))
