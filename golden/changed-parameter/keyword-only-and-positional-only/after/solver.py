import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg


def _ridge(x, y, fit_positive):
    gram = lax.dot(x.T, x, precision=lax.Precision.HIGHEST) + jnp.eye(x.shape[1])
    weights = linalg.solve(
        gram,  # positive definite, thanks to the ridge
        x.T @ y,
        assume_a="pos",
    )
    return jnp.where(weights > 0, weights, 0.0) if fit_positive else weights


ridge = jax.jit(_ridge, static_argnums=(2,))
