"""What imports and unbound names mean."""

from __future__ import annotations

import builtins

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.reaching import final_bindings
from jaxfix.codemods.analysis.scopes import Binding, top_scope
from jaxfix.codemods.analysis.skim import CONVENTIONAL

_LOW_LEVEL_COLLECTIVES = (
    *("all_gather_reduced", "all_gather_invariant", "psum_invariant", "pvary", "preduced"),
    *("unreduced_psum", "unreduced_psum_scatter", "unreduced_pmax", "unreduced_pmin", "vary_unreduced_cast"),
    *("all_gather_reduced_p", "psum_invariant_p", "unreduced_psum_p"),
)
# People paste fragments without their imports. A name that nothing binds can mean only this.
_FRAGMENT_NAMES = CONVENTIONAL | {
    "BlockSpec": "jax.experimental.pallas.BlockSpec",
    "pallas": "jax.experimental.pallas",
    "pallas_call": "jax.experimental.pallas.pallas_call",
    "compute_on": "jax.experimental.compute_on.compute_on",
    "error_check": "jax._src.error_check",
    "error_checking_context": "jax._src.error_check.error_checking_context",
    "raise_if_error": "jax._src.error_check.raise_if_error",
    "set_error_if": "jax._src.error_check.set_error_if",
    **{name: f"jax._src.lax.parallel.{name}" for name in _LOW_LEVEL_COLLECTIVES},
    **{name: f"jax.lax.{name}" for name in ("psum", "pmean", "pmax", "pmin", "pcast", "all_gather")},
    "reduced_vary_cast": "jax._src.core.reduced_vary_cast",
    "shard_map": "jax.shard_map",
    "P": "jax.sharding.PartitionSpec",
    "PartitionSpec": "jax.sharding.PartitionSpec",
    "UnreducedKind": "jax.sharding.UnreducedKind",
    "partial": "functools.partial",
    "functools": "functools",
}


def star_sources(module: Module) -> list[str]:
    """The modules of its `from ... import *` statements, the last first."""
    stars = top_scope(module).table.get("*", [])
    return [star.imported[:-1] if not star.imported.strip(".*") else star.imported[:-2] for star in stars][
        ::-1
    ]


def members(project: Project, module: Module, name: str, seen: tuple[str, ...] = ()) -> list[Binding]:
    """The bindings of `module.name`, looking through star imports from the project."""
    found = final_bindings(top_scope(module), name)
    for source in () if found or name.startswith("_") else star_sources(module):
        path = project.find_file(source, module.path)
        starred = project.module(path) if path and path not in seen else None
        if starred and (found := members(project, starred, name, (*seen, module.path))):
            break
    return found


def unbound_name(project: Project, module: Module, name: str) -> str | None:
    """The dotted name meant by a name that the project does not bind."""
    if hasattr(builtins, name):
        return f"builtins.{name}"
    foreign = [source for source in star_sources(module) if not project.locate(source, module.path)]
    if len(foreign) == 1 and name not in CONVENTIONAL:
        return f"{foreign[0]}.{name}"
    return None if foreign else _FRAGMENT_NAMES.get(name)
