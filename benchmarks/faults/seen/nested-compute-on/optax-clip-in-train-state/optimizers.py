import optax


def make_optimizer(learning_rate, max_norm=None):
    steps = []
    if max_norm is not None:
        steps.append(optax.clip_by_global_norm(max_norm))
    steps.append(optax.sgd(learning_rate, momentum=0.9))
    return optax.chain(*steps)
