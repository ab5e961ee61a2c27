"""What a store, or a method such as `append`, makes of a value."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import folding, loops, records
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Change,
    Const,
    Entries,
    External,
    Instance,
    Item,
    Items,
    Lazy,
    OneOf,
    SomeEntries,
    SomeItems,
    Unknown,
    Value,
    one_of,
    possibilities,
)

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.core import Analysis

ANY_ATTRIBUTE = "*"
_OBJECTS = (Instance, Call, Unknown, Attribute, Item)


def is_mutable(value: Value) -> bool:
    return any(
        isinstance(each, (Entries, *_OBJECTS)) or (isinstance(each, Items) and each.kind != "tuple")
        for each in possibilities(value)
    )


def changed(analysis: Analysis, value: Value, change: Change) -> Value:
    """A list or a dict takes a change at once. Any other object keeps it until that part is read."""
    if not change.path and change.action == "=":
        stored = analysis.value(change.value)
        return stored if change.is_certain else one_of([value, stored])
    if isinstance(value, OneOf):
        return one_of(changed(analysis, each, change) for each in value.values)
    if isinstance(value, Entries):
        return _changed_table(analysis, value, change)
    if isinstance(value, Items):
        return _changed_list(analysis, value, change)
    return value.with_changes((*value.changes, change)) if isinstance(value, _OBJECTS) else value


def part_after_changes(analysis: Analysis, whole: Value, step: str | Value, part: Value) -> Value:
    """An attribute or an item of an object, given what it was before the object's changes."""
    for change in whole.changes:
        is_item = isinstance(step, Value)
        steps = [change] if change.path else []
        if not change.path and change.action == "update" and (is_item or records.is_namespace(whole)):
            steps = _updates(analysis, change)
        elif not change.path and is_item:
            steps = [Change((Unknown(),), "=", Unknown(), False)]
        for each in steps:
            is_same = _is_same_step(analysis, each.path[0], step, records.is_namespace(whole))
            if is_same is not False:
                rest = Change(each.path[1:], each.action, each.value, each.is_certain and bool(is_same))
                part = changed(analysis, part, rest)
    return part


def _is_same_step(
    analysis: Analysis, one: str | Value, other: str | Value, is_namespace: bool
) -> bool | None:
    if isinstance(one, str) != isinstance(other, str) and not is_namespace:
        return False
    keys = [step if isinstance(step, str) else folding.key_of(step, analysis.value) for step in (one, other)]
    if one == ANY_ATTRIBUTE or not all(map(folding.is_known_key, keys)):
        return None
    is_from_both_ends = len({key < 0 for key in keys if isinstance(key, int)}) == 2
    return None if is_from_both_ends else keys[0] == keys[1]


def _updates(analysis: Analysis, change: Change) -> list[Change]:
    """`update(...)` as stores."""
    call = change.value
    assert isinstance(call, Call)
    table = analysis.result(Call(External("builtins.dict"), call.args, call.keywords, call.site, call.open))
    table = table if isinstance(table, Entries) else Entries(dict(call.pairs), open=True)
    is_certain = change.is_certain and not table.open
    stores = [Change((folding.value_of_key(key),), "=", item, is_certain) for key, item in table.pairs]
    return stores + [Change((Unknown(),), "=", Unknown(), False)] * table.open


def _changed_table(analysis: Analysis, table: Entries, change: Change) -> Value:
    if change.path:
        return table if isinstance(change.path[0], str) else _with_entry(analysis, table, change)
    call = change.value
    if change.action == "update":
        result: Value = table
        for each in _updates(analysis, change):
            result = changed(analysis, result, each)
        return result
    if change.action == "setdefault" and isinstance(call, Call) and len(call.args) == 2:
        key = analysis.value(call.args[0])
        if not table.open and folding.key_of(key, analysis.value) in table.entries:
            return table
        return _with_entry(
            analysis, table, Change((key,), "=", call.args[1], change.is_certain and not table.open)
        )
    return _uncertain(table, dict(table.entries))  # it can only have lost entries


def _with_entry(analysis: Analysis, table: Entries, change: Change) -> Entries:
    step, entries = change.path[0], dict(table.entries)
    assert isinstance(step, Value)
    key, rest = folding.key_of(step, analysis.value), change._replace(path=change.path[1:])
    is_known, is_store = folding.is_known_key(key), not rest.path and rest.action == "="
    if is_store and is_known and (change.is_certain or key not in entries):
        entries[key] = change.value
        is_exact = change.is_certain and not isinstance(table, SomeEntries)
        return Entries(entries, table.open) if is_exact else _uncertain(table, entries)
    if is_store and not is_known:
        entries[key if key not in entries else Unknown()] = change.value
        return _uncertain(table, entries)
    for own in [own for own in entries if not is_known or own == key]:
        weakened = rest._replace(is_certain=rest.is_certain and is_known)
        entries[own] = changed(analysis, analysis.value(entries[own]), weakened)
    return _uncertain(table, entries) if table.open else Entries(entries)


def _uncertain(table: Entries, entries: dict[object, Lazy]) -> Entries:
    is_bounded = not table.open or isinstance(table, SomeEntries)
    return SomeEntries(entries) if is_bounded else Entries(entries, open=True)


def _changed_list(analysis: Analysis, items: Items, change: Change) -> Value:
    shuffle = SomeItems(())
    match change:
        case Change((Const(int(index)), *rest)) if not items.open and -len(items.items) <= index < len(
            items.items
        ):
            parts = list(items.items)
            parts[index] = changed(analysis, analysis.value(parts[index]), change._replace(path=tuple(rest)))
            return Items(parts, items.kind)
        case Change((str(), *_)):
            return items
        case Change((_, *rest)) if rest or change.action != "=":
            weakened = change._replace(path=tuple(rest), is_certain=False)
            parts = [changed(analysis, analysis.value(item), weakened) for item in items.items]
            return (
                SomeItems(parts, items.kind)
                if isinstance(items, SomeItems)
                else Items(parts, items.kind, items.open)
            )
        case Change((_,), _, stored):
            added = [Items([stored]), shuffle]
        case Change(_, "append" | "add" | "insert" as action, Call(_, (*_, last))):
            added = [Items([last]), *[shuffle] * (action == "insert")]
        case Change(_, "extend" | "update", Call(_, sources)):
            added = [loops.as_items(analysis, source) for source in sources]
        case _:
            added = [shuffle]  # it can only have lost items, or their order
    return folding.concatenated([items, *added, *[shuffle] * (not change.is_certain)], items.kind)
