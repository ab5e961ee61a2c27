"""Choosing how to write a dotted name at a given spot, and which import that takes."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from pathlib import PurePath

from jaxfix.codemods.analysis import aliases, names
from jaxfix.codemods.analysis.layout import is_jax
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.reaching import dominates, reaching
from jaxfix.codemods.analysis.scopes import Binding, Scope, bindings_of, scope_of, top_scope
from jaxfix.codemods.analysis.skim import CONVENTIONAL
from jaxfix.codemods.editing.fix import Declined, ImportChange
from jaxfix.codemods.editing.import_adding import source_of

# What `import jax` loads in every release. Any other module needs an import of its own.
_LOADED_WITH_JAX = frozenset(
    "jax" + suffix
    for suffix in (
        *("", ".core", ".custom_derivatives", ".debug", ".distributed", ".dlpack", ".dtypes", ".errors"),
        *(".ffi", ".image", ".interpreters.ad", ".interpreters.batching", ".interpreters.mlir"),
        *(".lax", ".lax.linalg", ".memory", ".nn", ".nn.initializers", ".numpy", ".numpy.fft"),
        *(".numpy.linalg", ".ops", ".profiler", ".random", ".sharding", ".stages", ".tree", ".tree_util"),
        ".typing",
    )
)
_ALIASES = {"numpy": "np"} | {
    name: alias
    for alias, module in CONVENTIONAL.items()
    for name in (module, aliases.newer(module))
    if alias not in ("jax", "lax")
}
_IMPORTED_WHOLE = {"chex": "", "equinox": "eqx", "flax": "", "haiku": "hk", "optax": "", "os": ""}

Spelling = tuple[str, list[ImportChange]]


def spell(project: Project, module: Module, at: ast.AST, dotted: str) -> Spelling:
    """`dotted` is `module.name`, or `module:name.attribute` where the module ends earlier."""
    source, _, rest = dotted.partition(":") if ":" in dotted else dotted.rpartition(".")
    if source == "builtins" and not bindings_of(module, rest, at):
        return rest, []
    usable = [binding for binding in _visible_imports(module, at) if _is_usable(binding, at)]
    source = _as_the_file_calls_it(source, usable)
    full = f"{source}.{rest}".rstrip(".")
    for binding in sorted(usable, key=lambda found: -len(found.imported)):
        prefix = binding.imported
        is_idiomatic = source not in _ALIASES or prefix.startswith(source)
        if f"{full}.".startswith(f"{prefix}.") and is_idiomatic and _is_loaded(source, prefix, usable):
            return binding.name + full[len(prefix) :], []
    anchor = _anchor(module, at, source, usable)
    for change in _candidates(ImportChange(module.path, 0, source), rest.partition(".")[0], usable):
        # `import jax.extend` goes beside the `import jax` whose name it shares.
        twin = next((b for b in usable if b.name == change.bound and b.imported == change.value), None)
        if twin or _is_free(project, module, at, change, anchor.scope if anchor else top_scope(module)):
            beside = twin or anchor
            places = _statements_beside(beside, at, change) if beside else [at]
            changes = [change._replace(at=module.start(place)) for place in places]
            return change.bound + full[len(change.value) :], changes
    raise Declined(f"every name by which {full} could be imported is taken here", reason="name-taken")


def _as_the_file_calls_it(source: str, usable: list[Binding]) -> str:
    is_newer = any(aliases.canonical(binding.imported) != binding.imported for binding in usable)
    is_imported = any(source in (binding.imported, _from_module(binding)) for binding in usable)
    return aliases.newer(source) if is_newer and not is_imported else source


def import_name(project: Project, module: Module, path: str) -> str | None:
    """The name by which a module can import a file, in the way that it imports the file's neighbours."""
    stem = PurePath(path).stem
    packages = (_from_module(b) or b.imported for b in top_scope(module).imports)
    names = (f"{source[: source.rfind('.') + 1]}{stem}" for source in packages if not is_jax(source))
    alike = (name for name in names if project.locate(name, module.path) == path)
    return next(alike, None) or project.module_name(path, module.path)


