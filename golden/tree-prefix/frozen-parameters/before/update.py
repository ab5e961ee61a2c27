import jax


def step(params):
    grads = {"frozen": None, "head": 1.0}
    return jax.tree_util.tree_map(lambda g, p: p - g, grads, params)
