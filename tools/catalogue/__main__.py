"""python -m tools.catalogue [RELEASE...]: add releases, rebuild the catalogue, list what needs review."""

import argparse
import gc
import sys
from pathlib import Path

from platformdirs import user_cache_path

from jaxfix.codemods.analysis.versions import format_version, parse_version
from jaxfix.codemods.catalogue.libraries import JAX, LIBRARIES, Library
from jaxfix.codemods.catalogue.releases import releases_file
from tools.catalogue.archives import DownloadError
from tools.catalogue.history import History
from tools.catalogue.proposals import proposals
from tools.catalogue.release import Release, inspect_numpy, read_package
from tools.catalogue.summary import Summary

DATA = Path(__file__).parents[2] / "codemods" / "catalogue"
CACHE = user_cache_path("jaxfix-catalogue")


def listed(name: str) -> list[str]:
    return (DATA / name).read_text().split()


def build(releases: list[str], jaxlibs: list[str], cache: Path) -> History:
    """A release without a jaxlib of its own uses the one before it, or else the oldest that is listed."""
    history = History()
    jaxlib: dict[str, Summary] = read_package("jaxlib", "jaxlib", jaxlibs[0], cache)
    for release in releases:
        print(f"reading {release}", file=sys.stderr)
        if release in jaxlibs:
            jaxlib = read_package("jaxlib", "jaxlib", release, cache)
        history.add(Release(release, read_package("jax", "jax", release, cache) | jaxlib))
    history.finish()
    return history


def build_library(library: Library, releases: list[str], cache: Path) -> History:
    history, modules = History(), dict[str, Summary]()
    for release in releases:
        print(f"reading {release}", file=sys.stderr)
        if library.name == "numpy":
            modules = inspect_numpy(release, modules)
        else:
            modules = read_package(library.distribution, library.packages[0], release, cache)
        history.add(Release(release, modules, library))
    history.finish()
    return history


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.catalogue", description=__doc__)
    parser.add_argument("release", nargs="*", type=parse_version, help="a new release, such as 0.13.0")
    parser.add_argument("--library", choices=LIBRARIES, default="jax")
    parser.add_argument("--same-jaxlib", action="store_true", help="the new releases have no jaxlib")
    parser.add_argument("--cache", type=Path, default=CACHE, help="where the downloaded sources are kept")
    options = parser.parse_args()
    library = LIBRARIES[options.library]
    new = set(map(format_version, options.release))
    releases = sorted({*listed(releases_file(library)), *new}, key=parse_version)
    jaxlibs = sorted({*listed("jaxlibs.txt"), *(() if options.same_jaxlib else new)}, key=parse_version)
    gc.disable()  # millions of small objects, none in a cycle that matters
    try:
        if library is JAX:
            history = build(releases, jaxlibs, options.cache)
        else:
            history = build_library(library, releases, options.cache)
    except DownloadError as error:
        sys.exit(str(error))
    (DATA / releases_file(library)).write_text("\n".join(releases) + "\n")
    if library is JAX:
        (DATA / "jaxlibs.txt").write_text("\n".join(jaxlibs) + "\n")
    prefix = "" if library is JAX else f"{library.name}-"
    (DATA / f"{prefix}public.txt").write_text(history.text(private=False))
    (DATA / f"{prefix}private.txt").write_text(history.text(private=True))
    for line in proposals(history, new or set(releases)):
        print(line)


if __name__ == "__main__":
    main()
