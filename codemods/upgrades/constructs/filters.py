"""Tests on a file's bytes, for the rules whose trigger is common. They may say too much, never too little."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.scanning import (
    arguments_from,
    calls_of,
    may_be_written_as,
    may_hold,
    operand_before,
)
from jaxfix.codemods.sources.patterns import BRACKETS
from jaxfix.codemods.upgrades.constructs import DEVICE_ID_TYPES, MESH_READERS, RESOURCE_ENV, TREE_MAPS, tables

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.skim import Skim
    from jaxfix.codemods.checking.settings import Settings

WITH_MESH_WARNS = (0, 10, 1)

_WITH = re.compile(rb"with(?<!\wwith)[ (]((?:[^\r\n()\\#:]++|\\\r?\n|%b|\[[^\]]*\])*+):" % BRACKETS)
_WITH_BRACKETS = re.compile(rb"with(?<!\wwith) ?\(([^:]*)\):")
_CALL = re.compile(rb"([\w.]+)\s*%b" % BRACKETS)
_MODERN = re.compile(rb"(?:set|use|use_abstract)_mesh$")
_OTHER_WAYS_IN = (
    re.compile(rb"nter_?[cC]ontext\(\s*[\w.]*(?i:mesh)(?<!set_mesh)"),
    re.compile(rb"\.__enter__\("),
    re.compile(rb"@[\w.]*(?i:mesh)\s"),
)
_BARE = re.compile(rb"(?:^|,)\s*[\w.]++(?<![lL]ock)(?<!LOCK)\s*(?:,|$|as )")
_RETURNED = re.compile(rb"return [\w.]*[mM]esh\b")
LIST = re.compile(
    rb"\A(?:\[|(?:list|tuple)\(|\((?:[^()\[]|\[[^\]]*\])*,|[\w.]+\.shape(?:\[[^\]]*:[^\]]*\])?\Z)"
)
_SHAPE = re.compile(rb"[(\[](?![\s(]*lambda)")
_ARRAY = re.compile(rb"\A(?:jnp|jax\.numpy|jax\.random)\.\w+\(")
_SPEC = re.compile(rb"\A(?:[\w.]*\.)?(?:P|PS|PartitionSpec)\(|\.spec\Z|\Ap?spec\Z")
_STORE = re.compile(rb"\.(?:shape|dtype|sharding|weak_type|eqns|invars|outvars|constvars) = ")
_IMMUTABLE = re.compile(rb"ShapeDtypeStruct\(|eval_shape\(|jaxpr")
_HOLDS_NONE = re.compile(rb"[:=] ?None\b|(?:\A[(\[]|, )None[,\])]|None if|else None")
_STATIC = re.compile(rb"_arg(names|nums) ?= ?(?=[\w'\"(\[-])")
_JITTED = re.compile(rb"jit\(\s*(?:lambda([^:]*):|(?:self\.)?(\w+),)[^\n]*(?:\n[^\n]*){0,3}\Z")
_OLD_PARAMS = re.compile(
    rb"compiler_params\s*=(?!\s*[\w.]*CompilerParams\()|num_(?:warps|stages)\s*=|mosaic_params"
)


def may_enter_a_mesh(code: bytes) -> bool:
    """Whether a `with`, or the like, may be given a mesh that is not wrapped in `set_mesh`."""
    if b"esh" not in code and b"ESH" not in code:
        return False
    returns_one = bool(_RETURNED.search(code))
    for header in _headers(code):
        callees = [name for name in _CALL.findall(header) if not _MODERN.search(name)]
        rest = _CALL.sub(b"()", header)
        if b"mesh" in b" ".join([*callees, rest]).lower() or _BARE.search(rest):
            return True
        if returns_one and any(b"def %b(" % name.rpartition(b".")[2] in code for name in callees):
            return True
    return any(pattern.search(code) for pattern in _OTHER_WAYS_IN)


def _headers(code: bytes) -> list[bytes]:
    """What follows each `with` that starts a line. The others are prose."""
    found = [*_WITH.finditer(code), *_WITH_BRACKETS.finditer(code)]
    leads = (code[max(0, match.start() - 200) : match.start()].rstrip(b" \t") for match in found)
    return [match[1] for match, lead in zip(found, leads, strict=True) if lead[-1:] in (b"", b"\n", b"\r")]


def may_hold_a_mesh(skim: Skim, settings: Settings) -> bool:
    if not skim.prefixes.isdisjoint((*MESH_READERS, RESOURCE_ENV)):
        return True
    return settings.target >= WITH_MESH_WARNS and may_enter_a_mesh(skim.code)


def may_pass_old_compiler_params(skim: Skim, settings: Settings) -> bool:
    return bool(_OLD_PARAMS.search(skim.code))


def may_have_old_block_spec(skim: Skim, settings: Settings) -> bool:
    firsts = (call.positional for call in calls_of(skim.code, "BlockSpec") if call.positional)
    is_unclear = any(not _SHAPE.match(a[0]) and not b"".join(a[1:2]).startswith(b"lambda") for a in firsts)
    return is_unclear or not skim.contains("BlockSpec")  # it may have come under another name


def may_give_device_id_type(skim: Skim, settings: Settings) -> bool:
    return skim.contains("device_id_type") or not skim.prefixes.isdisjoint(DEVICE_ID_TYPES)


def may_place_a_jit(skim: Skim, settings: Settings) -> bool:
    calls = calls_of(skim.code, "jit") if skim.contains("device") or skim.contains("backend") else ()
    return any("device" in call.keywords or "backend" in call.keywords for call in calls)


def _offsets(code: bytes, text: bytes) -> Iterator[int]:
    at = -1
    while (at := code.find(text, at + 1)) >= 0:
        yield at


def calls_with_lists(skim: Skim) -> Iterator[int]:
    """Where a function that wants an array may be given a list."""
    code, table = skim.code, tables.array_positions()
    for name in skim.names & table.keys():
        for end, given, _ in calls_of(code, name.rpartition(".")[2]):
            if table[name] == "items":
                given = _arguments(given[0], 1) if given and given[0][:1] in b"[(" else []
            elif table[name] != "all":
                given = [text for index, text in enumerate(given[:4]) if str(index) in table[name]]
            if may_hold(code, given, LIST):
                yield end


def _arguments(code: bytes, at: int) -> list[bytes]:
    return arguments_from(code, at)[0]


def list_indices(code: bytes) -> Iterator[int]:
    """Where an array may be indexed by a list."""
    for at in _offsets(code, b"[["):
        if code[at - 3 : at] == b".at" or may_be_written_as(code, operand_before(code, at), _ARRAY):
            yield at


def may_pass_a_list(skim: Skim, settings: Settings) -> bool:
    return bool(skim.names) and (any(calls_with_lists(skim)) or any(list_indices(skim.code)))


def comparisons(code: bytes) -> Iterator[int]:
    """Where an array or a PartitionSpec may be compared with a tuple or a list."""
    for match in re.finditer(rb"= [(\[](?<=[=!]= .)", code):
        left = [text for text in operand_before(code, match.start() - 2) if not text.endswith(b"shape")]
        if may_be_written_as(code, left, _SPEC) or may_be_written_as(code, left, _ARRAY):
            yield match.start()
    for match in re.finditer(rb"\) [=!]= ([\w.]++(?:%b)?)" % BRACKETS, code):
        if may_be_written_as(code, [match[1]], _SPEC) and not operand_before(code, match.start() + 1):
            yield match.start()


def stores(code: bytes) -> Iterator[int]:
    """Where a field of a ShapeDtypeStruct or a jaxpr may be set."""
    for match in _STORE.finditer(code) if b"ShapeDtypeStruct(" in code or b"jaxpr" in code else ():
        if may_be_written_as(code, operand_before(code, match.start()), _IMMUTABLE):
            yield match.start()


def may_rely_on_old_values(skim: Skim, settings: Settings) -> bool:
    if not skim.names:
        return False
    is_named = (
        skim.contains("TFRT_CPU")
        or skim.contains("meta_fields")
        or (skim.contains("primitive") and bool(re.search(rb"pjit['\"]", skim.code)))
    )
    return is_named or any(comparisons(skim.code)) or any(stores(skim.code))


def maps_over_none(code: bytes) -> Iterator[int]:
    """Where the first of several mapped trees may hold None."""
    for match in re.finditer(rb"tree(?:\.|_|_multi)map\(", code):
        given, keywords = arguments_from(code, match.end())
        is_old = code[match.start() - 4 : match.end()] in (b"jax.tree_map(", b"jax.tree_multimap(")
        is_suspect = len(given) > 2 and (is_old or may_be_written_as(code, given[1:2], _HOLDS_NONE))
        if is_suspect and "is_leaf" not in keywords:  # a file with the old name is parsed in any case
            yield match.start()


def may_map_over_none(skim: Skim, settings: Settings) -> bool:
    return not skim.prefixes.isdisjoint(TREE_MAPS) and any(maps_over_none(skim.code))


def stale_static_arguments(code: bytes) -> Iterator[int]:
    """Where `static_argnames` or the like may name a parameter that the function lacks."""
    for match in _STATIC.finditer(code):
        lead = code[max(0, match.start() - 300) : match.start()]
        jitted = _JITTED.search(lead) if b"@" not in lead.rpartition(b"jit")[0].rpartition(b"\n")[2] else None
        heading = b"def %b(" % jitted[2] if jitted and jitted[2] else b"def "
        start = code.find(heading, 0 if jitted else match.end())
        if jitted and jitted[1] is not None:
            listing = jitted[1] + b")", 0
        elif start >= 0 and (jitted or b"@" in lead):
            listing = code, code.find(b"(", start) + 1
        else:
            continue
        required, optional = arguments_from(*listing)
        parameters = [*required, *map(str.encode, optional)]
        names = {re.split(rb"\W", text)[0] for text in parameters}
        listed = b"".join(_arguments(code, match.end())[:1])
        if re.fullmatch(rb"[^\W\d]\w*", listed):
            listed = b"".join(re.findall(rb"(?m)^%b = (.*)" % listed, code))
        if match[1] == b"names":
            yield from [match.start()] * (not names >= set(re.findall(rb"['\"](\w+)", listed)))
        else:
            yield from [match.start()] * any(int(n) >= len(parameters) for n in re.findall(rb"\d+", listed))


def may_name_a_lost_parameter(skim: Skim, settings: Settings) -> bool:
    return any(stale_static_arguments(skim.code))


def may_set_an_unknown_flag(skim: Skim, settings: Settings) -> bool:
    return (
        not tables.unknown_xla_flags()
        .keys()
        .isdisjoint(map(bytes.decode, re.findall(rb"--(xla_\w+)", skim.code)))
    )


def may_use_array_flags(skim: Skim, settings: Settings) -> bool:
    return bool(re.search(rb"jax_(?<!\wjax_)(?:array|parallel_functions_output_gda)\b", skim.code))
