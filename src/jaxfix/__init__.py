"""A codemod for JAX. What `__all__` lists is public; every other module and name is internal."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxfix._api import FileError, Finding, Report, fix_paths, fix_source

__version__ = "0.1.0"
__all__ = ["FileError", "Finding", "Report", "__version__", "fix_paths", "fix_source"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        # The command imports this package too, and should not pay for the API.
        if name in __all__:
            from jaxfix import _api

            return getattr(_api, name)
        raise AttributeError(f"module 'jaxfix' has no attribute {name!r}")
