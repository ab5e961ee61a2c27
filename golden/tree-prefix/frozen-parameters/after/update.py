import jax


def step(params):
    grads = {"frozen": None, "head": 1.0}
    return jax.tree_util.tree_map(lambda g, p: None if g is None else p - g, grads, params, is_leaf=lambda x: x is None)
