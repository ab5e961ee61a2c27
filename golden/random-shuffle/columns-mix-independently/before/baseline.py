from functools import partial

import jax
from jax.random import shuffle


def decorrelate(key, table):
    return shuffle(key, table)


def decorrelate_rows(keys, tables):
    return jax.vmap(partial(jax.random.shuffle, axis=1))(keys, tables)
