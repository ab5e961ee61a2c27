"""JAX's transforms and control flow, as rows of one table."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.meshes import is_mesh
from jaxfix.codemods.analysis.model import Model, Trait, Transform, rows
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    External,
    Function,
    Items,
    Lazy,
    Unknown,
    Value,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

STAGES = Trait.TRACES | Trait.CACHES
LOOPS = STAGES | Trait.REPEATS
JIT = Transform(STAGES)
GRAD = Transform(Trait.TRACES | Trait.DIFFERENTIATES)
VMAP = Transform(Trait.TRACES | Trait.MAPS)
PMAP = Transform(STAGES | Trait.MAPS)
SCAN = Transform(LOOPS | Trait.MAPS, ((0, "f"),), ((1, "init"), (2, "xs")))
COND = Transform(LOOPS, ((1, "true_fun"), (2, "false_fun")), 3)
SWITCH = Transform(LOOPS, ((1, "branches"),), 2)
FORI_LOOP = Transform(LOOPS, ((2, "body_fun"),), (None, (3, "init_val")))
WHILE_LOOP = Transform(LOOPS, ((0, "cond_fun"), (1, "body_fun")), ((2, "init_val"),))
EVAL_SHAPE = Transform(STAGES | Trait.ONLY_TRACES, ((0, "fun"),), 1)
TREE_MAPS = ("jax.tree.map", "jax.tree_util.tree_map", "jax.tree_map")
_TREE_MAP = Transform(Trait.REPEATS, ((0, "f"),))
_TREE_REDUCE = Transform(Trait.REPEATS, ((0, "function"),))
_COMPUTE_ON = tuple(External(f"jax.experimental.compute_on.{name}") for name in ("compute_on", "compute_on2"))


class Jax(Model):
    transforms = (
        rows("jax", "jit checkpoint remat custom_vjp custom_jvp custom_gradient compute_on", JIT)
        | rows("jax", "grad value_and_grad jacfwd jacrev jacobian hessian", GRAD)
        | rows("jax", "vmap numpy.vectorize", VMAP)
        | rows("jax", "pmap shard_map experimental.shard_map.shard_map", PMAP)
        | rows("jax", "named_call named_scope profiler.annotate_function", Transform())
        | rows("jax", "make_jaxpr", Transform(STAGES | Trait.ONLY_TRACES))
        | rows(
            "jax",
            "ad_checkpoint.checkpoint ad_checkpoint.remat sharding.auto_axes sharding.explicit_axes",
            JIT,
        )
        | rows("jax.experimental", "pjit.pjit checkify.checkify pallas.when", JIT)
        | rows("jax.experimental.compute_on", "compute_on compute_on2", JIT)
        | rows("jax", "tree.map tree.map_with_path tree_map", _TREE_MAP)
        | rows("jax.tree_util", "tree_map tree_map_with_path", _TREE_MAP)
        | rows("jax", "tree.reduce tree_util.tree_reduce", _TREE_REDUCE)
        | rows("jax", "vjp linearize", Transform(GRAD.traits, ((0, "fun"),), 1))
        | rows("jax.scipy.sparse.linalg", "cg gmres bicgstab", Transform(LOOPS, ((0, "A"),)))
        | {
            "jax.lax.scan": SCAN,
            "jax.lax.map": Transform(SCAN.traits, ((0, "f"),), ((1, "xs"),)),
            "jax.lax.associative_scan": Transform(SCAN.traits, ((0, "fn"),)),
            "jax.lax.fori_loop": FORI_LOOP,
            "jax.lax.while_loop": WHILE_LOOP,
            "jax.lax.cond": COND,
            "jax.lax.switch": SWITCH,
            "jax.eval_shape": EVAL_SHAPE,
            "jax.jvp": Transform(GRAD.traits, ((0, "fun"),)),
            "jax.numpy.apply_along_axis": Transform(VMAP.traits, ((0, "func1d"),)),
            "jax.numpy.piecewise": Transform(LOOPS | Trait.MAPS, ((2, "funclist"),)),
            "jax.experimental.ode.odeint": Transform(LOOPS, ((0, "func"),)),
            "jax.scipy.optimize.minimize": Transform(LOOPS | Trait.DIFFERENTIATES, ((0, "fun"),)),
        }
    )
    passes_through = (
        rows("jax", "device_put device_get device_put_replicated block_until_ready", (0, "x"))
        | rows("jax", "lax.stop_gradient lax.with_sharding_constraint sharding.reshard reshard", (0, "x"))
        | rows("jax", "tree.map tree_map tree_util.tree_map", (1, "tree"))
        | {"jax.lax.fori_loop": (3, "init_val"), "jax.lax.while_loop": (2, "init_val")}
    )

    def result(self, analysis: Analysis, call: Call) -> Value | None:
        match call.func:
            case Attribute(mesh, "__enter__") if is_mesh(mesh):
                return mesh
        return None

    def behind_shim(self, options: tuple[Value, ...]) -> Value | None:
        real = [each for each in options if each != Const(None) and not _is_fallback(each)]
        match real:
            case [External(name) as only] if name.startswith("jax._src.error_check."):
                return only
        return _COMPUTE_ON[0] if real and all(each in _COMPUTE_ON for each in real) else None

    def rules(self, analysis: Analysis, transform: Call) -> list[Lazy] | None:
        """Any that the module of a `custom_vjp` or `custom_jvp` defines may be the ones."""
        if not transform.name.endswith((".custom_vjp", ".custom_jvp")) or not transform.site:
            return None
        module, found = transform.site.module, list[Lazy]()
        for node in (node for word in ("defvjp", "defjvp", "defjvps") for node in module.occurrences(word)):
            match module.statement(node):
                case ast.FunctionDef() as rule:
                    found.append(Function(module, rule))
                case ast.Expr(ast.Call(_, args, keywords)):
                    found += [Expr(module, given) for given in (*args, *(each.value for each in keywords))]
        return found

    def stand_in(self, analysis: Analysis, call: Call) -> Lazy | None:
        if call.name == "jax.lax.scan":
            return Items((call.argument(1, "init") or Unknown(), Unknown()))
        return super().stand_in(analysis, call)


def _is_fallback(value: Value) -> bool:
    return isinstance(value, Function) and value.module.enclosing(value.node, ast.ExceptHandler) is not None
