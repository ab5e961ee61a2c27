import numpy as np


def among(labels, wanted):
    return np.in1d(np.array(labels, copy=False), wanted)
