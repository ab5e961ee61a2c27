import numpy as np


def among(labels, wanted):
    return np.isin(np.asarray(labels), wanted).ravel()
