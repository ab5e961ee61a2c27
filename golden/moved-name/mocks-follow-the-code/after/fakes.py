from unittest import mock

import cluster
import jax

RANK = "jax.process_index"


def on_a_pod():
    real = jax.process_count
    jax.process_count = lambda: 4
    with mock.patch("jax.extend.backend.get_backend") as backend, mock.patch(RANK, return_value=3):
        backend.return_value.platform = "tpu"
        described = cluster.describe()
    jax.process_count = real
    return described
