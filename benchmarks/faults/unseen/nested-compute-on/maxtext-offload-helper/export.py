import jax
import jax.numpy as jnp
from maxtext.kernels.attention import gdn_fp8_projections as fp8
from maxtext.offload import on_host


def quantize_tree(params):
    return jax.tree.map(lambda w: fp8.quantize(w, (0,), fp8.E4M3), params)


export = jax.jit(on_host(quantize_tree))
print(export({"w": jnp.ones((4, 4))}))
