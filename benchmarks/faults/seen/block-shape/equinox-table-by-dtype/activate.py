import equinox as eqx
import jax.numpy as jnp

activate = eqx.filter_jit(eqx.nn.PReLU(0.25))

for dtype in (jnp.float32, jnp.bfloat16):
    print(activate(jnp.ones(600, dtype)).sum())
