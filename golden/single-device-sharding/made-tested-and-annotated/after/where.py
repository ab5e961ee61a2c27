import jax
from jax.sharding import NamedSharding


def on(device) -> jax.sharding.Sharding:
    return jax.sharding.make_single_device_sharding(device)


def is_local(x):
    return jax.sharding.is_single_device_sharding(x.sharding)


def is_exotic(sharding):
    return not (isinstance(sharding, NamedSharding) or jax.sharding.is_single_device_sharding(sharding))
