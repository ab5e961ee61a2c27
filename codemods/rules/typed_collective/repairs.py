"""The rewrites that cure a fault. Any of them may raise `Declined`."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.reaching import means_the_same, reaching, uses_of
from jaxfix.codemods.analysis.references import variable_of
from jaxfix.codemods.analysis.scopes import Binding, bound_at
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.typed_collective.collectives import Collective
from jaxfix.codemods.rules.typed_collective.renaming import rename_use
from jaxfix.codemods.rules.typed_collective.uses import use_called


def call_instead(builder: FixBuilder, analysis: Analysis, collective: Collective, name: str) -> None:
    """Make a call use another function of `jax.lax` that takes the same arguments."""
    site, spelling = collective.site, collective.spelling
    parts = (node for node in ast.walk(site.node) if isinstance(node, ast.Name | ast.Attribute))
    operand = collective.operand.node if isinstance(collective.operand, Expr) else None
    inner = set(ast.walk(operand)) if operand else set()
    named = [
        n for n in parts if n not in inner and analysis.name(Expr(site.module, n)) == collective.call.name
    ]
    if len(named) != 1 or (spelling and spelling.is_primitive):
        raise Declined(f"{collective.written} is not called by its name here", reason="indirect-call")
    builder.rename(site.module, named[0], f"jax.lax.{name}")


def make_public(builder: FixBuilder, analysis: Analysis, collective: Collective) -> None:
    """Rename a call that a repair keeps, if it is written with a low-level name."""
    use = use_called(analysis, Expr(collective.site.module, _call_of(collective).func))
    if use:
        rename_use(builder, analysis, use)


def remove_call(builder: FixBuilder, collective: Collective) -> None:
    """Leave the operand of a collective in its place."""
    module, call, operand = collective.site.module, _call_of(collective), _operand_of(collective)
    statement, variable = module.statement(call), variable_of(module, call)
    is_bare = (
        module.owns_its_lines(statement) and b"#" not in module.code[slice(*module.lines_span(statement))]
    )
    if variable and isinstance(operand, ast.Name) and is_bare and _forward(builder, variable, operand):
        builder.remove_statement(module, statement)
        return
    builder.unwrap(module, call, operand)
    builder.keep_comments(module, call, module.text(operand))


def _forward(builder: FixBuilder, variable: Binding, source: ast.Name) -> bool:
    """Make the uses of `variable = source` read the source itself, if they can."""
    module = variable.module
    if variable.name == source.id:
        return True
    uses = uses_of(variable)
    if len(uses) != 1 or reaching(module, variable.name, uses[0]) != [variable]:
        return False
    if not means_the_same(Expr(module, source), uses[0]):
        return False
    builder.replace(module, uses[0], source.id)
    return True


def bypass(builder: FixBuilder, consumer: Collective, producer: Collective) -> None:
    """Give a collective the operand of the one that feeds it, which stays for its other uses."""
    module, old, new = consumer.site.module, _operand_of(consumer), _operand_of(producer)
    if producer.site.module is not module or not means_the_same(Expr(module, new), old):
        raise Declined(f"the operand of the {producer.written} is not available here", reason="not-in-scope")
    builder.replace(module, old, module.text(new))


def finish_first(builder: FixBuilder, gather: Collective, finish: Collective) -> None:
    """Move `finish` from the result of a gather to its operand."""
    module, call = finish.site.module, _call_of(finish)
    operand, gathered = _operand_of(gather), _operand_of(finish)
    options = [a for a in syntax.arguments_of(call) if gathered not in (a, getattr(a, "value", None))]
    # A local helper may close over a variable that is set after the gather.
    inner = finish.call.site
    names = ast.walk(inner.node) if inner and inner.node is not call and inner.module is module else ()
    read = (b for n in names if isinstance(n, ast.Name) for b in reaching(module, n.id, n))
    is_early = any(b.scope.parent and module.start(operand) < bound_at(b) < module.start(call) for b in read)
    moved = [call.func, *(each.value if isinstance(each, ast.keyword) else each for each in options)]
    if is_early or not all(means_the_same(Expr(module, node), operand) for node in moved):
        raise Declined(
            f"the arguments of {finish.written} are not yet defined at the gather", reason="not-in-scope"
        )
    callee = (
        builder.spell(module, operand, f"jax.lax.{finish.name}")
        if finish.spelling
        else module.text(call.func)
    )
    spans = syntax.argument_spans(module, call)
    texts = [module.code[slice(*spans[option])].decode() for option in options]
    at = call.args.index(gathered) if gathered in call.args else 0  # `tree.map` takes its function first
    before, after = "".join(f"{text}, " for text in texts[:at]), "".join(f", {text}" for text in texts[at:])
    builder.wrap(module, operand, f"{callee}({before}", f"{after})")
    remove_call(builder, finish)


def _call_of(collective: Collective) -> ast.Call:
    if not isinstance(collective.site.node, ast.Call):
        raise Declined(f"{collective.written} is not called by its name here", reason="indirect-call")
    return collective.site.node


def _operand_of(collective: Collective) -> ast.expr:
    call, operand = _call_of(collective), collective.operand
    written = [*call.args[:2], *(keyword.value for keyword in call.keywords)]
    if not isinstance(operand, Expr) or operand.node not in written:
        raise Declined(
            f"the operand of {collective.written} is not written in the call", reason="indirect-call"
        )
    return operand.node
