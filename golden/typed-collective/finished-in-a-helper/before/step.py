from functools import partial

import jax
from jax._src.lax.parallel import unreduced_psum

from sync import synchronize


def average(grads):
    def body(grads):
        grads = synchronize(grads)
        return jax.tree.map(partial(unreduced_psum, axis_name="data"), grads)

    return jax.shard_map(body, in_specs=jax.P("data"), out_specs=jax.P())(grads)
