import dataclasses

import jax.numpy as jnp
import numpy as np


@dataclasses.dataclass
class Params:
    size: int = 2
    goal: jnp.ndarray = dataclasses.field(default_factory=lambda value=2 * jnp.ones(size): value)
    start: np.ndarray = dataclasses.field(default_factory=lambda value=np.zeros(2): value, repr=False)
