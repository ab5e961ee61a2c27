import dataclasses

import jax


@dataclasses.dataclass
class Config:
    train_mesh: tuple[int, int] = (2, 2)
    eval_mesh: tuple[int, int] = (4, 1)


def create_mesh(shape):
    return jax.make_mesh(shape, ("data", "model"))
