"""Objects whose fields are the arguments that made them: named tuples, namespaces and changed copies."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis import objects
from jaxfix.codemods.analysis.evaluator import Evaluator
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.values import Attribute, Call, Class, Expr, External, Instance, Lazy, Value

_NAMESPACES = ("types.SimpleNamespace", "argparse.Namespace")
_ENUMS = ("Enum", "IntEnum", "Flag", "IntFlag")


def field_names(evaluator: Evaluator, cls: Class) -> list[str]:
    bodies = (current.node.body for current in reversed(objects.lineage(evaluator, cls)))
    targets = [member.target for body in bodies for member in body if isinstance(member, ast.AnnAssign)]
    return list(dict.fromkeys(map(ast.unparse, targets)))


def is_enum(evaluator: Evaluator, owner: Value) -> bool:
    return isinstance(owner, Class) and _inherits(evaluator, owner, _ENUMS)


def is_named_tuple(evaluator: Evaluator, owner: Value) -> bool:
    if isinstance(owner, Instance):
        return _inherits(evaluator, owner.cls, ("NamedTuple",))
    return tuple_type(owner) is not None


def tuple_type(owner: Value) -> Call | None:
    """The call of `collections.namedtuple` that made an object's class."""
    maker = owner.func if isinstance(owner, Call) else None
    return maker if isinstance(maker, Call) and maker.name == "collections.namedtuple" else None


def tuple_fields(evaluator: Evaluator, owner: Value) -> list[str]:
    """The names of a named tuple's members; none for anything else."""
    if isinstance(owner, Instance) and is_named_tuple(evaluator, owner):
        return field_names(evaluator, owner.cls)
    maker = tuple_type(owner)
    names = evaluator.constant(maker.argument(1, "field_names")) if maker else None
    if isinstance(names, str):
        return names.replace(",", " ").split()
    return list(names) if isinstance(names, tuple) else []


def record_field(evaluator: Evaluator, owner: Call, name: str) -> Lazy | None:
    """A field of an object that has no class statement."""
    if owner.name in _NAMESPACES:
        return owner.keywords.get(name)
    maker, names = tuple_type(owner), tuple_fields(evaluator, owner)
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


def remade(evaluator: Evaluator, value: Value) -> Value:
    """What `replace` or `_replace` returns, as if its class had been called."""
    match value:
        case Call(External("dataclasses.replace"), (copied,)) if not value.open:
            original = remade(evaluator, evaluator.value(copied))
        case Call(Attribute(base, "_replace" | "replace"), ()) if not value.open:
            original = remade(evaluator, base)
        case _:
            return value
    if isinstance(original, Instance) and not objects.class_bindings(evaluator, original.cls, "__init__"):
        made, names = original.call, field_names(evaluator, original.cls)
    elif isinstance(original, Call) and tuple_type(original):
        made, names = original, tuple_fields(evaluator, original)
    else:
        return value
    if made is None or made.open:
        return value
    fields = {**dict(zip(names, made.args, strict=False)), **made.keywords, **value.keywords}
    call = Call(made.func, (), fields, made.site)
    return Instance(original.cls, call) if isinstance(original, Instance) else call


def _inherits(evaluator: Evaluator, cls: Class, words: tuple[str, ...]) -> bool:
    return any(
        last_word(base) in words for each in objects.lineage(evaluator, cls) for base in each.node.bases
    )
