"""python -m tools.compatibility [--cache FOLDER] [--output FILE] [--only LIBRARY] [JAX...]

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

Ranges = dict[
    str, dict[str, list[str]]
]  # by library and JAX: the oldest, the newest, and those that fail between


class Column:
    """The trials on one release of JAX."""

    def __init__(self, store: Store, jax: str, ranges: Ranges) -> None:
        self.store, self.jax, self.ranges = store, jax, ranges
        self.log = store.folder / f"trials-{jax}.json"
        self.errors: dict[str, str] = json.loads(self.log.read_text()) if self.log.exists() else {}

    @cached_property
    def interpreter(self) -> Popen[str]:
        return self.store.interpreter(self.jax, [*SETUP["jax"][self.jax], *SETUP["shared"]["packages"]])

    def close(self) -> None:
        if "interpreter" in vars(self):
            self.interpreter.communicate()

    def declared(self, library: str) -> dict[str, list[str]]:
        name = library.partition(".")[0]
        releases = self.store.declared(name, LIBRARIES[name]["since"]).items()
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

    def measure(self, library: str) -> list[str]:
        odd = [release for release in LIBRARIES[library].get("odd", ()) if release in self.allowed(library)]
        releases = [release for release in self.allowed(library) if release not in odd]
        measured = self.ranges.get(library, {})
        newer = sorted((jax for jax in measured if Version(jax) > Version(self.jax)), key=Version)
        start = next((measured[jax][0] for jax in newer if measured[jax]), None)
        guess = releases.index(start) if start in releases else None
        ends = running_range(releases, lambda release: self.runs(library, release), guess)
        return [*ends, *(release for release in odd if not self.runs(library, release))] if ends else []


def table_text(store: Store, ranges: Ranges, kept: Ranges) -> str:
    """JSON with one line for each release, so that it diffs well. `kept` holds known requirements."""

    def section(entries: dict[str, dict[str, list[str]]]) -> str:
        blocks = (
            f'"{name}": {{\n'
            + ",\n".join(f'  "{key}": {json.dumps(rows[key])}' for key in sorted(rows, key=Version))
            + "}"
            for name, rows in sorted(entries.items())
        )
        return "{\n" + ",\n".join(blocks) + "}"

    since = {name: entry["since"] for name, entry in LIBRARIES.items() if "." not in name}
    declared = kept or {
        name: {
            release: [need for need in needs if Requirement(need).specifier or need in LIBRARIES]
            for release, needs in store.declared(name, first).items()
        }
        for name, first in (since | {"jax": FIRST_JAX_WHEEL}).items()
    }
    for name in declared.keys() & LIBRARIES.keys():
        for first, need in LIBRARIES[name].get("undeclared", {}).items():
            for release in (release for release in declared[name] if Version(release) >= Version(first)):
                declared[name][release] = [
                    need if Requirement(old).name == Requirement(need).name else old
                    for old in declared[name][release]
                ]
    return f'{{"version": 1,\n"runs": {section(ranges)},\n"requires": {section(declared)}}}\n'


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("jax", nargs="*", default=list(SETUP["jax"]))
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache" / "jaxfix-compatibility")
    parser.add_argument("--output", type=Path, default=TABLE)
    parser.add_argument("--only", choices=list(LIBRARIES), help="measure one library, and keep the rest")
    options = parser.parse_args()
    options.cache.mkdir(parents=True, exist_ok=True)
    store = Store(options.cache)
    table = json.loads(options.output.read_text()) if options.output.exists() else {}
    ranges: Ranges = table.get("runs", {})
    for jax in options.jax:
        column = Column(store, jax, ranges)
        for library in [options.only] if options.only else LIBRARIES:
            found = column.measure(library)
            ranges.setdefault(library, {})[jax] = found
        column.close()
        options.output.write_text(table_text(store, ranges, table["requires"] if options.only else {}))


if __name__ == "__main__":
    main()
