import jax.numpy as jnp
from jax.scipy.special import sph_harm_y


def is_stop_word(tokens, stop_words):
    return jnp.isin(tokens, stop_words).ravel()


def column_medians(table):
    return jnp.sort(table, axis=0)[len(table) // 2]


def dipole(azimuth, polar):
    return sph_harm_y(jnp.array([1]), jnp.array([0]), polar, azimuth, n_max=1).real
