"""The life of every name across releases, and the text that the catalogue ships."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from jaxfix.codemods.catalogue import FORMAT, is_private
from jaxfix.codemods.catalogue.libraries import library_of
from tools.catalogue.release import Release
from tools.catalogue.summary import Binding

Timeline = list[tuple[str, str]]  # each release in which a value changed, and the new value


@dataclass
class Record:
    states: Timeline = field(default_factory=list)
    signatures: Timeline = field(default_factory=list)
    message: str = ""  # JAX's last notice about it
    is_own: bool = False  # more than an import that the module happened to need
    was_exported: bool = False  # defined in its module, or passed on by a module that only exports
    target: str = ""  # where its object is defined now, followed after the name itself has gone
    home: str = ""  # where that was when the name went
    public: list[str] = field(default_factory=list)  # the object's public names in the newest release

    @property
    def state(self) -> str:
        return self.states[-1][1] if self.states else "-"


@dataclass
class Namespace:
    importable: Timeline = field(default_factory=list)
    complete: Timeline = field(default_factory=list)
    members: dict[str, Record] = field(default_factory=dict)


def _note(timeline: Timeline, release: str, value: str, initial: str = "-") -> None:
    if value != (timeline[-1][1] if timeline else initial):
        timeline.append((release, value))


class History:
    def __init__(self) -> None:
        self.namespaces: dict[str, Namespace] = {}
        self._definitions: set[str] = set()
        self._newest = Release("", {})

    def records(self) -> Iterator[tuple[str, Record]]:
        for path, namespace in sorted(self.namespaces.items()):
            for name, record in sorted(namespace.members.items()):
                yield f"{path}.{name}", record

    def add(self, release: Release) -> None:
        """Releases are added oldest first."""
        found = {path: (members, is_complete) for path, members, is_complete in release.namespaces()}
        arrivals, self._newest = self._arrivals(release), release
        for path in self.namespaces.keys() | found.keys():
            namespace = self.namespaces.setdefault(path, Namespace())
            members, is_complete = found.get(path, ({}, False))
            module = release.modules.get(path)
            _note(namespace.importable, release.version, module.state if module else "-")
            _note(namespace.complete, release.version, "+" if is_complete else "-")
            is_unknown = not is_complete and path != "jax.config" and _is_opaque(release, path, path in found)
            for name in namespace.members.keys() | members.keys():
                record = namespace.members.setdefault(name, Record())
                if name in members:
                    _observe(record, f"{path}.{name}", members[name], release)
                else:
                    _note(record.states, release.version, "?" if is_unknown else "-")
                if record.state != "+" and record.target:
                    _track(record, f"{path}.{name}", release, arrivals)

    def _arrivals(self, release: Release) -> dict[str, list[str]]:
        """The modules and definitions that are new in this release, by their last word."""
        before, self._definitions = self._definitions, set(release.modules)
        for summary in release.modules.values():
            self._definitions.update(b.target for b in summary.bindings.values() if not b.is_import)
        arrivals: dict[str, list[str]] = {}
        for name in self._definitions - before:
            arrivals.setdefault(name.rpartition(".")[2], []).append(name)
        return arrivals

    def finish(self) -> None:
        """Find the public names of the objects whose old names have gone."""
        exports: dict[str, list[str]] = {}
        for name, record in self.records():
            module = name.rpartition(".")[0]
            is_export = record.target == name or module == "jax" or self._newest.is_facade(module)
            if record.state == "+" and is_export and not is_private(name) and _is_inside(record.target, name):
                exports.setdefault(record.target, []).append(name)
        for name, record in self.records():
            if record.state != "+" and record.target:
                near = (new for new in exports.get(record.target, ()) if _is_fit(name, new, record.target))
                record.public = sorted(near, key=lambda new: _distance(name, new))

    def text(self, private: bool) -> str:
        lines = [FORMAT.decode().strip()]
        for path, namespace in sorted(self.namespaces.items()):
            if is_private(path) == private:
                complete = "" if private else _life(namespace.complete)
                lines.append(f"[{path}]\t{_life(namespace.importable)}\t{complete}".rstrip())
                for name, record in sorted(namespace.members.items()):
                    if record.states and (record.is_own or not private):
                        lines.append(_line(path, name, record, namespace))
        return "\n".join(lines) + "\n"


def _is_inside(name: str, other: str) -> bool:
    """Whether a name belongs to the same library as another."""
    return library_of(name) is library_of(other)


def _is_opaque(release: Release, path: str, is_listed: bool) -> bool:
    """Whether a namespace may have members that its source does not show, as any plain object may."""
    binding = release.follow(path)
    return is_listed or (binding is not None and binding.state != "-")


def _observe(record: Record, name: str, binding: Binding, release: Release) -> None:
    _note(record.states, release.version, binding.state)
    record.message = binding.message or record.message
    if binding.state == "-":
        return
    record.target, record.home = binding.target, ""
    path, _, word = name.rpartition(".")
    record.is_own |= binding.target.startswith(f"{path}.") or (
        path in release.children and _is_inside(binding.target, name)
    )
    # A module of types exists to give them names, as with `PRNGKey = jnp.ndarray`.
    record.is_own |= (
        path.endswith("._src.typing") and word[0].isupper() and not binding.target.endswith(f".{word}")
    )
    if not is_private(name):
        record.was_exported |= binding.target == name or path == "jax" or release.is_facade(path)
        _note(record.signatures, release.version, binding.signature, initial="")


def _track(record: Record, name: str, release: Release, arrivals: dict[str, list[str]]) -> None:
    """Follow the object behind a name that is going or gone, for as long as it can be told from others."""
    if not _is_inside(record.target, name):
        record.home = record.target
        return
    parent, _, last = record.target.rpartition(".")
    binding = release.follow(record.target) if parent in release.modules else None
    moved = arrivals.get(last, [])
    if binding and binding.state != "-":
        record.target = binding.target
    else:
        record.target = moved[0] if len(moved) == 1 and not binding else ""
    if record.target != name:
        record.home = record.home or record.target


def _is_fit(old: str, new: str, target: str) -> bool:
    """An experimental module is a successor only to its own names, since it imports many others."""
    package = ".".join(new.split(".")[:3])
    is_own = old.startswith(package) or target.startswith(package) or "pallas" in target
    return is_own or not new.startswith("jax.experimental.")


def _distance(old: str, new: str) -> tuple[bool, bool, int, str]:
    is_renamed = old.rpartition(".")[2] != new.rpartition(".")[2]
    return is_renamed, ("experimental" in new) != ("pallas" in old), new.count("."), new


def _life(timeline: Timeline) -> str:
    return " ".join(state + release for release, state in timeline)


def _line(path: str, name: str, record: Record, namespace: Namespace) -> str:
    life = "=" if record.states == namespace.importable else _life(record.states)
    signatures = " ".join(release + signature for release, signature in record.signatures)
    heirs = dict.fromkeys(heir for heir in [*record.public[:1], record.home] if _is_inside(heir, path))
    return "\t".join([name, life, signatures, " ".join(heirs)]).rstrip()
