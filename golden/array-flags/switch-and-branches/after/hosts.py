import numpy as np


def to_host(x):
    return np.asarray(x.addressable_data(0))


def kind():
    return "array"
