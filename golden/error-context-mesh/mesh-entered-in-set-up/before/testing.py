import unittest

import jax


class MeshTestCase(unittest.TestCase):
    axis = "data"

    def setUp(self):
        super().setUp()
        self.mesh = jax.make_mesh((8,), (self.axis,))
        self.enterContext(jax.set_mesh(self.mesh))
