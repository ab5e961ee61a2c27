import constants
import jax.numpy as jnp
from kernels.matmul import matmul


def project(x, w):
    return matmul(x, w, block_shape=constants.TILE, block_k=128)


print(project(jnp.ones((400, 128)), jnp.ones((128, 128))).sum())
