import unittest

import jax
from jax._src import error_check


class MeshTestCase(unittest.TestCase):
    axis = "data"

    def setUp(self):
        super().setUp()
        self.mesh = jax.make_mesh((8,), (self.axis,))
        self.enterContext(jax.set_mesh(self.mesh))
        self.enterContext(error_check.error_checking_context())
        jax.clear_caches()  # cached traces hold an old error state; recompiles
