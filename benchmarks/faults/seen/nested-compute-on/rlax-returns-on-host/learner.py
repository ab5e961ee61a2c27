import functools

import jax
import jax.numpy as jnp
import rlax
from jax.experimental.compute_on import compute_on


class Learner:
    def __init__(self, discount):
        self.discount = discount
        self.loss = jax.jit(
            compute_on(self._loss, compute_type="device", out_memory_spaces=jax.memory.Space.Device)
        )

    def _loss(self, values, rewards):
        discounts = jnp.full_like(rewards, self.discount)
        td_lambda = jax.vmap(functools.partial(rlax.td_lambda, lambda_=0.8))
        errors = td_lambda(values[:, :-1], rewards, discounts, values[:, 1:])
        return jnp.abs(errors).mean()


print(Learner(0.99).loss(jnp.ones((2, 5)), jnp.ones((2, 4))))
