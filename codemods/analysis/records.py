"""Objects whose fields are the arguments that made them: dataclasses, named tuples, namespaces and enums."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import classes
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.scopes import scope_for
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Entries,
    External,
    Instance,
    Items,
    Lazy,
    Member,
    Value,
    one_of,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

_FIELDS = ("field", "Field", "ib", "static_field")  # of dataclasses, attrs, pydantic, flax and equinox
_NAMESPACES = ("Namespace", "SimpleNamespace", "ConfigDict", "FrozenConfigDict", "EasyDict", "create")
_REPLACERS = ("dataclasses.replace", "copy.replace", "attrs.evolve", "attr.evolve")
_COPIERS = ("copy.copy", "copy.deepcopy")


def takes_fields(analysis: Analysis, cls: Class) -> bool:
    """Dataclasses, named tuples and Flax modules: annotated attributes are the constructor's parameters."""
    is_generated = any(each.node.decorator_list or each.node.bases for each in classes.lineage(analysis, cls))
    return is_generated and not classes.class_bindings(analysis, cls, "__init__")


def field_names(analysis: Analysis, cls: Class) -> list[str]:
    """In the order of the constructor's parameters."""
    bodies = (each.node.body for each in reversed(classes.lineage(analysis, cls)))
    fields = (member for body in bodies for member in body if isinstance(member, ast.AnnAssign))
    own = (f for f in fields if last_word(getattr(f.annotation, "value", f.annotation)) != "ClassVar")
    return list(dict.fromkeys(last_word(field.target) for field in own))


def given_field(analysis: Analysis, owner: Instance, name: str) -> Lazy | None:
    names = field_names(analysis, owner.cls)
    return owner.call.argument(names.index(name), name) if owner.call and name in names else None


def default_of(analysis: Analysis, declared: Lazy) -> Lazy:
    """What a field holds if it is not given: `field(default=...)` and `default_factory` are looked into."""
    value = analysis.value(declared)
    if not isinstance(value, Call) or value.name.rpartition(".")[2] not in _FIELDS:
        return declared
    if factory := value.argument(None, "default_factory", "factory"):
        made = analysis.result(Call(analysis.value(factory), site=value.site))
        # An empty list or dict is there to be filled.
        return value if made in (Items((), "list"), Items((), "set"), Entries({})) else made
    return value.argument(None, "default") or declared


def is_namespace(value: Value) -> bool:
    if not isinstance(value, Call):
        return False
    word = value.name.rpartition(".")[2]
    return word in _NAMESPACES and (word != "create" or "config_dict" in value.name)


def field_of(analysis: Analysis, record: Call, name: str) -> Lazy | None:
    """A field of an object that has no class statement."""
    if is_namespace(record):
        table = analysis.value(record.args[0]) if record.args else None
        entries = table.entries if isinstance(table, Entries) and not table.open else {}
        found = record.keywords.get(name) or entries.get(name)
        if found and record.name.endswith("Dict") and isinstance(analysis.value(found), Entries):
            return Call(record.func, (found,), site=record.site)  # nested dicts are converted too
        return found
    names = tuple_fields(analysis, record)
    if name not in names or not isinstance(record.func, Call):
        return None
    defaults = analysis.value(record.func.keywords.get("defaults", Items(())))
    known = defaults.items if isinstance(defaults, Items) and not defaults.open and not record.open else ()
    return record.argument(names.index(name), name) or dict(zip(names[::-1], known[::-1], strict=False)).get(
        name
    )


def tuple_fields(analysis: Analysis, value: Value) -> list[str]:
    """The names of a named tuple's members; none for anything else."""
    match value:
        case Call(Call(External("collections.namedtuple")) as maker):
            names = analysis.constant(maker.argument(1, "field_names"))
            if isinstance(names, str):
                return names.replace(",", " ").split()
            return list(names) if isinstance(names, tuple) else []
        case Instance(cls) if "typing.NamedTuple" in classes.outside_bases(analysis, cls):
            return field_names(analysis, cls)
    return []


def as_tuple(analysis: Analysis, value: Value) -> Items | None:
    names = tuple_fields(analysis, value)
    return Items(analysis.attribute(value, name) for name in names) if names else None


def copied(analysis: Analysis, call: Call) -> Value | None:
    """What `replace`, `_replace` or `copy` returns. A changed copy is as if its class had been called."""
    match call:
        case Call(External(name), (given,)) if name in _COPIERS:
            original = analysis.value(given)
            return (
                original
                if isinstance(original, Instance | Items | Entries) or is_namespace(original)
                else None
            )
        case Call(External(name), (given,)) if name in _REPLACERS:
            original = analysis.value(given)
        case Call(Attribute(original, "replace" | "_replace"), ()):
            pass
        case _:
            return None
    if isinstance(original, Instance) and takes_fields(analysis, original.cls):
        made, names = original.call or Call(original.cls, open=True), field_names(analysis, original.cls)
    elif isinstance(original, Call) and (names := tuple_fields(analysis, original)):
        made = original
    else:
        return None
    kept = {**dict(zip(names, made.args, strict=False)), **made.keywords} if not call.open else {}
    remade = Call(made.func, (), {**kept, **call.keywords}, call.site, made.open or call.open)
    value = Instance(original.cls, remade) if isinstance(original, Instance) else remade
    return value.with_changes(c for c in original.changes if c.path[:1] and c.path[0] not in call.keywords)


def member_names(analysis: Analysis, cls: Class) -> list[str]:
    """The members of an enum; none for any other class."""
    if not any(base.startswith("enum.") for base in classes.outside_bases(analysis, cls)):
        return []
    table = scope_for(cls.module, cls.node).table
    return [name for name, found in table.items() if found[0].kind == "assign" and not name.startswith("_")]


def as_member(analysis: Analysis, cls: Class, name: str, value: Value) -> Value:
    """A class's attribute, as the member that an enum makes of it."""
    names = member_names(analysis, cls) if isinstance(value, Const | Call) else []
    if name not in names:
        return value
    bases = set(classes.outside_bases(analysis, cls))
    is_mixed = not bases.isdisjoint(("builtins.int", "builtins.str", "enum.IntEnum", "enum.StrEnum"))
    if isinstance(value, Call) and value.name == "enum.auto":
        return Member(name.lower() if "enum.StrEnum" in bases else names.index(name) + 1, cls, name, is_mixed)
    return Member(value.value, cls, name, is_mixed) if isinstance(value, Const) else value


def member_by_value(analysis: Analysis, cls: Class, call: Call) -> Value | None:
    """`Mode("fast")`"""
    members = [analysis.attribute(cls, name) for name in member_names(analysis, cls)]
    if not members or len(call.args) != 1:
        return None
    wanted = analysis.value(call.args[0])
    if isinstance(wanted, Const):
        members = [each for each in members if not isinstance(each, Const) or each.value == wanted.value]
    return one_of(members)
