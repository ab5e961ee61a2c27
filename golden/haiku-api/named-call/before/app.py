import haiku as hk

double = hk.experimental.named_call(lambda x: 2 * x, name="double")
