import jax
import jax.numpy as jnp
from flax import nnx
from tokamax._src.ops.experimental.fused_moe.router_ops import pallas_select


class Router(nnx.Module):
    def __init__(self, top_k, block_rows=256):
        self.top_k = top_k
        self.block_rows = block_rows

    def __call__(self, logits):
        return pallas_select(jax.nn.softmax(logits), self.top_k, block_rows=self.block_rows)


router = Router(top_k=2, block_rows=100)
print(router(jnp.ones((200, 8)))[0].sum())
