import jax
from jax import device_put_sharded


def replicate(params):
  return jax.device_put_replicated(params, jax.local_devices())


def scatter(batches, devices):
  return device_put_sharded(batches, devices=devices)
