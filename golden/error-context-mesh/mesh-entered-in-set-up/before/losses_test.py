import jax.numpy as jnp
from jax._src.error_check import JaxValueError, raise_if_error

import losses
import testing


class DataParallelTest(testing.MeshTestCase):
    def test_certainty_is_no_surprise(self):
        total = losses.surprise(jnp.ones(8)).sum()
        raise_if_error()
        self.assertEqual(total, 0)

    def test_zero_is_refused(self):
        losses.surprise(jnp.zeros(8))
        with self.assertRaises(JaxValueError):
            raise_if_error()


class ModelParallelTest(DataParallelTest):
    axis = "model"
