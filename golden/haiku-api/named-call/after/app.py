import jax

double = jax.named_call(lambda x: 2 * x, name="double")
