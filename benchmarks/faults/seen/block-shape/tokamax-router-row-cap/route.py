import jax
import jax.numpy as jnp
from tokamax._src.ops.router_topk import pallas_mosaic_tpu_kernel as router


@jax.jit
def route(logits):
    return router.select(jax.nn.softmax(logits), topk=2, interpret=jax.default_backend() != "tpu")


print(route(jnp.ones((600, 8)))[0].sum())
