"""The edits that turn a low-level name into its `jax.lax` spelling. Any of them may raise `Declined`."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Call, Expr
from jaxfix.codemods.catalogue.collectives import Spelling
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.typed_collective.uses import Export, Use

_AXIS_SIZES = ("jax.lax.axis_size", "jax.lax.psum")


def rename_use(builder: FixBuilder, analysis: Analysis, use: Use) -> None:
    spelling, (module, node, _) = use.spelling, use.callee
    if use.role == "identity":
        raise Declined(
            "the function itself is compared or inspected here, and the public one is another object",
            reason="function-identity",
        )
    if use.call is None:
        if spelling.is_primitive:
            raise Declined(
                "`bind` is passed on as a value, and the public function takes other keywords",
                reason="other-arguments",
            )
        builder.replace(module, node, _function_text(builder, module, node, spelling))
        return
    builder.rename(module, node, f"jax.lax.{spelling.public}")
    call = use.callee.at(use.call)
    unwanted: list[ast.keyword | ast.expr] = [*synchronous_flags(analysis, call, use.call)]
    if spelling.is_primitive:
        unwanted += _rebind(builder, analysis, use, use.call)
    elif use.role == "call" and not any(isinstance(argument, ast.Starred) for argument in use.call.args):
        unwanted += use.call.args[2:]  # only `unreduced_psum` had a third, which is `is_async`
        if any(analysis.constant(call.at(flag), True) is not False for flag in use.call.args[2:]):
            raise Declined(
                "the public function takes only the operand and the axis by position",
                reason="other-arguments",
            )
    added = [f"to={builder.string(module, use.call, spelling.to)}"] if spelling.to else []
    if unwanted or added:
        builder.edit_arguments(module, use.call, remove=unwanted, append=added)


def synchronous_flags(analysis: Analysis, at: Expr, call: ast.Call) -> list[ast.keyword]:
    """A call's `is_async=False`, which the public functions do not take."""
    flags = [keyword for keyword in call.keywords if keyword.arg == "is_async"]
    if any(analysis.constant(Expr(at.module, flag.value), True) for flag in flags):
        raise Declined(
            "the public function has no `is_async`, so it cannot start the collective early",
            reason="is-async",
        )
    return flags


def _function_text(builder: FixBuilder, module: Module, at: ast.AST, spelling: Spelling) -> str:
    public = builder.spell(module, at, f"jax.lax.{spelling.public}")
    if not spelling.to:
        return public
    partial = builder.spell(module, at, "functools.partial")
    return f"{partial}({public}, to={builder.string(module, at, spelling.to)})"


def _rebind(builder: FixBuilder, analysis: Analysis, use: Use, call: ast.Call) -> list[ast.keyword]:
    """Give a primitive's parameters their public names, and return those that have none."""
    module, parameters = use.callee.module, dict(use.spelling.parameters)
    given = {keyword.arg: keyword for keyword in call.keywords}
    operands = call.args[use.role == "partial" :]
    is_single = len(operands) == (use.role == "call") and not any(
        isinstance(a, ast.Starred) for a in operands
    )
    if not is_single or given.keys() != parameters.keys():
        raise Declined(
            f"`bind` should get one operand, and only these keywords: {', '.join(parameters)}",
            reason="other-arguments",
        )
    if "axis_size" in given and _is_other_size(analysis, use.callee, given):
        raise Declined("`axis_size` is the size of another axis than `axis_name`", reason="other-arguments")
    for name, public in parameters.items():
        if public == "axis_name" and use.role == "call" and call.keywords[0] is given[name]:
            builder.unname_argument(module, given[name])
        elif public:
            builder.rename_keyword(module, given[name], public)
    return [given[name] for name, public in parameters.items() if not public]


def _is_other_size(analysis: Analysis, at: Expr, given: dict[str | None, ast.keyword]) -> bool:
    size = analysis.value(at.at(given["axis_size"].value))
    if not isinstance(size, Call) or size.name not in _AXIS_SIZES:
        return False
    measured = analysis.constant(size.argument(_AXIS_SIZES.index(size.name), "axis_name"))
    gathered = analysis.constant(at.at(given["axis_name"].value))
    first, second = ({*axes} if isinstance(axes, tuple) else {axes} for axes in (measured, gathered))
    return None not in first | second and first != second


def last_import_of(export: Export) -> ast.stmt:
    """The end of the run of imports that an export stands in."""
    statement = export.binding.module.statement(export.binding.node)
    block = export.binding.module.block_of(statement)
    for following in block[block.index(statement) + 1 :]:
        if not isinstance(following, ast.Import | ast.ImportFrom):
            break
        statement = following
    return statement


def assign_exports(builder: FixBuilder, exports: Sequence[Export]) -> None:
    """Turn imports of one run into assignments below it, so that their importers need no edit."""
    module, last = exports[0].binding.module, last_import_of(exports[0])
    block = module.block_of(last)
    at = block[min(block.index(last) + 1, len(block) - 1)]
    lines = []
    for spelling, binding in sorted(exports, key=lambda export: module.start(export.binding.node)):
        if isinstance(binding.node, ast.alias):
            builder.drop_import(module, binding.node)
        if binding.scope.parent is None or isinstance(binding.scope.node, ast.ClassDef):
            value = _function_text(builder, module, at, spelling)
            lines.append(f"{binding.name} = {value}")
    if lines and not module.owns_its_lines(last):
        builder.insert(module, module.span(last)[1], "".join(f"; {line}" for line in lines))
    elif lines:
        end = module.lines_span(last)[1]
        is_last_line = module.code[end - 1 : end] not in b"\r\n"
        text = "\n".join(module.indentation(last) + line for line in lines)
        builder.insert(module, end, f"\n\n{text}" if is_last_line else f"\n{text}\n")