def _statements_beside(anchor: Binding, at: ast.AST, change: ImportChange) -> list[ast.AST]:
    """Where a name is imported in several branches, each of them needs the new import."""
    bindings = [anchor] if dominates(anchor, at) else reaching(anchor.module, anchor.name, at)
    owner = scope_of(anchor.module, at).owner(anchor.name)
    if change.bound != anchor.name and any(binding.scope is not owner for binding in bindings):
        raise Declined(
            f"another function imports {anchor.name} for it, and would have to import more",
            reason="cannot-import",
        )
    return [binding.statement for binding in bindings]


def _visible_imports(module: Module, at: ast.AST) -> Iterator[Binding]:
    own = scope_of(module, at)
    scope: Scope | None = own
    while scope:
        yield from (binding for binding in scope.imports if own.owner(binding.name) is scope)
        scope = scope.parent


def _is_usable(binding: Binding, at: ast.AST) -> bool:
    others = reaching(binding.module, binding.name, at)
    is_made = dominates(binding, at) or getattr(_root(at), "id", None) == binding.name
    return all(other.imported == binding.imported for other in others) and is_made


def _root(node: ast.AST) -> ast.AST:
    while isinstance(node, ast.Attribute | ast.Call | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def _is_loaded(source: str, prefix: str, usable: list[Binding]) -> bool:
    if source in _LOADED_WITH_JAX or f"{prefix}.".startswith(f"{source}."):
        return True
    plain = (
        b.node.name for b in usable if isinstance(b.statement, ast.Import) and isinstance(b.node, ast.alias)
    )
    return any(f"{name}.".startswith(f"{source}.") for name in plain)


def _anchor(module: Module, at: ast.AST, source: str, usable: list[Binding]) -> Binding | None:
    """The import to stand beside. The old name's keeps the new one as late, local or optional."""
    siblings = [binding for binding in usable if _from_module(binding) == source]
    if siblings or not is_jax(source):
        return siblings[0] if siblings else None
    root = _root(at)
    old = reaching(module, root.id, root) if isinstance(root, ast.Name) else []
    if len(old) == 1 and is_jax(old[0].imported):
        return old[0]
    return next((binding for binding in usable if is_jax(binding.imported)), None)


def _from_module(binding: Binding) -> str:
    return source_of(binding.statement) if isinstance(binding.statement, ast.ImportFrom) else ""


def _candidates(plain: ImportChange, name: str, usable: list[Binding]) -> Iterator[ImportChange]:
    """Imports that would serve, the one most like the file's own first."""
    source = plain.module
    parent, _, last = source.rpartition(".")
    from_modules = {_from_module(binding) for binding in usable}
    by_name = [plain._replace(name=name)] if name else []
    by_module = [plain._replace(module=parent, name=last)] if parent.strip(".") else [plain]
    if source in from_modules and source != "flax":
        yield from by_name
    if source in _ALIASES:
        is_plain_style = source.count(".") < 2 and parent not in from_modules and source != aliases.NEW
        yield (plain if is_plain_style else by_module[0])._replace(alias=_ALIASES[source])
    if source in _IMPORTED_WHOLE:
        yield plain._replace(alias=_IMPORTED_WHOLE[source])
    if source in _LOADED_WITH_JAX:
        if parent in from_modules:
            yield from by_module
        yield plain._replace(module="jax")
    elif source.startswith(("jax.extend", "jax.export")) and any(binding.name == "jax" for binding in usable):
        yield plain
    yield from (by_module + by_name if is_jax(source) else by_name + by_module)
    if not source.startswith("."):
        yield plain._replace(alias=source.replace("._", ".").replace(".", "_") + "_" * ("." not in source))


def _is_free(project: Project, module: Module, at: ast.AST, change: ImportChange, scope: Scope) -> bool:
    found = bindings_of(module, change.bound, at)
    if found:
        return all(binding.imported == change.value and binding.scope is scope for binding in found)
    if hasattr(builtins, change.bound) or names.members(project, module, change.bound):
        return False
    is_starred = bool(names.star_sources(module)) and change.bound not in CONVENTIONAL
    return not (is_starred and any(isinstance(node, ast.Name) for node in module.occurrences(change.bound)))
