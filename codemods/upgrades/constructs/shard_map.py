"""`jax.experimental.shard_map.shard_map` becomes `jax.shard_map`, which takes its options differently."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.meshes import meshes_of
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.references import binding_of, imports_of, references
from jaxfix.codemods.analysis.values import Entries, Expr, Function, Value
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs import arguments
from jaxfix.codemods.upgrades.constructs.answers import (
    Remedy,
    Retirement,
    answer,
    check_retirement,
    live_uses,
    since,
)
from jaxfix.codemods.upgrades.constructs.arguments import Stage
from jaxfix.codemods.upgrades.constructs.shard_map_bodies import TYPED_FROM, Dependence, dependence_of

_OLD, _NEW = "jax.experimental.shard_map.shard_map", "jax.shard_map"
_POSITIONS = ("f", "mesh", "in_specs", "out_specs", "check_vma", "axis_names")
_ADVICE = (
    "Call jax.shard_map with mesh=, in_specs= and out_specs= as keywords, check_vma= for check_rep=, "
    "and axis_names= holding the axes that auto= left out."
)
_TYPED = "From JAX 0.6.0, shard_map sums gradients of replicated inputs and rejects constant loop carries."
_TYPED_ADVICE = "Pass check_rep=False to compute what it computed before."
_UNCHECKED = "With {}=False, gradients and loops in the body mean what they meant before JAX 0.6.0."


def check(context: Context, module: Module) -> Iterator[Finding]:
    moves = list(check_retirement(context, module, Retirement([_OLD], _rewrite, _ADVICE, lambda _: _NEW)))
    yield from moves
    moved = {finding.place.start for finding in moves if finding.fix}
    for use in live_uses(context, module, [_OLD]) if _becomes_typed(context) else ():
        stages = list(arguments.stages(context.analysis, use))
        if stages and module.start(use.node) not in moved and _typing_matters(context, stages):
            rewrite = partial(_uncheck_in_place, context, stages)
            yield answer(context, module, use.node, _TYPED, rewrite, _TYPED_ADVICE)
    yield from _check_shims(context, module) if _becomes_typed(context) else ()


def _check_shims(context: Context, module: Module) -> Iterator[Finding]:
    """Behind a guarded import the keyword has two names, so no fix serves both releases."""
    for binding in imports_of(context.analysis, module, [_OLD]):
        for use in references(context.analysis, binding) if context.is_guarded(module, binding.node) else ():
            if _typing_matters(context, list(arguments.stages(context.analysis, use))) == "gradient":
                advice = "Turn the check off: check_vma=False, or check_rep=False under the old spelling."
                yield context.finding(use.module, use.node, f"{_TYPED} {advice}", reason="guarded-import")


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    stages = list(arguments.stages(context.analysis, use))
    builder.rename(use.module, use.node, _NEW)
    text, needs = "The fix calls jax.shard_map, with its options as keywords.", since(_NEW)
    dependence, holder = _typing_matters(context, stages), None
    if dependence and _becomes_typed(context):
        holder, text = _uncheck(context, builder, stages), f"{text} {_UNCHECKED.format('check_vma')}"
    is_visible = [_rewrite_stage(context, builder, stage, stages, stage is holder) for stage in stages]
    is_complete = any(stage.keyword("in_specs") and stage.keyword("out_specs") for stage in stages)
    is_followed = is_complete or arguments.is_followed_to_the_end(context.analysis, use)
    if not (stages and all(is_visible) and is_followed):
        doubt = "Some arguments are out of sight: they must be keywords, and neither check_rep nor auto."
        return Remedy(f"{text} {doubt}", needs, "arguments-out-of-sight")
    if dependence == "gradient" and not _is_origin_known(context):
        doubt = "If the body was written before JAX 0.6.0, its gradients need check_vma=False."
        return Remedy(f"{text} {doubt}", needs, "release-left-unknown")
    return Remedy(text, needs)


def _becomes_typed(context: Context) -> bool:
    return target_for(_OLD, context.settings).crosses(TYPED_FROM)


def _is_origin_known(context: Context) -> bool:
    settings = context.settings
    return settings.leaving is not None or settings.minimum < settings.target


def _typing_matters(context: Context, stages: list[Stage]) -> Dependence | None:
    """None if the check is off already, or the body is known to mean the same with it."""
    checked = [stage for stage in stages if not _is_unchecked(context, stage)]
    if stages and stages[0] not in checked:
        return None
    found = {dependence_of(context.analysis, body) for stage in checked for body in _bodies(context, stage)}
    is_same = found == {"none"} or (not found and checked != stages)
    return "gradient" if "gradient" in found else None if is_same else "possible"


def _is_unchecked(context: Context, stage: Stage) -> bool:
    keywords = context.analysis.call(Expr(stage.module, stage.call)).keywords
    options = [keywords.get("check_rep"), keywords.get("check_vma"), stage.argument(4, "check_rep")]
    return not all(context.analysis.constant(option, True) for option in options)


def _bodies(context: Context, stage: Stage) -> Iterator[Value]:
    if given := stage.argument(0, "f"):
        yield context.analysis.value(given)
    made = Expr(stage.module, stage.call)
    for user in assigned_uses(context.analysis, made) or [made]:
        function = user.module.parent(user.node)
        if isinstance(function, ast.FunctionDef) and (binding := binding_of(user.module, function)):
            is_last = function.decorator_list[-1:] == [user.node]
            yield Function(user.module, function) if is_last else context.analysis.bound_value(binding)


def _uncheck(context: Context, builder: FixBuilder, stages: list[Stage]) -> Stage | None:
    """Turn the check off, which gives the old values. Gives the call that must still get the keyword."""
    given = [stage.argument(4, "check_rep") for stage in stages]
    calls = [context.analysis.call(Expr(stage.module, stage.call)) for stage in stages]
    is_hidden = not stages or any(
        not option and (call.open or "check_rep" in call.keywords)
        for call, option in zip(calls, given, strict=True)
    )
    written = list(filter(None, given))
    is_inert = all(isinstance(o.node, ast.Constant) or arguments.is_plain_reference(o.node) for o in written)
    if is_hidden or not is_inert:
        why = "from JAX 0.6.0 the body needs the check off, and check_rep= is not written out here"
        raise Declined(why, "check-not-written-out")
    for option in written:
        builder.replace(option.module, option.node, "False")
    return None if given[0] else stages[0]  # a partial's keyword serves all its calls


def _uncheck_in_place(context: Context, stages: list[Stage], builder: FixBuilder) -> Remedy:
    if holder := _uncheck(context, builder, stages):
        builder.edit_arguments(holder.module, holder.call, append=["check_rep=False"])
    return Remedy(_UNCHECKED.format("check_rep"))


def _rewrite_stage(
    context: Context, builder: FixBuilder, stage: Stage, stages: list[Stage], unchecks: bool
) -> bool:
    """Gives whether all the arguments could be seen."""
    module = stage.module
    removed: list[ast.expr | ast.keyword] = [*arguments.unname_function(builder, stage, "f")]
    if check_rep := stage.keyword("check_rep"):
        builder.rename_keyword(module, check_rep, "check_vma")
    keyword, auto = stage.keyword("auto"), stage.argument(5, "auto")
    manual = _manual_axes(context, builder, auto, stages) if auto else ""
    if auto and manual:
        builder.replace(module, auto.node, manual)
        if keyword:
            builder.rename_keyword(module, keyword, "axis_names")
    elif auto:
        removed.append(keyword or auto.node)
    kept = [node for node in stage.positional if node not in removed]
    arguments.name_positionals(builder, stage._replace(positional=kept), _POSITIONS)
    if removed or unchecks:
        builder.edit_arguments(module, stage.call, remove=removed, append=["check_vma=False"] * unchecks)
    spread = [Expr(module, keyword.value) for keyword in stage.call.keywords if not keyword.arg]
    return all([_rewrite_options(context, builder, options) for options in spread])  # noqa: C419


def _manual_axes(context: Context, builder: FixBuilder, auto: Expr, stages: list[Stage]) -> str:
    """The complement of `auto`, or nothing if every axis is manual, which is the default."""
    automatic = context.analysis.constant(auto)
    if auto.text in ("frozenset()", "set()") or (isinstance(auto.node, ast.Tuple) and automatic == ()):
        return ""
    meshes = [mesh for stage in stages if (mesh := stage.argument(1, "mesh"))]
    if len(meshes) != 1:
        raise Declined(
            "the mesh, from which the complement of auto= is taken, is given elsewhere", "mesh-axes-unknown"
        )
    mesh = meshes[0]
    is_together = mesh.module is auto.module and (
        mesh.module.statement(mesh.node) is auto.module.statement(auto.node)
    )
    names = {found.names for found in meshes_of(context.analysis, mesh, context.settings.target)}
    is_written_out = not any(
        isinstance(node, ast.Name) and node.id not in ("set", "frozenset") for node in ast.walk(auto.node)
    )
    is_reference = is_together and arguments.is_plain_reference(mesh.node)
    if len(names) == 1 and (axes := names.pop()) and isinstance(automatic, frozenset | tuple):
        manual = [builder.string(auto.module, auto.node, axis) for axis in axes if axis not in automatic]
        if not manual:
            raise Declined(
                "auto= names every axis, whereas an empty axis_names= makes every axis manual",
                "every-axis-automatic",
            )
        if is_written_out or not is_reference:
            return f"{{{', '.join(manual)}}}"
    if not is_reference:
        raise Declined(
            "the mesh's axis names, from which the complement of auto= is taken, are not known",
            "mesh-axes-unknown",
        )
    maker = last_word(getattr(auto.node, "func", auto.node))
    if isinstance(auto.node, ast.Set) or maker in ("set", "frozenset"):
        return f"frozenset({mesh.text}.axis_names) - {operand_text(auto.module, auto.node)}"
    return f"frozenset({mesh.text}.axis_names).difference({auto.text})"


def _rewrite_options(context: Context, builder: FixBuilder, options: Expr) -> bool:
    """Rename `check_rep` in a dict that is spread with `**`. Gives whether all its keys are known."""
    table = context.analysis.value(options)
    if not isinstance(table, Entries):
        return _rewrite_callers(context, builder, options)
    written = context.analysis.definition(options)
    every = assigned_uses(context.analysis, written) or []
    keys = {user: key for user in every if (key := _key_set_through(user))}
    users = [user for user in every if user not in keys]
    if {"auto", "f"} & {*table.entries, *(key.value for key in keys.values())}:
        raise Declined("auto= or f= comes from a dict", "arguments-out-of-sight")
    entry = table.entries.get("check_rep")
    places = [place] if entry and (place := arguments.key_of(entry)) else []
    places += [(user.module, key) for user, key in keys.items() if key.value == "check_rep"]
    is_private = all(_is_spread_into_old(context, user) for user in users)
    if entry or places:
        if not is_private or isinstance(entry, Value):
            raise Declined(
                "check_rep= comes from a dict that is also used elsewhere", "arguments-out-of-sight"
            )
        for place in places:
            arguments.rename_key(builder, *place, "check_vma")
        for user in users:  # they share the dict, so they change together
            call = user.module.enclosing(user.node, ast.Call)
            if call and user != options:
                builder.rename(user.module, call.func, _NEW)
                arguments.name_positionals(builder, Stage(user.module, call, call.args, 0), _POSITIONS)
    is_literal = isinstance(first := context.analysis.value(written), Entries) and not first.open
    return not table.open or (is_literal and is_private and bool(every))


def _key_set_through(user: Expr) -> ast.Constant | None:
    """The key of `options["name"] = value`."""
    match user.module.parent(user.node):
        case ast.Subscript(_, ast.Constant() as key, ast.Store()):
            return key
    return None


def _rewrite_callers(context: Context, builder: FixBuilder, options: Expr) -> bool:
    """A wrapper that passes its `**kwargs` on has its callers' keywords renamed."""
    keywords = arguments.forwarded_keywords(context.analysis, options)
    for module, keyword in keywords or ():
        if keyword.arg in ("auto", "f"):
            raise Declined(
                f"{context.where(module, keyword)} passes {keyword.arg}= through a wrapper",
                "arguments-out-of-sight",
            )
        if keyword.arg == "check_rep":
            builder.rename_keyword(module, keyword, "check_vma")
    return keywords is not None


def _is_spread_into_old(context: Context, user: Expr) -> bool:
    keyword, call = user.module.parent(user.node), user.module.enclosing(user.node, ast.Call)
    is_spread = isinstance(keyword, ast.keyword) and not keyword.arg
    if not is_spread or call is None or any(other.arg in ("f", "auto") for other in call.keywords):
        return False
    return context.analysis.name(user.at(call.func)) == _OLD
