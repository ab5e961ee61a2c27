"""The arguments of a call as they are written, also through `functools.partial`."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jaxfix.codemods.analysis.arguments import bind_written
from jaxfix.codemods.analysis.core import PARTIALS, Analysis
from jaxfix.codemods.analysis.module import Module, root_of
from jaxfix.codemods.analysis.onward import onward_uses
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Entries, Expr, Lazy, Unknown
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.sources.masking import tokens


class Stage(NamedTuple):
    """One call that gives a function some of its arguments."""

    module: Module
    call: ast.Call
    positional: list[ast.expr]
    offset: int  # how many positional arguments earlier stages gave

    def keyword(self, name: str) -> ast.keyword | None:
        return keyword_of(self.call, name)

    def argument(self, position: int, *names: str) -> Expr | None:
        """What this call gives for a parameter."""
        given = self.positional[position - self.offset :][:1] if position >= self.offset else []
        given += [keyword.value for keyword in self.call.keywords if keyword.arg in names]
        return Expr(self.module, given[0]) if given else None

    def by_parameter(self, parameters: Sequence[str]) -> dict[ast.expr, str]:
        """The parameter that each positional argument fills."""
        names = parameters[self.offset :]
        if len(self.positional) > len(names) or any(
            isinstance(each, ast.Starred) for each in self.positional
        ):
            why = "it is not clear which parameters its positional arguments fill"
            raise Declined(why, "arguments-out-of-sight")
        return dict(zip(self.positional, names, strict=False))


def keyword_of(call: ast.Call, name: str) -> ast.keyword | None:
    return next((keyword for keyword in call.keywords if keyword.arg == name), None)


def call_of(use: Expr) -> ast.Call | None:
    parent = use.module.parent(use.node)
    return parent if isinstance(parent, ast.Call) and parent.func is use.node else None


def direct_call(use: Expr) -> ast.Call:
    if call := call_of(use):
        return call
    raise Declined("it is passed on, not called, so its arguments are out of sight", "arguments-out-of-sight")


def stages(analysis: Analysis, use: Expr) -> Iterator[Stage]:
    """The call of a function; or its `partial`, and the calls of that."""
    return (step for step in _steps(analysis, use) if step)


def is_followed_to_the_end(analysis: Analysis, use: Expr) -> bool:
    """Whether `stages` shows every argument that the function will be given."""
    return None not in _steps(analysis, use)


def _steps(analysis: Analysis, use: Expr) -> Iterator[Stage | None]:
    """None where the trail is lost."""
    pending = [(use, 0)]
    for current, offset in pending:
        parent, later = current.module.parent(current.node), list[Expr]()
        if isinstance(parent, ast.Call) and parent.func is current.node:
            yield Stage(current.module, parent, parent.args, offset)
        elif (
            isinstance(parent, ast.Call)
            and parent.args[:1] == [current.node]
            and analysis.name(current.at(parent.func)) in PARTIALS
        ):
            yield Stage(current.module, parent, parent.args[1:], offset)
            later, offset = [current.at(parent)], offset + len(parent.args) - 1
        elif current is not use and (users := onward_uses(analysis, current)) is not None:
            later = users
        elif current.node not in getattr(parent, "decorator_list", ()):
            yield None
        seen = {expr for expr, _ in pending}
        pending += [(expr, offset) for expr in later if expr not in seen]


def forwarded_keywords(analysis: Analysis, spread: Expr) -> list[tuple[Module, ast.keyword]] | None:
    """What the callers put in a function's `**kwargs`, if it only passes them on and all are in sight."""
    match analysis.value(spread):
        case Unknown(parameter=Binding(statement=ast.FunctionDef() as function) as parameter):
            if parameter.node is not function.args.kwarg or uses_of(parameter) != [spread.node]:
                return None
        case _:
            return None
    calls = callers(analysis, spread.module, function)
    tables = [call.frame.arguments.get(parameter.name) for call in calls.invocations]
    values = [value for table in tables if isinstance(table, Entries) for value in table.entries.values()]
    places = [(value.module, value.module.parent(value.node)) for value in values if isinstance(value, Expr)]
    keywords = [(module, node) for module, node in dict.fromkeys(places) if isinstance(node, ast.keyword)]
    is_closed = all(isinstance(table, Entries) and not table.open for table in tables)
    is_written = len(places) == len(values) and len(keywords) == len(set(places))
    return keywords if tables and is_closed and is_written and not calls.escapes else None


def written(call: ast.Call, signature: str) -> dict[str, ast.expr]:
    """A call's arguments by parameter, all of which must be in sight."""
    bound = bind_written(call, signature)
    if bound.is_open:
        raise Declined("its arguments are spread with * or **", "arguments-out-of-sight")
    if not bound.fits:
        raise Declined("its arguments do not fit the old signature", "arguments-do-not-fit")
    return bound.arguments


def name_positionals(builder: FixBuilder, stage: Stage, parameters: Sequence[str]) -> None:
    """Pass everything after the function, which is the first parameter, by keyword."""
    for argument, name in stage.by_parameter(parameters).items():
        if name != parameters[0]:
            builder.name_argument(stage.module, stage.call, argument, name)


def key_of(entry: Lazy) -> tuple[Module, ast.keyword | ast.expr] | None:
    """Where the key of a dict's entry is written, in `{...}` or in `dict(...)`."""
    if isinstance(entry, Expr):
        match entry.module.parent(entry.node):
            case ast.keyword() as keyword:
                return entry.module, keyword
            case ast.Dict(keys, values) if key := keys[values.index(entry.node)]:
                return entry.module, key
    return None


def rename_key(builder: FixBuilder, module: Module, key: ast.keyword | ast.expr, name: str) -> None:
    if isinstance(key, ast.keyword):
        builder.rename_keyword(module, key, name)
    else:
        builder.replace(module, key, builder.string(module, key, name))


def unname_function(builder: FixBuilder, stage: Stage, name: str) -> list[ast.keyword]:
    """Pass `name=function` first and by position. Gives the keyword if the caller must still remove it."""
    keyword = stage.keyword(name)
    if keyword is None:
        return []
    if keyword is stage.call.keywords[0]:
        builder.unname_argument(stage.module, keyword)
        return []
    start = stage.module.start(stage.call.keywords[0])
    separator = syntax.separator_before(stage.module, start)
    builder.insert(stage.module, start, f"{stage.module.text(keyword.value)},{separator}")
    return [keyword]


def is_none(node: ast.expr | None) -> bool:
    return node is None or (isinstance(node, ast.Constant) and node.value is None)


def is_plain_reference(node: ast.expr) -> bool:
    """Whether it can be written twice, or evaluated later, at no cost."""
    return isinstance(root_of(node), ast.Name)


def standalone_text(module: Module, node: ast.expr) -> str:
    """An argument's text, in brackets if it needs those outside its call."""
    text = module.text(node)
    is_broken = any(token.kind == "newline" for token in tokens(text.encode()))
    return f"({text})" if is_broken or isinstance(node, ast.NamedExpr | ast.Yield) else text
