import jax
import jax.extend.backend


def describe():
    return jax.extend.backend.get_backend().platform, jax.process_index(), jax.process_count()
