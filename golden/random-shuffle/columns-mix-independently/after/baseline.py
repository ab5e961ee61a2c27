from functools import partial

import jax


def decorrelate(key, table):
    return jax.random.permutation(key, table, independent=True)


def decorrelate_rows(keys, tables):
    return jax.vmap(partial(jax.random.permutation, axis=1, independent=True))(keys, tables)
