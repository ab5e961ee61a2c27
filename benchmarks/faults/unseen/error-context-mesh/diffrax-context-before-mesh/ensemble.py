import diffrax
import jax
import numpy as np
from jax._src.error_check import error_checking_context, raise_if_error
from jax.sharding import PartitionSpec as P

MESH = jax.make_mesh((4,), ("members",))
term = diffrax.ODETerm(lambda t, y, args: -y)
solver = diffrax.Euler()


def integrate(y):
    with error_checking_context(), jax.set_mesh(MESH):
        y = jax.device_put(y, P("members"))
        for t in (0.0, 0.5):
            y, *_ = solver.step(term, t, t + 0.5, y, None, None, made_jump=False)
        raise_if_error()
    return np.asarray(y)


print(integrate(np.ones(8, np.float32)))
