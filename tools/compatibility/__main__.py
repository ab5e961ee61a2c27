"""python -m tools.compatibility [--cache FOLDER] [--output FILE] [--only LIBRARY] [--every] [JAX...]

Installs releases of each library in libraries.toml, exercises them on each JAX there, and rewrites the table.
Trials are kept in the cache, so a second run tries only what is new. Needs Python 3.12, pip and uv.
"""

import argparse
import json
import tomllib
from functools import cached_property
from pathlib import Path
from subprocess import Popen
from zlib import crc32

from packaging.requirements import Requirement
from packaging.version import Version

from tools.compatibility.installing import Store
from tools.compatibility.searching import running_range

SETUP = tomllib.loads(Path(__file__).with_name("libraries.toml").read_text())
LIBRARIES = SETUP["libraries"]
TABLE = Path(__file__).parents[2] / "codemods" / "catalogue" / "compatibility.json"
FIRST_JAX_WHEEL = "0.4.14"

Rows = dict[str, dict[str, list[str]]]


class Column:
    """The trials on one release of JAX."""

    def __init__(self, store: Store, jax: str, ranges: Rows, requires: Rows) -> None:
        self.store, self.jax, self.requires = store, jax, requires
        self.ranges = ranges  # by library and JAX: the oldest, the newest, and those that fail between
        self.log = store.folder / f"trials-{jax}.json"
        self.errors: dict[str, str] = json.loads(self.log.read_text()) if self.log.exists() else {}

    @cached_property
    def interpreter(self) -> Popen[str]:
        return self.store.interpreter(self.jax, [*SETUP["jax"][self.jax], *SETUP["shared"]["packages"]])

    def close(self) -> None:
        if "interpreter" in vars(self):
            self.interpreter.communicate()

    def declared(self, library: str) -> dict[str, list[str]]:
        releases = self.requires[library.partition(".")[0]].items()
        return {r: needs for r, needs in releases if Version(r) >= Version(LIBRARIES[library]["since"])}

    def allowed(self, library: str) -> list[str]:
        """The releases whose own requirements admit this JAX."""
        return [
            release
            for release, needs in self.declared(library).items()
            if all(self.jax in need.specifier for need in map(Requirement, needs) if need.name == "jax")
        ]

    def folders(self, library: str, release: str) -> list[str]:
        """The release, and for each library that it requires, the newest that it admits and that runs."""
        found = [str(self.store.release(library.partition(".")[0], release))]
        for need in map(Requirement, self.declared(library)[release]):
            if need.name in LIBRARIES and self.jax in self.ranges.get(need.name, ()):
                admitted = list(need.specifier.filter(self.allowed(need.name)))
                _, newest, *failing = self.ranges[need.name][self.jax] or ("0", "0")
                running = [r for r in admitted if Version(r) <= Version(newest) and r not in failing]
                found += self.folders(need.name, (running or admitted)[-1]) if admitted else []
        return list(dict.fromkeys(found))

    def runs(self, library: str, release: str) -> bool:
        exercise = LIBRARIES[library]["exercise"]
        if (trial := f"{library} {release} {crc32(exercise.encode()):x}") not in self.errors:
            request = json.dumps([exercise, self.folders(library, release)])
            print(request, file=self.interpreter.stdin, flush=True)
            self.errors[trial] = json.loads(self.interpreter.stdout.readline())
            self.log.write_text(json.dumps(self.errors, indent=0))
            print(
                f"JAX {self.jax}, {library} {release}: {self.errors[trial].partition(chr(10))[0] or 'runs'}",
                flush=True,
            )
        return not self.errors[trial] or any(
            text in self.errors[trial] for text in SETUP["shared"]["excused"]
        )

    def measure(self, library: str, tries_every: bool) -> list[str]:
        odd = [release for release in LIBRARIES[library].get("odd", ()) if release in self.allowed(library)]
        releases = [release for release in self.allowed(library) if release not in odd]
        measured = self.ranges.get(library, {})
        newer = sorted((jax for jax in measured if Version(jax) > Version(self.jax)), key=Version)
        nearest = [*newer, *sorted(measured, key=Version, reverse=True)]
        start = next((measured[jax][0] for jax in nearest if measured[jax]), None)
        guess = releases.index(start) if start in releases else None
        ends = running_range(releases, lambda release: self.runs(library, release), guess)
        if not ends:
            return []
        between = releases[releases.index(ends[0]) : releases.index(ends[1])] if tries_every else []
        return [*ends, *(r for r in sorted([*odd, *between], key=Version) if not self.runs(library, r))]


def requirements(store: Store, name: str, known: dict[str, list[str]]) -> dict[str, list[str]]:
    """By release: those that have a bound or are in the table, with the bounds that it fails to declare."""
    entry = LIBRARIES.get(name, {"since": FIRST_JAX_WHEEL})
    found = {}
    for release, needs in store.declared(name, entry["since"], known).items():
        if "before" in entry and Version(release) >= Version(entry["before"]):
            break
        kept = {Requirement(n).name: n for n in needs if Requirement(n).specifier or n in LIBRARIES}
        due = (
            need for first, need in entry.get("undeclared", {}).items() if Version(release) >= Version(first)
        )
        found[release] = list((kept | {Requirement(need).name: need for need in due}).values())
    return found


def table_text(ranges: Rows, requires: Rows) -> str:
    """JSON with one line for each release, so that it diffs well."""

    def section(entries: Rows) -> str:
        blocks = (
            f'"{name}": {{\n'
            + ",\n".join(f'  "{key}": {json.dumps(rows[key])}' for key in sorted(rows, key=Version))
            + "}"
            for name, rows in sorted(entries.items())
        )
        return "{\n" + ",\n".join(blocks) + "}"

    return f'{{"version": 1,\n"runs": {section(ranges)},\n"requires": {section(requires)}}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("jax", nargs="*", help="measure the known releases on these, and keep the rest")
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "jaxfix-compatibility")
    parser.add_argument("--output", type=Path, default=TABLE)
    parser.add_argument("--only", choices=list(LIBRARIES), help="measure one library, and keep the rest")
    parser.add_argument("--every", action="store_true", help="try each release in a range, to find holes")
    options = parser.parse_args()
    if unknown := set(options.jax) - SETUP["jax"].keys():
        parser.error(f"add {', '.join(unknown)} to [jax] in libraries.toml")
    options.cache.mkdir(parents=True, exist_ok=True)
    store, libraries = Store(options.cache), [options.only] if options.only else list(LIBRARIES)
    table = json.loads(TABLE.read_text())
    ranges, requires = table["runs"], table["requires"]
    # A release that is listed counts as tried on every JAX, so new ones come in only with a full run.
    for name in ["jax", *(name for name in libraries if "." not in name and not options.jax)]:
        requires[name] = requirements(store, name, requires.get(name, {}))
    for jax in options.jax or SETUP["jax"]:
        column = Column(store, jax, ranges, requires)
        for library in libraries:
            found = column.measure(library, options.every)
            ranges.setdefault(library, {})[jax] = found
        column.close()
        options.output.write_text(table_text(ranges, requires))


if __name__ == "__main__":
    main()
