import jax.numpy as jnp
import numpy as np
import replay
import rlax


def test_transform_is_odd():
    x = jnp.arange(4.0)
    np.testing.assert_allclose(rlax.signed_hyperbolic(-x), -rlax.signed_hyperbolic(x))


def test_no_reward_gives_no_target():
    np.testing.assert_allclose(replay.targets(jnp.zeros(4), jnp.zeros((4, 2))), 0)
