"""One release of a library: its modules, and where each of their names leads."""

import functools
import hashlib
import json
import pickle
import re
import subprocess
import warnings
from collections.abc import Iterator
from pathlib import Path

from jaxfix.codemods.catalogue import is_private
from jaxfix.codemods.catalogue.libraries import JAX, Library
from tools.catalogue import archives
from tools.catalogue.summary import Binding, Summary, summarise

# Generated bindings to MLIR, and JAX's own test data: large, and not JAX's to keep stable.
UNREAD = re.compile(
    r"jaxlib\.mlir\.|jaxlib\.\w+\.python\.|.*\._\w+_gen$|.*\.(internal_test_util|tests|examples)\.|.*_test$"
    r"|orbax\.checkpoint\.(_src|experimental|testing)\.(v1|emergency|testing|benchmarks)\."
)
STATES = "+~-"
# Packages whose imported modules users reach into, as in `jax.ad.deflinear` and `jax.lib.xla_client.Device`.
PASS_ON_MODULES = ("jax", "jax.lib", "jax._src.lib")

_by_content: dict[tuple[str, bytes], Summary] = {}


def read_package(distribution: str, package: str, release: str, cache: Path) -> dict[str, Summary]:
    """The summaries by module. They are cached for as long as the code that makes them is unchanged."""
    readers = b"".join(
        Path(__file__).with_name(name).read_bytes() for name in ("summary.py", "signatures.py")
    )
    kept = cache / f"{package}-{release}-{hashlib.sha256(readers).hexdigest()[:8]}.pickle"
    if not kept.exists():
        kept.write_bytes(
            pickle.dumps(summarise_files(archives.sources(distribution, package, release, cache)))
        )
    summaries: dict[str, Summary] = pickle.loads(kept.read_bytes())
    return summaries


def inspect_numpy(release: str, earlier: dict[str, Summary]) -> dict[str, Summary]:
    """uv finds a Python for which the release has a wheel."""
    number = tuple(map(int, release.split(".")))
    python = "3.8" if number < (1, 25) else "3.11" if number < (2, 1) else "3.12"
    command = ["uv", "run", "--quiet", "--no-project", "--isolated", f"--python={python}"]
    command += [f"--with=numpy=={release}", "python", "-I", str(Path(__file__).with_name("inspection.py"))]
    names = json.dumps({module: list(summary.bindings) for module, summary in earlier.items()})
    run = subprocess.run(command, input=names, capture_output=True, text=True, check=False)
    if run.returncode:
        raise archives.DownloadError(f"uv could not run numpy {release}:\n{run.stderr.strip()}")
    return {
        module: Summary(
            {
                name: Binding(f"{module}.{name}", signature=signature, state=state)
                for name, (state, signature) in members.items()
            }
        )
        for module, members in json.loads(run.stdout).items()
    }


def summarise_files(files: dict[str, bytes]) -> dict[str, Summary]:
    summaries: dict[str, Summary] = {}
    for path in sorted(files, key=lambda path: (path.endswith(".py"), path.endswith(".pyi"))):
        stem = path.partition(".")[0]
        module = stem.removesuffix("/__init__").replace("/", ".")
        if not module.replace(".", "_").isidentifier():
            continue
        if path.endswith(".so") or UNREAD.match(module):
            summaries[module] = Summary(is_complete=False)
        elif path.endswith(".py") or path.startswith("jaxlib/"):
            key = path, hashlib.sha256(files[path]).digest()
            if key not in _by_content:
                with warnings.catch_warnings(action="ignore"):  # old escape sequences
                    _by_content[key] = summarise(module, stem.endswith("__init__"), files[path])
                _by_content[key].is_complete &= path.endswith(".py")  # stubs omit names
            summaries[module] = _by_content[key]
    for module in list(summaries):
        while module := module.rpartition(".")[0]:
            summaries.setdefault(module, Summary())
    return summaries


