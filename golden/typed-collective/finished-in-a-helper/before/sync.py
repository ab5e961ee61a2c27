import jax


def synchronize(tree, axis="data"):
    return jax.tree.map(lambda leaf: jax.lax.pmean(leaf, axis), tree)
