"""changed-parameter: calls that pass an argument under a name, or in a place, that the target rejects."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.catalogue import parameters as signatures
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.upgrades.constructs.arguments import assigned_uses, forwarded_keywords, stages
from jaxfix.codemods.upgrades.names import filters, tables
from jaxfix.codemods.upgrades.names.arguments import Site, call_of
from jaxfix.codemods.upgrades.names.filters import Losses
from jaxfix.codemods.upgrades.names.rebinding import Rebinding


def check(context: Context, module: Module) -> Iterator[Finding]:
    target, analysis = context.settings.target, context.analysis
    suspects = filters.suspect_functions(skim_of(context.project, module.path), target)
    for use in uses_of_names(analysis, module, suspects):
        name, site = analysis.name(use), call_of(analysis, use)
        lost = filters.losses(name, target)
        if site and lost and not context.is_guarded(module, site.call):
            yield from _written(context, module, name, site, lost)
            yield from _spread(context, module, name, site, lost)
            for later in list(stages(analysis, use))[1:]:
                if later.module is module:
                    site = Site(later.call, is_partial=later.positional is not later.call.args)
                    yield from _written(context, module, name, site, lost, after_partial=True)


def _written(
    context: Context, module: Module, name: str, site: Site, lost: Losses, *, after_partial: bool = False
) -> Iterator[Finding]:
    target = context.settings.target
    keywords = [k for k in site.call.keywords if k.arg in lost.keywords and not _is_unset(name, k, target)]
    plain = [argument for argument in site.positional if not isinstance(argument, ast.Starred)]
    extra = plain[lost.most_positional :] if lost.most_positional is not None and not after_partial else []
    if not (keywords or extra):
        return
    faults = [_keyword_fault(name, keyword.arg or "", target) for keyword in keywords]
    if extra:
        faults.insert(0, f"more than {lost.most_positional} by position")
    message = (
        f"JAX {format_version(target)} rejects or warns of these arguments of {name}: {'; '.join(faults)}."
    )
    rebinding = Rebinding(context, module, name, site, lost, knows_places=not after_partial)
    try:
        fix = rebinding.fix(keywords, has_extra=bool(extra))
    except Declined as reason:
        yield context.finding(module, (extra or keywords)[0], f"{message} No fix: {reason}.")
    else:
        yield context.finding(module, (extra or keywords)[0], f"{message} {rebinding.summary()}", fix)


def _is_unset(name: str, keyword: ast.keyword, target: Version) -> bool:
    """A parameter that is still listed does not mind None, unless None is a value that it passes on."""
    now = signatures.signature(name, target)
    is_none = isinstance(keyword.value, ast.Constant) and keyword.value.value is None
    is_renamed = bool(tables.keywords().get(name, {}).get(keyword.arg or "", tables.Keyword()).to)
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


def _spread(context: Context, module: Module, name: str, site: Site, lost: Losses) -> Iterator[Finding]:
    """Keywords that come out of a mapping which the source shows."""
    if all(keyword.arg for keyword in site.call.keywords):
        return
    target, written = context.settings.target, {keyword.arg for keyword in site.call.keywords}
    analysis = context.analysis
    spreads = [Expr(module, keyword.value) for keyword in site.call.keywords if not keyword.arg]
    values = list(analysis.call(Expr(module, site.call)).keywords.items())
    forwarded = [found for spread in spreads for found in forwarded_keywords(analysis, spread) or ()]
    values += [(keyword.arg or "", Expr(home, keyword.value)) for home, keyword in forwarded]
    for keyword, value in values:
        if keyword in lost.keywords - written and isinstance(value, Expr) and value.module is module:
            fault = _keyword_fault(name, keyword, target)
            message = f"JAX {format_version(target)} rejects or warns of this argument of {name}: {fault}."
            is_sole = (module, module.parent(value.node)) in forwarded or _has_one_reader(
                context, value, name, site
            )
            finding = _mapping_key(context, value, name, keyword, site, is_sole)
            yield finding._replace(message=message + _key_advice(name, keyword))


def _has_one_reader(context: Context, value: Expr, name: str, site: Site) -> bool:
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
    row = tables.keywords().get(name, {}).get(keyword, tables.Keyword())
    return (
        f" It comes from a mapping, whose key must be {row.to} for this call."
        if row.to
        else f" {row.advice}".rstrip()
    )


def _mapping_key(
    context: Context, value: Expr, name: str, keyword: str, site: Site, is_sole: bool
) -> Finding:
    module, parent = value.module, value.module.parent(value.node)
    new = tables.keywords().get(name, {}).get(keyword, tables.Keyword()).to
    releases = (context.settings.minimum, context.settings.target)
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
    return context.finding(module, value.node, "", fix, related=[(module, site.call, "passed here")])
