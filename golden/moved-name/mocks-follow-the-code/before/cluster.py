import jax
from jax.lib import xla_bridge


def describe():
    return xla_bridge.get_backend().platform, jax.host_id(), jax.host_count()
