import haiku as hk
import jax
import numpy as np
import pytest
from jax._src.error_check import JaxValueError, raise_if_error
from jax.sharding import PartitionSpec as P

SHAPES = [(2, 2), (4, 1)]
X = np.arange(32, dtype=np.float32).reshape(8, 4)
norm = hk.transform(lambda x: hk.LayerNorm(-1, create_scale=False, create_offset=False)(x))


@pytest.mark.parametrize("shape", SHAPES)
def test_rows_have_no_mean(shape):
    with jax.set_mesh(jax.make_mesh(shape, ("data", "model"))):
        out = jax.jit(norm.apply)({}, None, jax.device_put(X, P("data")))
        raise_if_error()
    np.testing.assert_allclose(np.asarray(out).mean(-1), 0, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_nan_is_caught(shape):
    with jax.set_mesh(jax.make_mesh(shape, ("data", "model"))):
        jax.jit(norm.apply)({}, None, jax.device_put(X * np.nan, P("data")))
        with pytest.raises(JaxValueError):
            raise_if_error()
