"""Calls that pass an argument under a name, or in a place, that the target rejects."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.onward import assigned_uses
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.checking.targets import target_for
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs.arguments import Stage, forwarded_keywords, stages
from jaxfix.codemods.upgrades.names import filters, tables
from jaxfix.codemods.upgrades.names.filters import Losses
from jaxfix.codemods.upgrades.names.rebinding import Rebinding
from jaxfix.codemods.upgrades.names.rejection import rule_for
from jaxfix.codemods.upgrades.names.sites import is_expected_to_raise
from jaxfix.codemods.upgrades.recipes import loading
from jaxfix.codemods.upgrades.recipes.check import answered
from jaxfix.codemods.upgrades.recipes.choosing import first_choice


def findings(context: Context, module: Module) -> Iterator[Finding]:
    analysis, settings = context.analysis, context.settings
    suspects = filters.suspect_functions(skim_of(context.project, module.path), settings)
    for use in uses_of_names(analysis, module, suspects):
        name = analysis.name(use)
        lost, rule = filters.losses(name, settings), rule_for(name, "changed-parameter")
        for index, stage in enumerate(stages(analysis, use)):
            if stage.module is not module or is_expected_to_raise(module, stage.call, "TypeError"):
                continue
            if lost and not context.is_guarded(module, stage.call, name):
                found = [*_written(context, name, stage, lost, None if index else use)]
                found += () if index else _spread(context, module, name, stage, lost)
                yield from (finding._replace(rule=rule) for finding in found)


def _written(context: Context, name: str, stage: Stage, lost: Losses, use: Expr | None) -> Iterator[Finding]:
    """`use` is the function's name, unless this call is of a `partial` that was made earlier."""
    target, module = target_for(name, context.settings), stage.module
    keywords = [
        k for k in stage.call.keywords if k.arg in lost.keywords and not _is_unset(name, k, target.release)
    ]
    plain = [argument for argument in stage.positional if not isinstance(argument, ast.Starred)]
    extra = plain[lost.most_positional :] if lost.most_positional is not None and use else []
    if not (keywords or extra):
        return
    faults = [f"more than {lost.most_positional} by position"] * bool(extra)
    faults += [_keyword_fault(name, keyword.arg or "", target.release) for keyword in keywords]
    now = signatures.signature(name, target.release)
    still_binds = not extra or bool(now and len(plain) <= len(now.positional) and not now.refused)
    warns = still_binds and all("(deprecated" in fault for fault in faults[bool(extra) :])
    opening = (
        f"{target.title} {'warns of' if warns else 'rejects'} these arguments of {name}: {'; '.join(faults)}."
    )
    found = context.finding(module, (extra or keywords)[0], opening, severity="warning" if warns else "error")
    recipes = loading.by_name(target.library, "parameters").get(name, ())
    choice = first_choice(context, recipes, use) if use else None
    given = (
        (node for variable, _ in choice.recipe.when for node in choice.match.given.get(variable, ()))
        if choice
        else ()
    )
    if choice and not {*keywords, *extra}.isdisjoint(given):
        yield answered(context, found, choice)
        return
    rebinding = Rebinding(context, name, stage, lost, knows_places=use is not None)
    try:
        fix = rebinding.fix(keywords, has_extra=bool(extra))
    except Declined as why:
        yield found._replace(message=f"{opening} No fix: {why}.", reason=why.reason)
    else:
        reason = next((risk.reason for risk in rebinding.risks), "")
        yield found._replace(message=f"{opening} {rebinding.summary()}", fix=fix, reason=reason)


def _is_unset(name: str, keyword: ast.keyword, target: Version) -> bool:
    """A parameter that is still listed does not mind None, unless None is a value that it passes on."""
    now = signatures.signature(name, target)
    is_none = isinstance(keyword.value, ast.Constant) and keyword.value.value is None
    is_renamed = bool(tables.keywords(name).get(keyword.arg or "", tables.Keyword()).to)
    return is_none and not is_renamed and now is not None and keyword.arg in now.keywords


