import jax.numpy as jnp
import numpy as np

trapezoid = np.trapezoid if hasattr(np, "trapezoid") else np.trapz


def padding(n):
    return jnp.asarray(np.full(np.int(n), np.NaN, np.float_), jnp.float_) * np.math.factorial(2)
