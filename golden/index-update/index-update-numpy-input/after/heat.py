"""One explicit step of the heat equation on a plate."""

import numpy as onp
import jax.numpy as jnp
from jax.ops import segment_sum


def hot_edge(n, temperature):
    plate = onp.zeros((n, n), dtype=onp.float32)
    return jnp.asarray(plate).at[0, 1:-1].set(temperature)


def add_sources(plate, rows, cols, power):
    # Two sources may sit on the same cell.
    return jnp.asarray(plate).at[rows, cols].add(power)


def step(u, rate=0.2):
    flow = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4 * u[1:-1, 1:-1]
    return jnp.asarray(u * 0.5 + 1.0).at[1:-1, 1:-1].add(rate * flow)


def heat_by_zone(plate, zones):
    return segment_sum(plate.ravel(), zones.ravel(), num_segments=2)
