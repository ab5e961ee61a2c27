"""What is visible of a predicate: whose array it is, its rank, and the mesh it lives on."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.calls import invocations, layer_of
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh, meshes_of
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import Attribute, Call, Const, Expr, External, Item, Items, Lazy, Value
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh.events import Array

_DEEPEST = 24
_NUMBER = Array("number", 0, NO_MESH)
_REDUCTIONS = frozenset(
    "all amax amin any argmax argmin count_nonzero max mean median min nanmax nanmean nanmin nansum norm "  # noqa: SIM905
    "prod ptp std sum var".split()
)
_ELEMENTWISE = frozenset(
    "abs absolute add array asarray astype clip copy cos divide equal exp greater greater_equal isclose "  # noqa: SIM905
    "isfinite isinf isnan less less_equal log log1p logical_and logical_not logical_or maximum minimum "
    "multiply negative not_equal ones_like sin sqrt square subtract tanh where zeros_like".split()
)
_SCALARS = ("allclose", "array_equal", "vdot")
_VECTORS = ("arange", "flatten", "linspace", "ravel")
_FROM_SHAPE = ("empty", "full", "ones", "zeros")
_SAMPLERS = ("normal", "random", "standard_normal", "uniform")
_CREATORS = ("arange", "array", "asarray", "eye", "linspace", *_FROM_SHAPE)
_METHODS = _REDUCTIONS | _ELEMENTWISE | {"reshape", *_VECTORS}
_MOVES = ("jax.device_put", "jax.reshard", "jax.sharding.reshard", "jax.lax.with_sharding_constraint")


class Mapped(Value):
    """Stands for an argument that `vmap` maps."""


class Arrays:
    def __init__(self, analysis: Analysis, release: Version) -> None:
        self.analysis, self.release = analysis, release
        self._known: dict[Expr, Array] = {}

    def of(self, lazy: Lazy | None, depth: int = _DEEPEST) -> Array:
        if not isinstance(lazy, Expr) or not depth:
            return Array("jax", is_mapped=True) if isinstance(lazy, Mapped) else Array()
        if lazy not in self._known:
            self._known[lazy] = self._infer(self.analysis.definition(lazy), depth - 1)
        return self._known[lazy]

    def _infer(self, expr: Expr, depth: int) -> Array:
        match expr.node:
            case ast.Constant(bool() | int() | float()):
                return _NUMBER
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                result = self._computed(expr, [self.of(expr.at(side), depth) for side in (left, right)])
                return (
                    result._replace(rank=None, least_rank=0) if isinstance(operator, ast.MatMult) else result
                )
            case ast.UnaryOp(_, operand):
                return self._computed(expr, [self.of(expr.at(operand), depth)])
            case ast.Subscript(base):
                return self._computed(expr, [self.of(expr.at(base), depth)])._replace(rank=None, least_rank=0)
            case ast.List([first, *_]):
                rank = self.of(expr.at(first), depth).rank
                return Array(rank=None if rank is None else rank + 1)
            case ast.Call():
                return self._call(expr, depth)
        value = self.analysis.value(expr)
        if isinstance(value, Call) and value.site and isinstance(value.site.node, ast.Call):  # unpacked
            return self.of(value.site, depth)
        match value:
            case Item(Call(func), Const(0)) if layer := layer_of(self.analysis, func):
                # The loss of `value_and_grad`, unless it comes in a pair with something else.
                if layer.name == "jax.value_and_grad" and "has_aux" not in layer.call.keywords:
                    return Array("jax", 0)
        is_number = isinstance(value, Const) and isinstance(value.value, int | float)
        return _NUMBER if is_number else self.of(value)

    def predicate(self, check: Expr, given: Lazy | None) -> Array:
        found = self.of(given)
        is_fresh = found.kind == "jax" and found.home is NO_MESH
        return found._replace(is_stranded=is_fresh and self._mesh_at(check) not in (None, NO_MESH))

    def _computed(self, expr: Expr, operands: list[Array], kind: str | None = None) -> Array:
        """The result of an elementwise operation. A JAX array takes on the mesh that it is computed under."""
        kinds = {operand.kind for operand in operands}
        rank, is_guess = _broadcast(operands)
        if kind == "numpy" or (kind is None and "jax" not in kinds):
            if kind is None and None in kinds:
                first = operands[0]
                is_host = first.is_likely_numpy or (first.kind == "numpy" and bool(first.rank))
                return Array(None, rank, None, is_guess, is_likely_numpy=is_host)
            return Array("number" if kinds == {"number"} and not kind else "numpy", rank, NO_MESH, is_guess)
        homes = [operand.home for operand in operands]
        home = next((home for home in homes if home and home is not NO_MESH), None) or self._mesh_at(expr)
        home = None if home is NO_MESH and None in homes else home
        is_mapped = any(operand.is_mapped for operand in operands)
        return Array(
            "jax",
            rank,
            home,
            is_guess,
            is_mapped=is_mapped,
            least_rank=max((o.least_rank for o in operands), default=0),
        )

    def _call(self, expr: Expr, depth: int) -> Array:
        call = self.analysis.call(expr)
        package, _, word = call.name.rpartition(".")
        first = self.of(call.argument(0, "x", "a"), depth)
        if call.name in ("builtins.float", "builtins.int", "builtins.bool", "builtins.len"):
            return _NUMBER
        if call.name == "jax.device_get":
            return first._replace(kind="numpy", home=NO_MESH)
        if call.name in _MOVES:
            sharding = call.argument(1, "device", "out_shardings", "shardings")
            return first._replace(
                kind="jax",
                least_rank=max(first.least_rank, self._spec_length(sharding)),
                home=self._placement(expr, sharding) if sharding else first.home or self._mesh_at(expr),
            )
        match call.func:
            case Attribute(Call(External("numpy.random.default_rng" | "numpy.random.RandomState")), method):
                package, word = "numpy.random", method
        if package == "numpy.random":
            shape = (
                Items(call.args, open=call.open) if word in ("rand", "randn") else call.argument(None, "size")
            )
            return Array("numpy", self._length(shape), NO_MESH)
        if package == "jax.random" and word in _SAMPLERS:
            return Array("jax", self._length(call.argument(1, "shape")))
        if package.startswith(("jax.numpy", "jax.nn", "jax.lax", "numpy")):
            kind = "numpy" if package.startswith("numpy") else "jax"
            return self._library_call(expr, word, call, kind, depth)
        if found := invocations(self.analysis, expr):
            returns = returns_of(found[0].function.node) or []
            layers = found[0].through
            is_plain = all(
                layer.name == "jax.jit" and "out_shardings" not in layer.call.keywords for layer in layers
            )
            if len(found) > 1 or len(returns) != 1 or not is_plain:
                return Array()
            result = self.of(Expr(found[0].function.module, returns[0], found[0].frame), depth)
            return self._computed(expr, [result], "jax") if layers else result
        match expr.node:
            case ast.Call(ast.Attribute(receiver, method)) if method in _METHODS:
                as_function = Call(call.func, (expr.at(receiver), *call.args), call.keywords, open=call.open)
                return self._library_call(expr, method, as_function, None, depth)
        return Array()

    def _library_call(self, expr: Expr, word: str, call: Call, kind: str | None, depth: int) -> Array:
        is_unary = word not in _ELEMENTWISE or word in ("array", "asarray", "astype")
        operands = [self.of(argument, depth) for argument in call.args[: 1 if is_unary else 3]]
        if word in _CREATORS:  # what goes in is taken to be host data, unless it is visibly placed
            operands = [operand._replace(home=operand.home or NO_MESH) for operand in operands]
        result = self._computed(expr, operands, kind)
        if sharding := call.argument(None, "device", "out_sharding"):
            result = result._replace(home=self._placement(expr, sharding))
        if word in _ELEMENTWISE:
            return result
        return result._replace(rank=self._rank(word, call, result), rank_is_guess=False, least_rank=0)

    def _rank(self, word: str, call: Call, operand: Array) -> int | None:
        if call.open:
            return None
        if word in _REDUCTIONS:
            if "keepdims" in call.keywords or len(call.args) > (1 if word == "norm" else 2):
                return None
            axis = self.analysis.value(call.argument(1, "axis") or Const(None))
            if (count := self._length(axis)) and operand.rank:
                return max(operand.rank - count, 0)
            return 0 if axis == Const(None) else None
        if word in _FROM_SHAPE or word == "reshape":
            shape = call.args[1:] if word == "reshape" else call.args[:1]
            return self._length(shape[0] if len(shape) == 1 else Items(shape, open=not shape))
        return 0 if word in _SCALARS else 1 if word in _VECTORS else None

    def _length(self, numbers: Lazy | None) -> int | None:
        """How many entries a shape or an `axis` has."""
        match numbers and self.analysis.value(numbers):
            case Items(items, _, False):
                return len(items)
            case Const(int()):
                return 1
        return None

    def _spec_length(self, sharding: Lazy | None) -> int:
        match sharding and self.analysis.value(sharding):
            case Call(External(name)) as call if name.endswith(".NamedSharding"):
                return self._spec_length(call.argument(1, "spec"))
            case Call(External(name), entries) if name.endswith((".P", ".PartitionSpec")):
                return len(entries)
        return 0

    def _placement(self, expr: Expr, sharding: Lazy) -> Mesh | None:
        value = self.analysis.value(sharding)
        word = value.name.rpartition(".")[2] if isinstance(value, Call) else ""
        if isinstance(value, Call) and word == "NamedSharding":
            return self._only_mesh(value.argument(0, "mesh"))
        home = self._mesh_at(expr)
        return home if word in ("P", "PartitionSpec") and home is not NO_MESH else None

    def _only_mesh(self, mesh: Lazy | None) -> Mesh | None:
        found = meshes_of(self.analysis, mesh, self.release) if mesh else []
        return found[0] if len(found) == 1 else None

    def _mesh_at(self, start: Expr) -> Mesh | None:
        """The mesh of the `with` round an expression, or round the calls that lead to it."""
        expr: Expr | None = start
        while expr:
            for node in expr.module.ancestors(expr.node):
                if isinstance(node, FunctionNode):
                    break
                for item in reversed(node.items) if isinstance(node, ast.With) else ():
                    value = self.analysis.value(expr.at(item.context_expr))
                    if not isinstance(value, Call) or value.name in ("", api.EXIT_STACK):
                        return None
                    is_given = api.ROLES.get(value.name) == api.CONTEXT and bool(value.args or value.keywords)
                    if value.name in api.SET_MESH or is_given:
                        return self._only_mesh(value.argument(0, "mesh"))
            if given := self._set_before(expr):
                return self._only_mesh(given)
            expr = expr.frame.site if expr.frame else None
        return NO_MESH

    def _set_before(self, expr: Expr) -> Lazy | None:
        """The mesh of the last global call, where one block holds the expression and all such calls."""
        module, last = expr.module, None
        statement = module.statement(expr.node)
        for node in module.occurrences("set_mesh"):
            match module.statement(node):
                case ast.Expr(ast.Call(_, [mesh])) as call if call in module.block_of(statement):
                    last = expr.at(mesh) if call.lineno < statement.lineno else last
                case ast.ImportFrom() | ast.With():
                    pass
                case _:
                    return None
        return last


def _broadcast(operands: list[Array]) -> tuple[int | None, bool]:
    """The rank, and whether it is a guess: in `jnp.sum(x) > limit`, `limit` is most likely a number."""
    ranks = [operand.rank for operand in operands if operand.rank is not None]
    if len(ranks) == len(operands):
        return max(ranks, default=None), any(operand.rank_is_guess for operand in operands)
    first, is_open = operands[0], any(operand.rank is None and operand.kind for operand in operands)
    return (0, True) if first.rank == 0 and first.kind != "number" and not is_open else (None, False)
