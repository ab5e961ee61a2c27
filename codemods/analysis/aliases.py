"""Packages that JAX offers under two names. The analysis, the rules and their data know only the older."""

OLD, NEW = "jax.experimental.pallas", "jax.pallas"
_SHARED = frozenset(OLD + module for module in ("", ".fuser", ".mosaic_gpu", ".tpu", ".tpu_sc"))


def canonical(name: str) -> str:
    return OLD + name[len(NEW) :] if name.startswith(NEW) and f"{name}.".startswith(f"{NEW}.") else name


def newer(module: str) -> str:
    """The other name of a module, if it has one."""
    return NEW + module[len(OLD) :] if module in _SHARED else module
