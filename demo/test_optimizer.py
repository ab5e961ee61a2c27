import unittest

import jax.numpy as jnp
import optimizer


class OptimizerTest(unittest.TestCase):
    def test_the_rate_is_read(self):
        self.assertEqual(optimizer.CONFIG["learning_rate"], 0.25)

    def test_a_step_lowers_every_weight(self):
        params = {"dense": jnp.ones(5000)}
        self.assertTrue((optimizer.update(params, params)["dense"] == 0.75).all())
