import jax.numpy as jnp
from tpu_inference.kernels.quantized_matmul.kernel import quantized_matmul_kernel

WEIGHTS = (jnp.arange(384 * 128) % 7).astype(jnp.int8).reshape(384, 128)


def linear(x):
    return quantized_matmul_kernel(x, WEIGHTS, jnp.full(384, 0.01))


print(linear(jnp.ones((128, 128))).sum())
