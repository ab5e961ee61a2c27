"""The Python sources of a release, downloaded once with pip and then kept in a cache."""

import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

# The sources in a jaxlib wheel are the same on every platform, so any wheel of the release will do.
PLATFORMS = ("manylinux2014_x86_64", "manylinux_2_27_x86_64")
PYTHONS = ("3.12", "3.11", "3.13", "3.14")


class DownloadError(Exception):
    pass


def sources(distribution: str, package: str, release: str, cache: Path) -> dict[str, bytes]:
    """The package's `.py` and `.pyi` files by path. A compiled module is there too, with no content."""
    kept = cache / f"{package}-{release}.zip"
    if not kept.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            archive, partial = _download(distribution, release, Path(folder)), Path(folder, "sources")
            with zipfile.ZipFile(partial, "w") as output:
                for path, content in _members(archive):
                    if path.startswith(f"{package}/"):
                        output.writestr(path, content)
            partial.replace(kept)
    return dict(_members(kept))


def _download(package: str, release: str, folder: Path) -> Path:
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--ignore-requires-python"]
    command += ["--dest", str(folder), f"{package}=={release}"]
    attempts = [["--no-build-isolation"]]  # the early releases of jax are source archives
    if package == "jaxlib":
        platforms = [f"--platform={platform}" for platform in PLATFORMS]
        attempts = [["--only-binary=:all:", f"--python-version={python}", *platforms] for python in PYTHONS]
    for options in attempts:
        run = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
        if run.returncode == 0:
            return next(folder.iterdir())
    raise DownloadError(f"pip could not download {package} {release}:\n{run.stderr.strip()}")


def _members(archive: Path) -> Iterator[tuple[str, bytes]]:
    if archive.name.endswith(".tar.gz"):
        with tarfile.open(archive) as tar:
            for member in tar:
                if member.name.endswith((".py", ".pyi")) and (file := tar.extractfile(member)):
                    yield member.name.partition("/")[2], file.read()
        return
    with zipfile.ZipFile(archive) as wheel:
        for path in wheel.namelist():
            if path.endswith((".py", ".pyi", ".so")):
                yield path, b"" if path.endswith(".so") else wheel.read(path)
