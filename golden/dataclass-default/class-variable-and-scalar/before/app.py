import dataclasses
from typing import ClassVar

import jax.numpy as jnp
import numpy as np


class Plain:
    goal: jnp.ndarray = jnp.ones(2)


@dataclasses.dataclass
class Params:
    origin: ClassVar[jnp.ndarray] = jnp.zeros(2)
    rate: float = np.sqrt(4.0)
    dtype: jnp.dtype = jnp.dtype("float32")
    tiny: float = jnp.finfo(jnp.float32).eps
