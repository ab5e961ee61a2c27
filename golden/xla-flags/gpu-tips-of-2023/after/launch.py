import os

os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=2 "
)

import jax  # noqa: E402

print(jax.device_count())
