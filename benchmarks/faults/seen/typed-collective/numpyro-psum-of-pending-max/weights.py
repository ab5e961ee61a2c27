import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from jax import lax
from jax.sharding import PartitionSpec as P
from jax.sharding import UnreducedKind

PENDING_SUM = P(unreduced={"particles"})
PENDING_MAX = P(unreduced={"particles"}, unreduced_kind=UnreducedKind.max)


@jax.shard_map(in_specs=(PENDING_SUM, PENDING_MAX), out_specs=P())
def finish(total, largest):
    return {"total": lax.psum(total, "particles"), "largest": lax.psum(largest, "particles")}


@jax.jit
def statistics(draws):
    log_weights = dist.Normal(validate_args=False).log_prob(draws)
    total = lax.reduce_sum(log_weights, (0,), out_sharding=PENDING_SUM)
    return finish(total, lax.reduce_max(log_weights, (0,), out_sharding=PENDING_MAX))


def summarize(draws):
    with jax.set_mesh(jax.make_mesh((4,), ("particles",))):
        return statistics(jax.device_put(draws, P("particles")))


print(summarize(jnp.arange(8.0)))
