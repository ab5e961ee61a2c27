from math import factorial

import jax.numpy as jnp
import numpy as np

trapezoid = np.trapezoid if hasattr(np, "trapezoid") else np.trapz


def padding(n):
    return jnp.asarray(np.full(int(n), np.nan, np.float64), jnp.float_) * factorial(2)
