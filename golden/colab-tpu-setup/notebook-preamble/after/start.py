import os

import jax

if "COLAB_TPU_ADDR" in os.environ:
    pass

DEVICES = jax.device_count()
