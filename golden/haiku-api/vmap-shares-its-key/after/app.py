import haiku as hk


@hk.transform
def keys(rows):
    return hk.vmap(lambda _: hk.next_rng_key(), split_rng=False)(rows)