class Release:
    def __init__(self, version: str, modules: dict[str, Summary], library: Library = JAX) -> None:
        self.version, self.modules, self.library = version, modules, library
        self._names: dict[str, dict[str, Binding]] = {}
        self._followed: dict[str, Binding | None] = {}
        self.children: dict[str, list[str]] = {}
        for module in modules:
            parent, _, child = module.rpartition(".")
            self.children.setdefault(parent, []).append(child)

    def names(self, module: str) -> dict[str, Binding]:
        """Submodules, names from star imports and own bindings, each overriding the former."""
        if module not in self._names:
            summary = self.modules[module]
            names = self._names[module] = {}
            for source in filter(self.modules.__contains__, summary.stars):
                exported = self.modules[source].exported
                for name in list(self.names(source)):
                    if name in exported if exported else name[0] != "_":
                        names[name] = Binding(f"{source}.{name}", is_import=True)
            names |= summary.bindings
            for child in self.children.get(module, ()):
                if child not in names or names[child].state == "-":
                    names[child] = Binding(f"{module}.{child}", is_import=True)
        return self._names[module]

    def is_complete(self, module: str) -> bool:
        summary = self.modules.get(module)
        if summary is None or not summary.is_complete:
            return False
        return all(self.is_complete(source) for source in summary.stars if source != module)

    def follow(self, name: str) -> Binding | None:
        """The definition behind a dotted name, in the worst state met on the way. None if there is none."""
        if name not in self._followed:
            self._followed[name] = self._module(name)  # what a cycle of imports ends in
            self._followed[name] = self._follow(name)
        return self._followed[name]

    def _module(self, name: str) -> Binding | None:
        summary = self.modules.get(name)
        return summary and Binding(name, is_import=True, state=summary.state, message=summary.message)

    def _follow(self, name: str) -> Binding | None:
        parent, _, last = name.rpartition(".")
        if not name.startswith(self.library.packages) or not parent:
            return Binding(name, is_import=True)
        if parent not in self.modules:
            owner = self.follow(parent)
            is_alias = owner is not None and owner.is_import and owner.target in self.modules
            return self.follow(f"{owner.target}.{last}") if owner and is_alias else owner and Binding(name)
        binding = self.names(parent).get(last)
        if binding is None:
            return None if self.is_complete(parent) else Binding(name)
        if not binding.is_import:
            return binding
        found = self._module(name) if binding.target == name else self.follow(binding.target)
        found = found or Binding(binding.target)
        is_worse = STATES.index(binding.state) >= STATES.index(found.state)
        return found._replace(state=binding.state, message=binding.message) if is_worse else found

    def namespaces(self) -> Iterator[tuple[str, dict[str, Binding], bool]]:
        """Each thing that has members: its name, the members, and whether those are all of them."""
        for module, summary in self.modules.items():
            if UNREAD.match(module) or summary.state == "-":
                continue
            members = self._members(module)
            if module != "jax.config":
                yield module, members, self.is_complete(module)
            for name, binding in members.items():
                yield from self._inner(module, name, binding)
        if self.library is JAX:
            yield "jax.config", self._configuration(), False

    def _members(self, module: str) -> dict[str, Binding]:
        followed = {name: self.follow(f"{module}.{name}") for name in self.names(module) if name[:2] != "__"}
        return {name: binding for name, binding in followed.items() if binding}

    def _inner(
        self, module: str, name: str, binding: Binding
    ) -> Iterator[tuple[str, dict[str, Binding], bool]]:
        path = f"{module}.{name}"
        if path in self.modules or binding.state == "-" or name[0] == "_":
            return
        if binding.members and not is_private(path) and name != "Config":
            yield path, {member: Binding(f"{binding.target}.{member}") for member in binding.members}, True
        elif (
            module in PASS_ON_MODULES and binding.target in self.modules and not UNREAD.match(binding.target)
        ):
            yield path, self._members(binding.target), self.is_complete(binding.target)

    def _configuration(self) -> dict[str, Binding]:
        """`jax.config` is an object with the options as attributes. It was once a module as well."""
        kind = self.follow("jax._src.config.Config") or self.follow("jax.config.Config")
        names = [*(kind.members if kind else ()), *self.flags]
        members = {name: Binding(f"jax.config.{name}") for name in names}
        return members | (self._members("jax.config") if "jax.config" in self.modules else {})

    def is_facade(self, module: str) -> bool:
        """Whether a module only exports, so that each name in it is meant for users."""
        return module in self._facades

    @functools.cached_property
    def _facades(self) -> set[str]:
        return {
            module
            for module, summary in self.modules.items()
            if all(
                b.target.startswith(self.library.packages)
                for name, b in summary.bindings.items()
                if name[0] != "_"
            )
            or (self.library is not JAX and module in self.children)
        }

    @functools.cached_property
    def flags(self) -> list[str]:
        return [flag for summary in self.modules.values() for flag in summary.flags]
