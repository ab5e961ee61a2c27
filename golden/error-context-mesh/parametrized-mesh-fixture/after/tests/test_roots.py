import jax
import numpy as np
import pytest
from jax._src.error_check import JaxValueError, error_checking_context, raise_if_error

from stats.roots import checked_sqrt

X = np.arange(16, dtype=np.float32).reshape(8, 2)


@pytest.fixture(params=[(4, 2), (8, 1)])
def mesh(request):
    mesh = jax.make_mesh(request.param, ("data", "model"))
    with jax.set_mesh(mesh), error_checking_context():
        jax.clear_caches()  # cached traces hold an old error state; recompiles
        yield mesh


def test_values(mesh):
    roots = checked_sqrt(jax.device_put(X, jax.P("data", "model")))
    raise_if_error()
    np.testing.assert_allclose(roots, np.sqrt(X), rtol=1e-6)


def test_rejects_negative_input(mesh):
    checked_sqrt(jax.device_put(X - 1, jax.P("data", "model")))
    with pytest.raises(JaxValueError, match="negative input"):
        raise_if_error()
