"""Code that rests on what JAX's objects used to be: tuples, mutable, hashable, or named otherwise."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial

from jaxfix.codemods.analysis.arguments import bind
from jaxfix.codemods.analysis.arrays import array
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.records import field_names
from jaxfix.codemods.analysis.scopes import scope_of
from jaxfix.codemods.analysis.values import Attribute, Call, Class, Expr
from jaxfix.codemods.catalogue.libraries import JAX
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import operand_text
from jaxfix.codemods.upgrades.constructs import filters
from jaxfix.codemods.upgrades.constructs.answers import Remedy, answer, nodes_at, raised_at
from jaxfix.codemods.upgrades.recipes.conditions import Verdict, decide_at
from jaxfix.codemods.upgrades.recipes.loading import table

_SPEC = ("instance jax.*PartitionSpec | instance jax.P",)
_STRUCT = ("instance jax.ShapeDtypeStruct | result jax.eval_shape",)
_REGISTER = "jax.tree_util.register_dataclass"
_JAXPR_FIELDS = ("eqns", "invars", "outvars", "constvars")


def check(context: Context, module: Module) -> Iterator[Finding]:
    yield from _check_errors(context, module)
    names = (match.start() for match in re.finditer(rb"pjit['\"]|TFRT_CPU|register_dataclass", module.code))
    for node in nodes_at(module, [*filters.comparisons(module.code), *filters.stores(module.code), *names]):
        match node:
            case _ if context.is_guarded(module, node):
                pass
            case ast.Compare(left, [ast.Eq() | ast.NotEq()], [ast.Tuple() | ast.List() as right]):
                yield from _check_comparison(context, Expr(module, left), right)
            case ast.Compare(ast.Tuple() | ast.List() as left, [ast.Eq() | ast.NotEq()], [right]):
                yield from _check_comparison(context, Expr(module, right), left)
            case ast.Attribute(owner, name, ast.Store()):
                yield from _check_store(context, Expr(module, node), Expr(module, owner), name)
            case ast.Call(function) if context.analysis.name(Expr(module, function)) == _REGISTER:
                yield from _check_fields(context, Expr(module, node), node)
            case ast.Constant(str(text)):
                yield from _check_name(context, Expr(module, node), text)


def _check_errors(context: Context, module: Module) -> Iterator[Finding]:
    """What only a run or a log can show, and no rewrite can mend."""
    for row in table(JAX, "errors")["errors"] if context.analysis.facts else ():
        raised = raised_at(context, module, row["text"])
        for node in {node.lineno: node for node in reversed(raised)}.values():  # the outermost of each line
            if not re.search(row.get("unless", "$^"), module.text(node)):
                yield context.finding(module, node, row["message"], reason="needs-judgement")


def _check_comparison(context: Context, left: Expr, right: ast.expr) -> Iterator[Finding]:
    analysis, module = context.analysis, left.module
    match analysis.value(left):
        case Attribute(Attribute(_, "sharding"), "spec"):
            verdict = Verdict.YES
        case _:
            verdict = decide_at(analysis, left, _SPEC)
    if (
        verdict >= Verdict.SOMETIMES
        and isinstance(right, ast.Tuple)
        and context.settings.target >= (0, 10, 0)
    ):

        def rewrite(builder: FixBuilder) -> Remedy:
            builder.wrap(module, left.node, f"{builder.spell(module, left.node, 'builtins.tuple')}(", ")")
            if verdict is Verdict.YES:
                return Remedy("The fix compares its entries.")
            return Remedy(
                "The fix compares its entries, but not every value here is one.", None, "value-varies"
            )

        problem = "A PartitionSpec equals no tuple from JAX 0.10.0."
        yield answer(context, module, left.node, problem, rewrite, "", severity="warning")
    elif array(analysis, left).kind == "jax" and context.settings.target >= (0, 3, 15):
        problem = (
            "Comparing an array with a list or tuple raises from JAX 0.3.15, where they were never equal."
        )
        advice = "Use jnp.array_equal with jnp.asarray to compare the elements."
        yield context.finding(module, left.node, f"{problem} {advice}", reason="needs-judgement")


def _check_store(context: Context, target: Expr, owner: Expr, name: str) -> Iterator[Finding]:
    module, value = target.module, context.analysis.value(owner)
    made = value.base if isinstance(value, Attribute) and value.name == "jaxpr" else value
    is_jaxpr = isinstance(made, Call) and isinstance(made.func, Call) and made.func.name == "jax.make_jaxpr"
    if name in _JAXPR_FIELDS and (is_jaxpr or owner.text.endswith("jaxpr")):
        problem, method = "A jaxpr is immutable from JAX 0.4.2.", "replace"
    elif context.settings.target >= (0, 6, 1) and decide_at(context.analysis, owner, _STRUCT) is Verdict.YES:
        problem, method = "A ShapeDtypeStruct is immutable from JAX 0.6.1.", "update"
    else:
        return
    rewrite = partial(_rebind, context, target, owner, f"{method}({name}=")
    yield answer(context, module, target.node, problem, rewrite, f"Make a changed copy with .{method}().")


def _rebind(context: Context, target: Expr, owner: Expr, opening: str, builder: FixBuilder) -> Remedy:
    module, statement = target.module, target.module.parent(target.node)
    bindings = context.analysis.bindings(owner) if isinstance(owner.node, ast.Name) else []
    is_own = [
        binding.kind == "assign" and isinstance(binding.value, ast.Call | ast.Attribute)
        for binding in bindings
    ]
    earlier = (use for b in bindings for use in uses_of(b) if module.start(use) < module.start(owner.node))
    is_shared = not (is_own and all(is_own)) or any(
        not isinstance(module.parent(use), ast.Attribute) for use in earlier
    )
    is_local = all(binding.scope is scope_of(module, owner.node) for binding in bindings)
    if is_shared or not is_local or not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
        raise Declined("other code may hold the object, and would not see a copy", "object-shared")
    value = (
        operand_text(module, statement.value)
        if isinstance(statement.value, ast.Tuple)
        else module.text(statement.value)
    )
    builder.replace(module, statement, f"{owner.text} = {owner.text}.{opening}{value})")
    return Remedy("The fix binds the variable to a changed copy.", (0, 6, 1) if "update" in opening else None)


def _check_fields(context: Context, at: Expr, node: ast.Call) -> Iterator[Finding]:
    """A field that was listed nowhere was dropped, and took its default again."""
    analysis, bound = context.analysis, bind(context.analysis.call(at), "nodetype, data_fields, meta_fields")
    if not bound.fits or bound.is_open or context.settings.target < (0, 4, 32):
        return
    cls = analysis.value(bound.arguments["nodetype"])
    lists = [analysis.constant(bound.arguments[name]) for name in ("data_fields", "meta_fields")]
    if not isinstance(cls, Class) or None in lists or "init=False" in cls.module.text(cls.node):
        return

    def rewrite(builder: FixBuilder) -> Remedy:
        names = ", ".join(builder.string(at.module, node, name) for name in missing)
        builder.edit_arguments(at.module, node, append=[f"drop_fields=[{names}]"])
        return Remedy("The fix lists it in drop_fields.")

    if missing := [name for name in field_names(analysis, cls) if name not in (*lists[0], *lists[1])]:
        problem = (
            f"register_dataclass raises from JAX 0.4.32 for a field that it is not told of: {missing[0]}."
        )
        yield answer(context, at.module, node, problem, rewrite, "List each field as data, meta or dropped.")


def _check_name(context: Context, at: Expr, text: str) -> Iterator[Finding]:
    module, holder = at.module, at.module.enclosing(at.node, ast.Compare)
    is_primitive = (
        holder is not None and "primitive" in module.text(holder) and "'jit'" not in ast.unparse(holder)
    )
    if text == "pjit" and is_primitive:
        release, new, problem = (0, 7, 0), "jit", 'The primitive "pjit" is called "jit" from JAX 0.7.0.'
    elif "TFRT_CPU" in text and not isinstance(module.parent(at.node), ast.Expr | ast.JoinedStr):
        if "cpu:" in module.text(module.parent(at.node) or at.node):
            return  # it deals with both names
        release, new = (0, 10, 0), text.replace("TFRT_CPU_", "cpu:").replace("TFRT_CPU", "cpu")
        problem = "CPU devices are called cpu:0 and so on from JAX 0.10.0."
    else:
        return

    def rewrite(builder: FixBuilder) -> Remedy:
        builder.replace(module, at.node, at.text.replace(text, new))
        return Remedy("The fix uses the new name.", release)

    if context.settings.target >= release:
        yield answer(context, module, at.node, problem, rewrite, "Accept both names.", severity="warning")
