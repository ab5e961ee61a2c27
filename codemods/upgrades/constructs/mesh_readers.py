"""The places that read the current mesh from `thread_resources`, which `jax.set_mesh` leaves empty."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import assigned_uses, onward_uses, parameter_uses
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs import MESH_READERS
from jaxfix.codemods.upgrades.constructs.answers import alias_made_by, live_uses
from jaxfix.codemods.upgrades.constructs.tracing import traced_through

SET_MESH, _GET_MESH = (0, 7, 1), (0, 8, 1)
ALL_READERS = (*MESH_READERS, "jax._src.mesh.thread_resources", "jax._src.maps.thread_resources")

_ABSTRACT_ATTRIBUTES = frozenset(
    {"empty", "shape", "shape_tuple", "size", "axis_names", "axis_sizes", "axis_types", "abstract_mesh"}
)


def readers_in(context: Context, module: Module) -> list[Expr]:
    """Code that also asks for the new context has seen to both, and is left alone."""
    if b"thread_resources" not in module.code:
        return []
    uses = (use for use in live_uses(context, module, ALL_READERS) if not alias_made_by(use))
    return [use for use in uses if not _reads_both(use)]


def _reads_both(use: Expr) -> bool:
    function = function_of(use.module, use.node)
    text = use.module.text(function or use.module.statement(use.node))
    return "get_abstract_mesh(" in text or "get_concrete_mesh(" in text or "sharding.get_mesh(" in text


def rewrite_reader(context: Context, builder: FixBuilder, reader: Expr) -> Version:
    """Gives the release that the new spelling needs."""
    module, env = reader.module, reader.module.parent(reader.node)
    if not isinstance(env, ast.Attribute) or env.attr != "env":
        raise _out_of_reach(context, reader)
    if isinstance(env.ctx, ast.Store):
        return _rewrite_setter(context, builder, reader.at(env))
    users = assigned_uses(context.analysis, reader.at(env))
    if users is not None:
        builder.remove_statement(module, module.statement(env))
    return max((_rewrite_env(context, builder, user) for user in users or [reader.at(env)]), default=SET_MESH)


def _out_of_reach(context: Context, use: Expr) -> Declined:
    return Declined(
        f"{context.where(use.module, use.node)} uses thread_resources for more than its mesh",
        "reads-more-than-mesh",
    )


def _rewrite_setter(context: Context, builder: FixBuilder, env: Expr) -> Version:
    """`thread_resources.env = ResourceEnv(mesh, ())` set a mesh for good."""
    statement = env.module.statement(env.node)
    match statement:
        case ast.Assign([_], ast.Call(func, [mesh, *rest], [])) if last_word(func) == "ResourceEnv":
            if all(isinstance(loops, ast.Tuple) and not loops.elts for loops in rest):
                set_mesh = builder.spell(env.module, env.node, "jax.set_mesh")
                builder.replace_span(
                    env.module, env.module.start(statement), env.module.start(mesh), f"{set_mesh}("
                )
                builder.replace_span(env.module, env.module.span(mesh)[1], env.module.span(statement)[1], ")")
                return SET_MESH
    raise _out_of_reach(context, env)


def _rewrite_env(context: Context, builder: FixBuilder, env: Expr) -> Version:
    module, member = env.module, env.module.parent(env.node)
    if not isinstance(member, ast.Attribute) or member.attr not in ("physical_mesh", "shape", "empty"):
        raise _out_of_reach(context, env)
    mesh = env.at(member) if member.attr == "physical_mesh" else env
    trail, concrete = _follow(context, mesh)
    if concrete and (transform := traced_through(context, module, mesh.node)):
        raise Declined(
            f"{context.where(concrete.module, concrete.node)} needs a mesh with devices under {transform}, "
            "where only the abstract mesh can be had",
            "under-transform",
        )
    getter = builder.spell(
        module, mesh.node, f"jax.sharding.{'get_mesh' if concrete else 'get_abstract_mesh'}"
    )
    builder.replace(module, mesh.node, f"{getter}()")
    for use in () if concrete else trail:
        if shape := _shape_of_devices(use):
            end = use.module.span(shape)[1]
            builder.replace_span(use.module, end - len("devices.shape"), end, "axis_sizes")
    return _GET_MESH if concrete else SET_MESH


def _shape_of_devices(mesh: Expr) -> ast.AST | None:
    """`mesh.devices.shape`, which is how older code asks whether there is a mesh."""
    devices = mesh.module.parent(mesh.node)
    shape = mesh.module.parent(devices) if isinstance(devices, ast.Attribute) else None
    is_shape = isinstance(shape, ast.Attribute) and mesh.module.text(shape).endswith(".devices.shape")
    return shape if is_shape else None


def _follow(context: Context, mesh: Expr) -> tuple[list[Expr], Expr | None]:
    """A mesh's uses, through variables, calls and returns, and the first that may need its devices."""
    pending = [mesh]
    for use in pending:
        onward = _onward(context, use) if context.analysis.fuel.spend(use.module, use.node) else None
        if onward is None:
            return pending, use
        pending += [following for following in onward if following not in pending]
    return pending, None


def _onward(context: Context, use: Expr) -> list[Expr] | None:
    """Where a value goes next; None if an abstract mesh would not do here, or the trail is lost."""
    module, node, analysis = use.module, use.node, context.analysis
    match module.parent(node):
        case ast.Attribute(_, name):
            return [] if name in _ABSTRACT_ATTRIBUTES or _shape_of_devices(use) else None
        case (
            ast.Compare(_, [ast.Is() | ast.IsNot()])
            | ast.If()
            | ast.UnaryOp(ast.Not())
            | ast.FormattedValue()
        ):
            return []
        case (ast.IfExp() | ast.BoolOp()) as choice:
            return [use.at(choice)]
        case ast.Return() | ast.Lambda():
            return onward_uses(analysis, use)
        case ast.Call() | ast.keyword():
            return _onward_from_argument(context, use)
    return assigned_uses(analysis, use)


def _onward_from_argument(context: Context, use: Expr) -> list[Expr] | None:
    node = use.module.enclosing(use.node, ast.Call)
    if node is None:
        return None
    analysis, site = context.analysis, use.at(node)
    call = analysis.call(site)
    names = [call.name, *(analysis.name(first) for first in call.args[:1])]  # the second is for partial
    if any(name.endswith(".shard_map") for name in names) or call.name.endswith("with_sharding_constraint"):
        return []
    if call.name.endswith(".NamedSharding"):
        return [site]
    return parameter_uses(analysis, use, node) or None
