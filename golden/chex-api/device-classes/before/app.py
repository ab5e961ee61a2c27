import chex


def is_cpu(device):
    return isinstance(device, chex.CpuDevice)
