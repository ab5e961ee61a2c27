from unittest import mock

import cluster
import jax

RANK = "jax.host_id"


def on_a_pod():
    real = jax.host_count
    jax.host_count = lambda: 4
    with mock.patch("cluster.xla_bridge.get_backend") as backend, mock.patch(RANK, return_value=3):
        backend.return_value.platform = "tpu"
        described = cluster.describe()
    jax.host_count = real
    return described
