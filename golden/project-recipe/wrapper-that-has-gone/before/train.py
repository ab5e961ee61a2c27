from common.ops import mean


def loss(errors):
    return mean(errors, scale=1 + 1) ** 2
