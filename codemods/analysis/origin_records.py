"""Objects whose fields are the arguments that made them: named tuples, namespaces and changed copies."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.values import Attribute, Call, Class, Expr, External, Instance, Lazy, Value

_NAMESPACES = ("types.SimpleNamespace", "argparse.Namespace")
_ENUMS = ("Enum", "IntEnum", "Flag", "IntFlag")


def field_names(analysis: Analysis, cls: Class) -> list[str]:
    bodies = (current.node.body for current in reversed(objects.lineage(analysis, cls)))
    targets = [member.target for body in bodies for member in body if isinstance(member, ast.AnnAssign)]
    return list(dict.fromkeys(map(ast.unparse, targets)))


def is_enum(analysis: Analysis, owner: Value) -> bool:
    return isinstance(owner, Class) and _inherits(analysis, owner, _ENUMS)


def is_named_tuple(analysis: Analysis, owner: Value) -> bool:
    if isinstance(owner, Instance):
        return _inherits(analysis, owner.cls, ("NamedTuple",))
    return tuple_type(owner) is not None


def tuple_type(owner: Value) -> Call | None:
    """The call of `collections.namedtuple` that made an object's class."""
    maker = owner.func if isinstance(owner, Call) else None
    return maker if isinstance(maker, Call) and maker.name == "collections.namedtuple" else None


def tuple_fields(analysis: Analysis, owner: Value) -> list[str]:
    """The names of a named tuple's members; none for anything else."""
    if isinstance(owner, Instance) and is_named_tuple(analysis, owner):
        return field_names(analysis, owner.cls)
    maker = tuple_type(owner)
    names = analysis.constant(maker.argument(1, "field_names")) if maker else None
    if isinstance(names, str):
        return names.replace(",", " ").split()
    return list(names) if isinstance(names, tuple) else []


def record_field(analysis: Analysis, owner: Call, name: str) -> Lazy | None:
    """A field of an object that has no class statement."""
    if owner.name in _NAMESPACES:
        return owner.keywords.get(name)
    maker, names = tuple_type(owner), tuple_fields(analysis, owner)
    if maker is None or name not in names:
        return None
    if (passed := owner.argument(names.index(name), name)) or owner.open:
        return passed
    match maker.keywords.get("defaults"):
        case Expr(_, ast.Tuple(defaults) | ast.List(defaults)) as place:
            default = dict(zip(names[::-1], defaults[::-1], strict=False)).get(name)
            is_plain = not any(isinstance(each, ast.Starred) for each in defaults)
            return place.at(default) if default and is_plain else None
    return None


def remade(analysis: Analysis, value: Value) -> Value:
    """What `replace` or `_replace` returns, as if its class had been called."""
    match value:
        case Call(External("dataclasses.replace"), (copied,)) if not value.open:
            original = remade(analysis, analysis.value(copied))
        case Call(Attribute(base, "_replace" | "replace"), ()) if not value.open:
            original = remade(analysis, base)
        case _:
            return value
    if isinstance(original, Instance) and not objects.class_bindings(analysis, original.cls, "__init__"):
        made, names = original.call, field_names(analysis, original.cls)
    elif isinstance(original, Call) and tuple_type(original):
        made, names = original, tuple_fields(analysis, original)
    else:
        return value
    if made is None or made.open:
        return value
    fields = {**dict(zip(names, made.args, strict=False)), **made.keywords, **value.keywords}
    call = Call(made.func, (), fields, made.site)
    return Instance(original.cls, call) if isinstance(original, Instance) else call


def _inherits(analysis: Analysis, cls: Class, words: tuple[str, ...]) -> bool:
    return any(
        last_word(base) in words for each in objects.lineage(analysis, cls) for base in each.node.bases
    )
