"""What is installed in a Python environment, read from its folders without running it."""

from __future__ import annotations

import os
from collections.abc import Iterable

from jaxfix.codemods.sources.discovery import ancestors, is_within, listing, project_root


def site_folders(folder: str) -> list[str]:
    """Of the active environment, then of those that the project keeps in or above a folder."""
    root = project_root(folder)
    environments = [os.environ.get("VIRTUAL_ENV", ""), os.environ.get("CONDA_PREFIX", "")]
    for above in (above for above in ancestors(folder) if is_within(above, root)):
        environments += [os.path.join(above, name) for name in (".venv", "venv", "env", ".pixi/envs/default")]
    found = []
    for environment in filter(None, environments):
        lib = os.path.join(environment, "lib")
        pythons = [os.path.join(lib, name) for name in listing(lib) if name.startswith("python")]
        found += [
            os.path.join(place, "site-packages") for place in (*pythons, os.path.join(environment, "Lib"))
        ]
    return found


def installed(sites: Iterable[str]) -> dict[str, str]:
    """The release of each distribution in the first of some folders that has JAX."""
    for site in sites:
        names = (name.removesuffix(".dist-info") for name in listing(site) if name.endswith(".dist-info"))
        parts = (name.partition("-") for name in names)
        found = {name.lower().replace("_", "-"): release for name, _, release in parts}
        if "jax" in found:
            return found
    return {}
