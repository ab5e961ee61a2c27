import jax.numpy as jnp

from launch import tiled


def _double(x_ref, o_ref):
    o_ref[...] = x_ref[...] + x_ref[...]


def _center(x_ref, o_ref):
    o_ref[...] = x_ref[...] - jnp.max(x_ref[...])


def double(x):
    return tiled(_double, x.astype(jnp.bfloat16), tile=256)


def center(x):
    return tiled(_center, x.astype(jnp.float32), tile=128)
