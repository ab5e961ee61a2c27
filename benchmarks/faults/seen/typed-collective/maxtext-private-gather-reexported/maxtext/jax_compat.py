from jax._src.lax import parallel

gather_replicated = parallel.all_gather_invariant
