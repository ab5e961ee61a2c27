import jax
import numpy as np
from flax import nnx
from jax._src.error_check import raise_if_error
from jax.sharding import PartitionSpec as P


class Engine:
    def __init__(self, mesh_shape):
        self.mesh = jax.make_mesh(mesh_shape, ("data", "model"))
        with jax.set_mesh(self.mesh):
            self.model = nnx.Linear(4, 2, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
        self.forward = nnx.jit(lambda model, x: model(x))

    def run(self, batch):
        with jax.set_mesh(self.mesh):
            out = self.forward(self.model, jax.device_put(batch, P("data")))
            raise_if_error()
            return np.asarray(out)


prefill, decode = Engine((2, 2)), Engine((4, 1))
batch = np.ones((8, 4), np.float32)
print(prefill.run(batch), decode.run(batch))
