import jax
from jax.sharding import NamedSharding, SingleDeviceSharding


def on(device) -> SingleDeviceSharding:
    return SingleDeviceSharding(device)


def is_local(x):
    return isinstance(x.sharding, SingleDeviceSharding)


def is_exotic(sharding):
    return not isinstance(sharding, (NamedSharding, jax.sharding.SingleDeviceSharding))
