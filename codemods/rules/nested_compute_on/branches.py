"""The calls that Python never reaches while a region is open."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import folding
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.guards import Guards
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import FunctionNode
from jaxfix.codemods.analysis.values import Const, Expr
from jaxfix.codemods.catalogue import exists
from jaxfix.codemods.checking.context import Context

_LONGEST_BLOCK = 200
_IMPORT_ERRORS = frozenset({"ImportError", "ModuleNotFoundError"})


def release_guards(context: Context) -> Guards:
    """Nesting raises no TypeError or AttributeError, so a `try` that catches those spares nothing."""
    target = context.settings.target
    return Guards(context.analysis, target, lambda name: exists(name, target), _IMPORT_ERRORS)


def is_caught(site: Expr) -> bool:
    """Whether a `try` in its function carries on after the old form has refused to nest."""
    child: ast.AST = site.node
    for node in site.module.ancestors(site.node):
        if isinstance(node, FunctionNode):
            break
        for handler in node.handlers if isinstance(node, ast.Try) and child in node.body else ():
            if handler.type and "NotImplementedError" in map(last_word, ast.walk(handler.type)):
                return not isinstance(handler.body[-1], ast.Raise)
        child = node
    return False


def may_run(analysis: Analysis, site: Expr, owner: ast.AST) -> bool:
    """False in a branch that constants rule out, after one that they make return, or after the block."""
    module = site.module
    if analysis.is_taken(module, site.node, site.frame) is False:
        return False
    child: ast.AST = site.node
    for node in module.ancestors(site.node):
        if isinstance(node, FunctionNode):
            break
        if _is_skipped(analysis, site, node, child) or _is_consumed_later(site, node, owner):
            return False
        block = module.block_of(node) if isinstance(node, ast.stmt) else []
        for earlier in block if len(block) < _LONGEST_BLOCK else ():
            if earlier is node:
                break
            if _leaves(analysis, site, earlier):
                return False
        child = node
    return True


def _leaves(analysis: Analysis, at: Expr, statement: ast.stmt) -> bool:
    if isinstance(statement, ast.If):
        holds = folding.truth(analysis.value(at.at(statement.test)))
        taken = [] if holds is None else statement.body if holds else statement.orelse
        return bool(taken) and _leaves(analysis, at, taken[-1])
    return isinstance(statement, ast.Return | ast.Raise | ast.Continue | ast.Break)


def _is_skipped(analysis: Analysis, at: Expr, node: ast.AST, child: ast.AST) -> bool:
    match node:
        case ast.BoolOp(operator, operands) if isinstance(child, ast.expr):
            truths = (folding.truth(analysis.value(at.at(o))) for o in operands[: operands.index(child)])
            return isinstance(operator, ast.Or) in truths
        case ast.Match(subject, cases) if isinstance(child, ast.match_case):
            value = analysis.value(at.at(subject))
            *earlier, own = (_matches(case, value) for case in cases[: cases.index(child) + 1])
            return own is False or any(earlier)
    return False


def _matches(case: ast.match_case, value: object) -> bool | None:
    match case.pattern, value:
        case ast.MatchValue(ast.Constant(wanted)) | ast.MatchSingleton(wanted), Const(found):
            return None if case.guard and wanted == found else wanted == found
    return None


def _is_consumed_later(at: Expr, node: ast.AST, owner: ast.AST) -> bool:
    """A generator that a `with` block only stores or returns runs once the block is closed."""
    module = at.module
    if not isinstance(node, ast.GeneratorExp) or not isinstance(owner, ast.With):
        return False
    if at.node in ast.walk(node.generators[0].iter):
        return False
    match module.parent(node):
        case ast.Assign([ast.Name() as target]) if binding := binding_of(module, target):
            return not any(owner in module.ancestors(use) for use in uses_of(binding))
        case parent:
            return isinstance(parent, ast.Return)
