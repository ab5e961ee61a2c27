"""The error that ends a run with exit code 2 and one line."""


class UsageError(ValueError):
    """An option, a setting or a path is wrong. The message names it and says why."""
