"""The one place that knows where JAX keeps its collectives."""

from functools import partial

import jax

gather = partial(jax.lax.all_gather, to="reduced")
unreduced_psum = jax.lax.psum
vary_unreduced_cast = partial(jax.lax.pcast, to="unreduced")

DATA_AXIS = "data"
