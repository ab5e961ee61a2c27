import jax
from jax._src.lax import parallel


@jax.jit
def whole_table(table):
    def body(rows):
        return parallel._all_gather_invariant(rows, "rows", axis=0, tiled=True)

    return jax.shard_map(body, in_specs=jax.P("rows"), out_specs=jax.P(), check_vma=False)(table)
