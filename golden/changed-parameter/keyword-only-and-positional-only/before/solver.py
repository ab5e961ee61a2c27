import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy import linalg


def _ridge(x, y, fit_positive):
    gram = lax.dot(x.T, x, lax.Precision.HIGHEST) + jnp.eye(x.shape[1])
    weights = linalg.solve(
        gram,  # positive definite, thanks to the ridge
        x.T @ y,
        sym_pos=True,
    )
    return jnp.where(weights > 0, y=0.0, x=weights) if fit_positive else weights


ridge = jax.jit(_ridge, (2,))
