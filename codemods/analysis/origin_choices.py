"""A value that is one of several: a row of a table, an arm of a condition, or the least of some sizes."""

from __future__ import annotations

import ast
import re

from jaxfix.codemods.analysis.lexical import has_match
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.origins import Origins
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.routes import Read, Source, assigned, through
from jaxfix.codemods.analysis.values import Attribute, Call, Expr, External, Function, ProjectModule

Trail = list[Source]

_OPTION_MAKERS = ("add_argument", "DEFINE_integer", "DEFINE_string")


def trails(origins: Origins, source: Source) -> list[Trail]:
    """The trail to each expression that may give a value. One that the source does not show is left out."""
    known: dict[Source, list[Trail]] = origins.analysis.memo("trails")
    if source not in known:
        found = known[source] = []
        pending, seen = [origins.trail(source)], set[object]()
        for trail in pending:
            options = _options(origins, trail[-1])
            found += [] if options else [trail]
            fresh = {(each.expr, each.path): each for each in options if (each.expr, each.path) not in seen}
            seen.update(fresh)
            if origins.analysis.fuel.spend(source.module, source.node, len(fresh) // 8):
                pending += [trail + origins.trail(each) for each in fresh.values()]
    return known[source]


def trail_to(origins: Origins, source: Source, end: ast.AST | None) -> Trail:
    """The one that ends at an expression, or else the part that they all share."""
    found = trails(origins, source) if end else ()
    reaching = (trail for trail in found if trail[-1].node is end and not trail[-1].path)
    return list(next(reaching, origins.trail(source)))


def _options(origins: Origins, origin: Source) -> list[Source]:
    found = _alternatives(origins, origin._replace(path=()))
    return [each._replace(path=each.path + origin.path) for each in found]


def _alternatives(origins: Origins, origin: Source) -> list[Source]:
    analysis = origins.analysis
    match origin.node:
        case ast.Name():
            return _bound(origins, origin)
        case ast.Attribute(base) if isinstance(analysis.value(origin.expr.at(base)), ProjectModule):
            return _bound(origins, origin)
        case ast.Attribute(base, name) if defaults := _option(origins, origin.at(base), name):
            return [Source(each, (*origin.route, Read(origin.expr, None))) for each in defaults]
        case ast.Attribute(base, "value") if (flag := origins.origin(origin.at(base))) and _is_a_flag(flag):
            return list(filter(None, [flag.beside(analysis.call(flag.expr).argument(1, "default"))]))
        case ast.IfExp(_, body, orelse):
            return [origin.at(body), origin.at(orelse)]
        case ast.BoolOp(ast.Or(), operands):
            return list(map(origin.at, operands))
        case ast.Subscript(table, key) if not isinstance(key, ast.Slice):
            return _rows(origins, origin.at(table), origin.at(key))
        case ast.Call(ast.Attribute(table, "get" | "pop"), [key, *default]):
            return _rows(origins, origin.at(table), origin.at(key)) + list(map(origin.at, default))
        case ast.Attribute(base, name):
            ends = [trail[-1] for trail in trails(origins, origin.at(base))]
            owners = [analysis.value(end.expr) for end in ends if not end.path]
            is_forked = len(ends) > 1 or [end.expr for end in ends] != [origins.origin(origin.at(base)).expr]
            return list(filter(None, (origins.attribute(origin, o, name) for o in owners if is_forked)))
        case ast.Call(func):
            call = analysis.call(origin.expr)
            given = list(filter(None, map(origin.beside, call.args)))
            if call.name in ("builtins.min", "builtins.max") and len(given) > 1:
                return given
            if call.name in ("builtins.getattr", "os.getenv"):
                return given[1 + (call.name != "os.getenv") :]
            if isinstance(function := origins.uncached(call.func), Function):
                return origins.results(function, call, origins.callee_route(origin.at(func)))
    return []


def _is_a_flag(origin: Source) -> bool:
    return isinstance(origin.node, ast.Call) and last_word(origin.node.func) == "DEFINE_integer"


def _option(origins: Origins, holder: Source, name: str) -> list[Expr]:
    match origins.analysis.value(holder.expr):
        case Call(Attribute(_, "parse_args"), site=Expr(module)):
            return [each for each in option_defaults(origins.analysis.project, name) if each.module is module]
        case External("absl.flags.FLAGS"):
            return option_defaults(origins.analysis.project, name)
    return []


def option_defaults(project: Project, name: str) -> list[Expr]:
    """Those of the `argparse` options and `absl` flags that set an attribute of this name."""
    spelling = r"""["'](?:--)?{}["']""".format(name.replace("_", "[-_]"))
    paths = project.files_where(has_match, spelling, among=_OPTION_MAKERS)
    found = []
    for module in filter(None, map(project.module, paths)):
        for call in (module.parent(node) for word in _OPTION_MAKERS for node in module.occurrences(word)):
            if isinstance(call, ast.Call) and any(re.match(spelling, module.text(n)) for n in call.args):
                given = [each.value for each in call.keywords if each.arg == "default"] or call.args[1:2]
                found += [Expr(module, node) for node in given]
    return found


def _bound(origins: Origins, use: Source) -> list[Source]:
    """A size that is stepped, as by a search, has no first value worth judging. One that is halved has."""
    bindings, found = origins.bindings(use.expr), []
    for binding in bindings:
        own = [
            each for each in ast.walk(binding.value or ast.Pass()) if getattr(each, "id", "") == binding.name
        ]
        if isinstance(getattr(binding.statement, "op", None), ast.FloorDiv | ast.RShift):
            continue
        if binding.kind == "augment" or (own and binding.module.enclosing(binding.node, ast.While, ast.For)):
            return []
        if binding.kind == "loop" and binding.value:
            members = origins.items(through(use, binding, binding.value)) or []
            found += [each._replace(path=each.path + binding.path) for each in members]
        elif (settings := origins.settings(use, binding)) or len(bindings) > 1:
            found += filter(None, [assigned(use, binding) or origins.passed(use, binding), *settings])
    return found


def _rows(origins: Origins, table: Source, key: Source) -> list[Source]:
    found: list[Source] = []
    is_known = origins.analysis.constant(key.expr) is not None
    for *_, end in trails(origins, table):
        if is_known:
            entry = origins.entry(end, key.expr) if end.expr != origins.origin(table).expr else None
            found += filter(None, [entry])
        elif isinstance(end.node, ast.Dict) and not end.path:
            found += [end.at(value) for own, value in zip(end.node.keys, end.node.values, strict=True) if own]
        elif (call := origins.call(end)) and call.name == "builtins.dict":
            found += filter(None, map(end.beside, call.keywords.values()))
        else:
            found += origins.items(end) or ()
    return found
