import jax
import jax.numpy as jnp
from jax.experimental.compute_on import compute_on2

on_host = compute_on2(compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)


@on_host
def read(batch):
  return jnp.sin(batch)


@on_host
def rescale(row):
  return jnp.exp(row)


@on_host
def write(scores):
  return jnp.log1p(scores)


@compute_on2(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def _run_before(batch, w):
  return batch @ w


@compute_on2(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def _run_after(scaled):
  scores = jnp.tanh(scaled)
  return scores


def run(inputs, w):
  """Read, score and write one batch."""
  # The batch is stored as phases.
  batch = read(inputs["batch"])
  rescale_in = _run_before(batch, w)
  scaled = jax.vmap(rescale)(rescale_in)  # row by row
  scores = _run_after(scaled)
  return write(scores)
