import jax

ACTOR_MESH = jax.make_mesh((2,), ("batch",), devices=jax.devices()[:2])
LEARNER_MESH = jax.make_mesh((2,), ("batch",), devices=jax.devices()[2:])
