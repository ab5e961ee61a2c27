import dataclasses

import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass
class Params:
    size: int = 2
    goal: jnp.ndarray = 2 * jnp.ones(size)
    start: np.ndarray = dataclasses.field(default=np.zeros(2), repr=False)
