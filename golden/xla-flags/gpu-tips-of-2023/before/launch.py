import os

os.environ["XLA_FLAGS"] = (
    "--xla_gpu_enable_async_collectives=true "
    "--xla_force_host_platform_device_count=2 "
    "--xla_gpu_enable_triton_softmax_fusion=true"
)

import jax  # noqa: E402

print(jax.device_count())
