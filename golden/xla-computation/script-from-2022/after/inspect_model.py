import jax


def hlo(f, x, n):
    return jax.jit(f, static_argnums=1, keep_unused=True).lower(x, n).compiler_ir("hlo").as_hlo_text()


def mix(key, x):
    x = jax.numpy.asarray(x)
    return jax.random.permutation(key, x, independent=True)
