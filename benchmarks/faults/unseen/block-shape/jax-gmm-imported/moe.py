import dataclasses

import jax.numpy as jnp
from jax.experimental.pallas.ops.tpu.megablox import gmm


@dataclasses.dataclass(frozen=True)
class Config:
    tile_tokens: int = 128
    tile_embed: int = 128
    tile_mlp: int = 128


def experts(config, tokens, weights):
    tiling = (config.tile_tokens, config.tile_embed, config.tile_mlp)
    return gmm(tokens, weights, jnp.array([64, 64], jnp.int32), jnp.float32, tiling)


config = Config(tile_mlp=192)
print(experts(config, jnp.ones((128, 128)), jnp.ones((2, 128, 384))).sum())
