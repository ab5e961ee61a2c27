import os

import jax
import jax.tools.colab_tpu

if "COLAB_TPU_ADDR" in os.environ:
    jax.tools.colab_tpu.setup_tpu()

DEVICES = jax.device_count()
