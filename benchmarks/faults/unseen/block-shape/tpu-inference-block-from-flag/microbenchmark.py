import argparse

import jax.numpy as jnp
from tpu_inference.kernels.experimental.deepseek_v4.mhc.post_kernel import mhc_post


def mix(x, token_block):
    residual = jnp.stack([x, -x], axis=1).astype(jnp.bfloat16)
    post, comb = jnp.ones((len(x), 2, 1)), jnp.ones((len(x), 2, 2))
    return mhc_post(x, residual, post, comb, token_block_size=token_block)


parser = argparse.ArgumentParser()
parser.add_argument("--token-block", type=int, default=20)
args = parser.parse_args()
print(mix(jnp.ones((48, 128)), args.token_block).sum())
