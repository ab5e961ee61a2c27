"""What to do about an installed library that fails on the target JAX."""

from __future__ import annotations

import os
from bisect import bisect_left
from collections.abc import Iterable, Sequence

from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue import compatibility
from jaxfix.codemods.catalogue.releases import known_releases
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.settings import Settings
from jaxfix.codemods.engine.inspection import Task
from jaxfix.codemods.engine.pipeline import Migration, Plan
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.observe.blame import Installed
from jaxfix.codemods.sources import discovery

_MOST_FILES = 3000
_UPGRADES = frozenset(name for name, rule in RULES.items() if rule.group == "upgrade")


def advice(library: Installed, sites: Sequence[str], jax: Version) -> str:
    """From the table if that knows the library, else from the package's source in one of some folders."""
    distribution, version = library.distribution(sites)
    name, target = distribution.lower().replace("_", "-"), f"JAX {format_version(jax)}"
    for part in compatibility.lost_parts(name, jax):
        if library.file.startswith(f"{library.package}/{part}/"):
            return compatibility.lost_part_advice(name, part, jax)
    newest = compatibility.newest_running(name, jax) if name in compatibility.libraries() else None
    if newest and newest > max(compatibility.parsed([version]), default=()):
        return f"Upgrade it: {name} {compatibility.spelled(name, newest)} runs on {target}."
    if newest:
        return f"No newer release is known to run on {target}: check your call against its changelog."
    if name in compatibility.NIGHTLY:
        return f"No release runs on {target}: try {compatibility.NIGHTLY[name]} in its place."
    # The name comes from a log, so it is only compared with what the folders hold.
    names = (library.package, f"{library.package}.py")
    source = next((os.path.join(s, n) for s in sites for n in discovery.listing(s) if n in names), None)
    if source is None:
        return "Its source is not at hand to scan: try to upgrade it."
    paths = [source] if os.path.isfile(source) else sorted(discovery.walk(source))
    paths = [path for path in paths if not _is_test(os.path.relpath(path, source))][:_MOST_FILES]
    if not (errors := _errors(paths, source, jax)):
        return f"A scan of its source finds nothing that {target} rejects: try to upgrade it."
    count, first = len(errors), errors[0].place
    place = f"{os.path.relpath(first.path, os.path.dirname(source))}:{first.line}"
    options = ["Upgrade it"]
    if last := _last_release_without(errors, source, jax):
        options.append(f"stay on JAX {format_version(last)}, the last to accept them")
    if fixable := sum(finding.fix is not None for finding in errors):
        options.append(f"run jaxfix on a copy, where it can mend {fixable:,} of {count:,}")
    uses = f"{count:,} use{'s' * (count > 1)} that {target} rejects"
    return f"A scan of its source finds {uses}, the first at {place}. {'; or '.join(options)}."


def _is_test(path: str) -> bool:
    return any(part.startswith("test") or part.endswith("_test.py") for part in path.split(os.sep))


def _errors(paths: Iterable[str], source: str, jax: Version) -> list[Finding]:
    selection = dict.fromkeys(paths, Settings(jax, jax, _UPGRADES))
    plan = Plan([Task(*pair) for pair in selection.items()], selection, [source] * os.path.isdir(source))
    return [finding for finding in Migration(plan).findings if finding.severity == "error"]


def _last_release_without(errors: list[Finding], source: str, jax: Version) -> Version | None:
    places = {finding.order[:2] for finding in errors}
    older = [release for release in known_releases() if release < jax]

    def fails(release: Version) -> bool:
        found = _errors((path for path, _ in places), source, release)
        return any(finding.order[:2] in places for finding in found)

    # Doubling back from the target, since the oldest releases lack the same names for another reason.
    steps = (max(0, len(older) - 2**power) for power in range((2 * len(older)).bit_length()))
    good = next((index for index in steps if not fails(older[index])), None)
    return None if good is None else older[bisect_left(older, True, good, key=fails) - 1]
