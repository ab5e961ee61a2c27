import jax
import numpy as np

jax.config.update("jax_array", True)


def to_host(x):
    if jax.config.jax_array:
        return np.asarray(x.addressable_data(0))
    else:
        return np.asarray(x.device_buffer)


def kind():
    return "legacy" if not jax.config.jax_array else "array"
