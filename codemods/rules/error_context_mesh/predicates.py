"""What decides whether JAX accepts a predicate: whose array it is, its rank, and the mesh it lives on."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.arrays import arrays_of
from jaxfix.codemods.analysis.arrays.facts import ArrayFacts
from jaxfix.codemods.analysis.arrays.operations import ELEMENTWISE, METHODS
from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh, current_mesh, meshes_of
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.values import Call, Const, Expr, Function, Item, Lazy, Value
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.models.jax import TREE_MAPS
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh.events import Array

_SPECS = ("P", "PartitionSpec")
_PLACERS = ("device_put", "reshard", "with_sharding_constraint")
_CONVERSIONS = ("array", "asarray", "astype", *_PLACERS)
_CREATORS = ("arange", "array", "asarray", "empty", "eye", "full", "linspace", "ones", "zeros")
_CONTEXTS = api.names_of(api.CONTEXT)


class Mapped(Value):
    """Stands for an argument that `vmap` maps."""


class Predicates:
    def __init__(self, analysis: Analysis, release: Version) -> None:
        self.analysis, self.release = analysis, release
        self._arrays = arrays_of(analysis)
        self._known: dict[Expr, Array] = {}

    def of(self, lazy: Lazy | None) -> Array:
        if lazy and isinstance(self.analysis.value(lazy), Mapped):
            return Array("jax", is_mapped=True)
        if not isinstance(lazy, Expr):
            return Array()
        if lazy not in self._known:
            self._known[lazy] = Array()  # what a cycle sees
            facts, fuel = self._arrays.array(Source(lazy)), self.analysis.fuel
            if fuel.descend():
                self._known[lazy] = self._infer(lazy, facts)
                fuel.depth -= 1
        return self._known[lazy]

    def checked(self, check: Expr, given: Lazy | None) -> Array:
        found = self.of(given)
        is_fresh = found.kind == "jax" and found.home is NO_MESH
        return found._replace(is_stranded=is_fresh and self.mesh_at(check) not in (None, NO_MESH))

    def mesh_at(self, expr: Expr) -> Mesh | None:
        return self.only_mesh(current_mesh(self.analysis, expr, _CONTEXTS))

    def _infer(self, expr: Expr, facts: ArrayFacts) -> Array:
        if facts.kind in ("numpy", "number"):
            return Array(facts.kind, facts.rank, NO_MESH)
        if leaf := self._mapped_leaf(expr):
            return self.of(leaf)
        if facts.made_by is None:
            return self._unpacked(expr) or Array(facts.kind if facts.is_array else None, facts.rank)
        made = facts.made_by
        call = self.analysis.call(made) if isinstance(made.node, ast.Call) else None
        word = getattr(call.func, "name", "").rpartition(".")[2] if call else ""
        if call and not (facts.is_array or call.name.startswith("jax.") or word in METHODS):
            return Array()
        operands = [self.of(operand) for operand in facts.operands]
        first = operands[0] if operands else Array()
        rank, is_guess = (facts.rank, False)
        is_elementwise = word in ELEMENTWISE or isinstance(made.node, ast.BinOp | ast.Compare | ast.UnaryOp)
        keeps_rank = (is_elementwise and not _is_product(made.node)) or word in _CONVERSIONS
        if rank is None and keeps_rank:
            rank, is_guess = _broadcast(operands if is_elementwise else [first])
        is_jax = facts.kind == "jax" or word in _PLACERS or any(o.kind == "jax" for o in operands)
        if not is_jax:
            is_host = first.is_likely_numpy or (first.kind == "numpy" and bool(first.rank))
            return Array(None, rank, None, is_guess, is_likely_numpy=is_host)
        found = Array("jax", rank, rank_is_guess=is_guess, is_mapped=any(o.is_mapped for o in operands))
        found = found._replace(least_rank=max([0, *(o.least_rank for o in operands if keeps_rank)]))
        if facts.placement:
            return self._placed(found, made, facts.placement)
        # A JAX array takes on the mesh that it is computed under.
        here = self._on(found, current_mesh(self.analysis, made, _CONTEXTS))
        if placed := next((o for o in operands if o.home and o.home is not NO_MESH), None):
            misplaced = frozenset([made] * (here.home not in (NO_MESH, placed.home)))
            misplaced = misplaced.union(*(operand.misplaced for operand in operands))
            return found._replace(
                home=placed.home, placed_by=placed.placed_by, placed_at=placed.placed_at, misplaced=misplaced
            )
        may_be_placed = word not in _CREATORS and any(operand.home is None for operand in operands)
        return found if here.home is NO_MESH and may_be_placed else here

    def _mapped_leaf(self, expr: Expr) -> Expr | None:
        """What the function of a `tree.map` returns, as in a helper that shards a batch."""
        match self.analysis.value(expr):
            case Call(args=(given, *trees)) as call if call.name in TREE_MAPS:
                function = self.analysis.value(given)
                if isinstance(function, Function) and len(results := returns_of(function.node) or []) == 1:
                    frame = self.analysis.frame(function, Call(function, trees, site=call.site))
                    return Expr(function.module, results[0], frame)
        return None

    def _unpacked(self, expr: Expr) -> Array | None:
        match self.analysis.value(expr):
            case Call(site=Expr(node=ast.Call()) as site) if site != expr:
                return self.of(site)
            case Item(Call(func), Const(0)) if layer := layer_of(self.analysis, func):
                # The loss of `value_and_grad`, unless it comes in a pair with something else.
                if layer.name == "jax.value_and_grad" and "has_aux" not in layer.call.keywords:
                    return Array("jax", 0)
        return None

    def _placed(self, found: Array, made: Expr, sharding: Lazy) -> Array:
        value, mesh = self.analysis.value(sharding), None
        if isinstance(value, Call) and value.name.endswith(".NamedSharding"):
            mesh, value = value.argument(0, "mesh"), self.analysis.value(value.argument(1, "spec") or value)
        if isinstance(value, Call) and value.name.rpartition(".")[2] in _SPECS:
            found = found._replace(least_rank=max(found.least_rank, len(value.args)))
            mesh = mesh or current_mesh(self.analysis, made, _CONTEXTS)
        return found if mesh == Const(None) else self._on(found, mesh)._replace(placed_at=made)

    def _on(self, found: Array, mesh: Lazy | None) -> Array:
        return found._replace(home=self.only_mesh(mesh), placed_by=mesh if isinstance(mesh, Expr) else None)

    def only_mesh(self, mesh: Lazy | None) -> Mesh | None:
        found = meshes_of(self.analysis, mesh, self.release) if mesh else []
        return found[0] if len(found) == 1 else None


def _is_product(node: ast.expr) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult)


def _broadcast(operands: list[Array]) -> tuple[int | None, bool]:
    """The rank, and whether it is a guess: in `jnp.sum(x) > limit`, `limit` is most likely a number."""
    ranks = [operand.rank for operand in operands if operand.rank is not None]
    if len(ranks) == len(operands):
        return max(ranks, default=None), any(operand.rank_is_guess for operand in operands)
    first, is_open = operands[0], any(operand.rank is None and operand.kind for operand in operands)
    return (0, True) if first.rank == 0 and first.kind != "number" and not is_open else (None, False)
