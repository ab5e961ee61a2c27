"""python -m tools.record_renames [REQUIREMENTS...]: run the old side of the audit of renames, with uv.

It describes each renamed name on the last release that has it, and runs the uses in tests/rename_uses.toml.
"""

import json
import sys
import tomllib

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.versions import parse_version
from jaxfix.codemods.catalogue.libraries import LIBRARIES
from jaxfix.codemods.upgrades.names import tables
from tools.record_examples import PRELUDE, TESTS, outcomes

USES: dict[str, list[str]] = tomllib.loads((TESTS / "rename_uses.toml").read_text())
RECORD = TESTS / "recipe_values" / "renames.json"


def last_homes() -> dict[str, str]:
    """For each renamed name, those of the requirements in the file of uses that have it last."""
    homes = {}
    for library in LIBRARIES.values():
        pins = {
            text: dict(pin.split("==") for pin in text.split()).get(library.distribution) for text in USES
        }
        releases = sorted((parse_version(pin), -len(text), text) for text, pin in pins.items() if pin)
        for release, _, text in releases:
            homes |= {name: text for name in tables.renames(library) if catalogue.exists(name, release)}
    return homes


def program(use: str) -> str:
    return f"{PRELUDE}import jax.scipy\nimport jaxlib\n{use}\n"


def main() -> None:
    source, homes = (TESTS / "rename_audit.py").read_text(), last_homes()
    kept = json.loads(RECORD.read_text())
    names = {name: found for name, found in kept["names"].items() if name in homes}
    values = {use: kept["uses"][use] for uses in USES.values() for use in uses if use in kept["uses"]}
    for requirements in sys.argv[1:] or USES:
        uses = USES[requirements]
        own = [name for name, home in homes.items() if home == requirements]
        programs = [*map(program, uses), f"{source}\n[describe(name) for name in {own}]"]
        *results, described = outcomes(f"{requirements} absl-py", programs)
        names |= {name: found for name, found in zip(own, described["value"], strict=True) if found}
        for use, result in zip(uses, results, strict=True):
            if "value" in result:
                values[use] = result["value"]
            else:
                print(f"fails on {requirements}: {result['error']}\n{use}\n", file=sys.stderr)
    rows = [",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in t.items()) for t in (names, values)]
    RECORD.write_text(f'{{"format": 1, "names": {{\n{rows[0]}\n}}, "uses": {{\n{rows[1]}\n}}}}\n')


if __name__ == "__main__":
    main()
