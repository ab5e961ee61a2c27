import jax
from jax.sharding import PartitionSpec as P


def batched(size):
    struct = jax.ShapeDtypeStruct((3,), "float32")
    struct.shape = (size, 3)
    return struct


def splits_rows(axis):
    spec = P(axis, None)
    return spec == ("data", None)