def _keyword_fault(name: str, keyword: str, target: Version) -> str:
    """Since when the keyword has been as the target has it."""
    history = [(since, found) for since, found in signatures.history(name) if found]
    statuses = [(since, _status(found, keyword)) for since, found in history if since <= target]
    status = statuses[-1][1]
    earlier = [index for index, (_, other) in enumerate(statuses) if other != status]
    if earlier:
        return f"{keyword}= ({status} since {format_version(statuses[earlier[-1] + 1][0])})"
    added = next((since for since, found in history if since > target and keyword in found.keywords), None)
    return f"{keyword}= (added in {format_version(added)})" if added else f"{keyword}= ({status})"


def _status(signature: signatures.Signature, keyword: str) -> str:
    if keyword in signature.deprecated:
        return "deprecated"
    if keyword in signature.keywords - signature.refused:
        return "accepted"
    return "positional-only" if keyword in signature.names - signature.keywords else "gone"


def _spread(context: Context, module: Module, name: str, site: Stage, lost: Losses) -> Iterator[Finding]:
    """Keywords that come out of a mapping which the source shows."""
    if all(keyword.arg for keyword in site.call.keywords):
        return
    target, written = target_for(name, context.settings), {keyword.arg for keyword in site.call.keywords}
    analysis = context.analysis
    spreads = [Expr(module, keyword.value) for keyword in site.call.keywords if not keyword.arg]
    values = list(analysis.call(Expr(module, site.call)).keywords.items())
    forwarded = [found for spread in spreads for found in forwarded_keywords(analysis, spread) or ()]
    values += [(keyword.arg or "", Expr(home, keyword.value)) for home, keyword in forwarded]
    for keyword, value in values:
        if keyword in lost.keywords - written and isinstance(value, Expr) and value.module is module:
            fault = _keyword_fault(name, keyword, target.release)
            message = f"{target.title} rejects or warns of this argument of {name}: {fault}."
            is_sole = (module, module.parent(value.node)) in forwarded or _has_one_reader(
                context, value, name, site
            )
            finding = _mapping_key(context, value, name, keyword, site, is_sole)
            yield finding._replace(message=message + _key_advice(name, keyword))


def _has_one_reader(context: Context, value: Expr, name: str, site: Stage) -> bool:
    """Whether the mapping that holds a value is only ever spread into this function."""
    analysis, table = context.analysis, value.module.enclosing(value.node, ast.Dict, ast.Call)
    if site.call in value.module.ancestors(value.node):
        return True
    users = assigned_uses(analysis, value.at(table)) if table else None
    for user in users or ():
        keyword, call = user.module.parent(user.node), user.module.enclosing(user.node, ast.Call)
        if getattr(keyword, "arg", "") is not None or not call or analysis.name(user.at(call.func)) != name:
            return False
    return bool(users)


def _key_advice(name: str, keyword: str) -> str:
    row = tables.keywords(name).get(keyword, tables.Keyword())
    return (
        f" It comes from a mapping, whose key must be {row.to} for this call."
        if row.to
        else f" {row.advice}".rstrip()
    )


def _mapping_key(
    context: Context, value: Expr, name: str, keyword: str, site: Stage, is_sole: bool
) -> Finding:
    module, parent = value.module, value.module.parent(value.node)
    new = tables.keywords(name).get(keyword, tables.Keyword()).to
    releases = target_for(name, context.settings)[1:3]
    is_taken = all(
        (found := signatures.signature(name, release)) and new in found.keywords for release in releases
    )
    builder, fix = context.builder(), None
    key = parent.keys[parent.values.index(value.node)] if isinstance(parent, ast.Dict) else None
    if is_taken and (isinstance(parent, ast.keyword) or isinstance(key, ast.Constant)):
        if isinstance(parent, ast.keyword):
            builder.rename_keyword(module, parent, new)
        elif key:
            builder.replace(module, key, module.text(key).replace(keyword, new))
        fix = builder.build("safe" if is_sole else "unsafe")
    reason = "" if fix and is_sole else "mapping-shared" if fix else "spread-arguments"
    return context.finding(
        module, value.node, "", fix, related=[(module, site.call, "passed here")], reason=reason
    )
