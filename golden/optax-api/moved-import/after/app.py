from optax.second_order import hvp


def curvature(v):
    return hvp(lambda p, x, y: (p**2).sum(), v, v, None, None)
