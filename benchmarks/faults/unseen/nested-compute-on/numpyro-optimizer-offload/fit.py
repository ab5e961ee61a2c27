import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.experimental.compute_on import compute_on
from numpyro.infer import SVI, Trace_ELBO


def model(data):
    numpyro.sample("data", dist.Normal(numpyro.param("loc", 0.0), 1.0), obs=data)


svi = SVI(model, lambda data: None, numpyro.optim.SGD(0.1), Trace_ELBO())


@jax.jit
@compute_on(compute_type="device", out_memory_spaces=jax.memory.Space.Device)
def step(state, data):
    return svi.update(state, data)


data = jnp.arange(4.0)
state, loss = step(svi.init(jax.random.key(0), data), data)
