"""Releases and environments, installed with uv and kept in a cache."""

import os
import re
import subprocess
import sys
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

# gym, which gymnax imports, has no wheel.
INSTALL = ["uv", "pip", "install", "--quiet", "--only-binary", ":all:", "--no-binary", "gym"]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def declared(self, name: str, since: str, known: dict[str, list[str]]) -> dict[str, list[str]]:
        """What each release that has a wheel requires everywhere, oldest first. Only new ones are fetched."""
        command = [sys.executable, "-m", "pip", "index", "versions", "--ignore-requires-python", name]
        listing = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        listed = listing.partition("versions: ")[2].splitlines()[0].split(", ")
        new = {r: self.release(name, r) for r in listed if Version(r) >= Version(since) and r not in known}
        found = known | {release: _requirements(folder) for release, folder in new.items() if folder}
        return {release: found[release] for release in sorted(found, key=Version)}

    def release(self, name: str, release: str) -> Path | None:
        """A folder with that release alone."""
        folder = self.folder / "releases" / f"{name}-{release}"
        if not any(folder.glob("*.dist-info")):
            options = ["--python", sys.executable, "--no-deps", "--target", str(folder)]
            subprocess.run([*INSTALL, *options, f"{name}=={release}"], capture_output=True, check=False)
        return folder if any(folder.glob("*.dist-info")) else None

    def interpreter(self, jax: str, packages: list[str]) -> subprocess.Popen[str]:
        """`exercising.py`, running on a release of JAX."""
        python = self.folder / f"jax-{jax}" / "bin" / "python"
        if not python.exists():
            subprocess.run(
                ["uv", "venv", "--quiet", "--python", sys.executable, python.parents[1]], check=True
            )
        subprocess.run([*INSTALL, "--python", python, f"jax=={jax}", *packages], check=True)
        settings = {
            "JAX_PLATFORMS": "cpu",
            "JAX_DISABLE_MOST_OPTIMIZATIONS": "1",
            "OPENBLAS_NUM_THREADS": "1",
        }
        return subprocess.Popen(
            [python, "-P", Path(__file__).with_name("exercising.py")],
            env=os.environ | settings,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )


def _requirements(folder: Path) -> list[str]:
    distribution = Distribution.at(next(folder.glob("*.dist-info")))
    python = distribution.metadata.get("Requires-Python")
    found = []
    for line in [*([f"python{python}"] if python else []), *(distribution.requires or ())]:
        try:
            requirement = Requirement(re.sub(r"(>=[\d.]+)\.\*", r"\1", line))
        except InvalidRequirement:
            continue
        if not requirement.marker:
            found.append(f"{canonicalize_name(requirement.name)}{requirement.specifier}")
    return found
