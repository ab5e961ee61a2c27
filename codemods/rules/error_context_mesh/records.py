"""The objects and tables in which projects keep their meshes and settings."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.folding import joined
from jaxfix.codemods.analysis.objects import lineage
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Entries,
    Expr,
    External,
    Function,
    Instance,
    Items,
    Lazy,
    Operation,
    Partial,
    Unknown,
    Value,
)

_FIELDS = ("dataclasses.field", "flax.struct.field", "attrs.field", "attr.ib", "pydantic.Field")
_NAMESPACES = ("Namespace", "SimpleNamespace", "ConfigDict", "FrozenConfigDict", "EasyDict")
_REPLACERS = ("dataclasses.replace", "copy.replace", "attrs.evolve", "attr.evolve")


class Member(Const):
    """A member of an enum. It is equal to its value, and knows its class."""

    def __init__(self, value: object, cls: Class, name: str) -> None:
        self.value, self.cls, self.name = value, cls, name


def is_enum(analysis: Analysis, cls: Class) -> bool:
    return any(analysis.name(Expr(cls.module, base)).startswith("enum.") for base in cls.node.bases)


def as_member(analysis: Analysis, cls: Class, name: str, value: Value) -> Value:
    if isinstance(value, Call) and value.name == "enum.auto":
        return Member(name.lower(), cls, name)
    return Member(value.value, cls, name) if isinstance(value, Const) and is_enum(analysis, cls) else value


def attribute_of_member(analysis: Analysis, member: Member, name: str) -> Value:
    match Const(member.name) if name == "name" else analysis.attribute(member.cls, name):
        case Function() as method:
            return Partial(Call(method, (member,)))
        case Call(External("builtins.property"), (getter,)):
            return analysis.result(Call(analysis.value(getter), (member,)))
        case Const() as constant:
            return constant
    return Attribute(member, name)


def looked_up(analysis: Analysis, value: Value) -> Value | None:
    """The result of a call or an operation that only reads or rearranges a record."""
    match value:
        case Call(External(name)) if name in _FIELDS:
            factory = analysis.value(value.argument(None, "default_factory", "factory") or Unknown())
            if isinstance(factory, Function | Class | Partial):  # not `list`, which is filled later
                return analysis.result(Call(factory))
            return analysis.value(value.keywords["default"]) if "default" in value.keywords else None
        case Call(External("builtins.getattr"), (owner, key)) if isinstance(
            word := analysis.constant(key), str
        ):
            return analysis.attribute(analysis.value(owner), word)
        case Call(Attribute(Entries(_, False) as table, "get"), (key, *default)):
            if isinstance(found := analysis.value(key), Const):
                return analysis.value(table.entries.get(found.value, default[0] if default else Const(None)))
        case Call(Attribute(Const(str(text)), "split"), arguments, ()) if len(arguments) < 2:
            separators = [analysis.constant(argument) for argument in arguments]
            if all(separator and isinstance(separator, str) for separator in separators):
                return Items(map(Const, text.split(*separators)), "list")
        case Call(External(name), (original,)) if name in _REPLACERS:
            return _changed(analysis, analysis.value(original), value)
        case Call(Attribute(original, "replace" | "_replace"), ()):
            return _changed(analysis, original, value)
        case Call(Attribute(Const(str(text)), "format"), arguments, ()):
            return _filled_in(analysis, text.split("{}"), arguments)
        case Operation(ast.Mod, (Const(str(text)), given)):
            return _filled_in(
                analysis, re.split("%[sd]", text), given.items if isinstance(given, Items) else [given]
            )
        case Operation(ast.BitOr, (Entries(_, False) as one, Entries(_, False) as other)):
            return Entries({**one.entries, **other.entries})
    return None


def _filled_in(analysis: Analysis, pieces: list[str], arguments: Sequence[Lazy]) -> Value | None:
    if len(pieces) != len(arguments) + 1:
        return None
    fillings = [*map(analysis.constant, arguments), ""]
    return joined([part for pair in zip(pieces, fillings, strict=True) for part in pair])


def _changed(analysis: Analysis, original: Value, change: Call) -> Value | None:
    if not isinstance(original, Instance) or change.open:
        return None
    names = (name for cls in lineage(analysis, original.cls) for name in _annotated(cls))
    fields: dict[str, Lazy] = {name: analysis.attribute(original, name) for name in names}
    return Instance(original.cls, Call(original.cls, (), {**fields, **change.keywords}, change.site))


def _annotated(cls: Class) -> tuple[str, ...]:
    return tuple(cls.module.text(each.target) for each in cls.node.body if isinstance(each, ast.AnnAssign))


def merged_table(analysis: Analysis, expr: Expr, node: ast.Dict) -> Entries | None:
    """`{**defaults, "axes": axes}`, if all its keys are known."""
    entries: dict[object, Lazy] = {}
    for key, item in zip(node.keys, node.values, strict=True):
        match analysis.value(expr.at(key or item)):
            case Const(name) if key:
                entries[name] = expr.at(item)
            case Entries(pairs, False) if not key:
                entries.update(pairs)
            case _:
                return None
    return Entries(entries)


def field_of(analysis: Analysis, record: Value, name: str) -> Value | None:
    """An attribute of a namespace or a `namedtuple`."""
    if not isinstance(record, Call) or record.open:
        return None
    given: Lazy | None = record.keywords.get(name)
    match record:
        case Call(External(maker), arguments) if maker.rpartition(".")[2] in _NAMESPACES:
            table = analysis.value(arguments[0]) if arguments else None
            given = given or (
                table.entries.get(name) if isinstance(table, Entries) and not table.open else None
            )
        case _:
            names = _tuple_fields(analysis, record)
            given = record.argument(names.index(name), name) if name in names else None
    return analysis.value(given) if given else None


def as_tuple(analysis: Analysis, value: Value) -> Value:
    """A named tuple as a plain one. Anything else is returned as it is."""
    names = _tuple_fields(analysis, value)
    return Items(analysis.attribute(value, name) for name in names) if names else value


def _tuple_fields(analysis: Analysis, value: Value) -> tuple[str, ...]:
    match value:
        case Call(Call(External("collections.namedtuple"), (_, given))):
            names = analysis.constant(given, ())
            return tuple(
                names.replace(",", " ").split()
                if isinstance(names, str)
                else names
                if isinstance(names, tuple)
                else ()
            )
        case Instance(Class(module, node) as cls) if any(
            analysis.name(Expr(module, base)) == "typing.NamedTuple" for base in node.bases
        ):
            return _annotated(cls)
    return ()


def set_from_outside(analysis: Analysis, owner: Value, name: str) -> Iterator[Value]:
    """What the module that makes an object or a class assigns to its attribute, other than through `self`."""
    made = owner.call if isinstance(owner, Instance) else owner
    site = made.site if isinstance(made, Call) else None
    module = site.module if site else owner.module if isinstance(owner, Class) else None
    for node in module.occurrences(name) if module else ():
        match module and module.parent(node):
            case ast.Assign([ast.Attribute(base) as target], given) if module and target is node:
                at = Expr(module, base, site and site.frame)
                if at.text != "self" and analysis.value(at) == owner:
                    yield analysis.value(at.at(given))
