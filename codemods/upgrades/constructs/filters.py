"""Tests on a file's bytes, for the rules whose trigger is common. They may say too much, never too little."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from jaxfix.codemods.upgrades.constructs import DEVICE_ID_TYPES, MESH_READERS, RESOURCE_ENV

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.skim import Skim
    from jaxfix.codemods.checking.settings import Settings

WITH_MESH_WARNS = (0, 10, 1)

_BRACKETS = rb"\((?:[^()]++|\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\))*+\)"
_WITH = re.compile(rb"with(?<!\wwith)[ (]((?:[^\r\n()\\#:]++|\\\r?\n|%b|\[[^\]]*\])*+):" % _BRACKETS)
_WITH_BRACKETS = re.compile(rb"with(?<!\wwith) ?\(([^:]*)\):")
_CALL = re.compile(rb"([\w.]+)\s*%b" % _BRACKETS)
_MODERN = re.compile(rb"(?:set|use|use_abstract)_mesh$")
_OTHER_WAYS_IN = (
    re.compile(rb"nter_?[cC]ontext\(\s*[\w.]*(?i:mesh)(?<!set_mesh)"),
    re.compile(rb"\.__enter__\("),
    re.compile(rb"@[\w.]*(?i:mesh)\s"),
)
_BARE = re.compile(rb"(?:^|,)\s*[\w.]++(?<![lL]ock)(?<!LOCK)\s*(?:,|$|as )")
_RETURNED = re.compile(rb"return [\w.]*[mM]esh\b")
_JIT = re.compile(rb"jit(?:\s*%b|\s*,(?:[^()]++|%b)*+)" % (_BRACKETS, _BRACKETS))
_PLACED = re.compile(rb"\b(?:device|backend)\s*=")
_OLD_BLOCK_SPEC = re.compile(rb"BlockSpec\b(?!\s*\(\s*(?:[(\[)]|\w+\s*=)|\s*[\]|])")
_ARRAY_SPLIT = re.compile(
    rb"\.split\((?<!np\.split\()(?:[^(),\[]++|%b|\[[^\]]*+\])++,\s*axis\s*=" % _BRACKETS
)
_VMA = re.compile(rb"\.vma\b")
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
    return bool(_OLD_BLOCK_SPEC.search(skim.code)) or not skim.contains("BlockSpec")


def may_give_device_id_type(skim: Skim, settings: Settings) -> bool:
    return skim.contains("device_id_type") or not skim.prefixes.isdisjoint(DEVICE_ID_TYPES)


def may_place_a_jit(skim: Skim, settings: Settings) -> bool:
    if not (skim.contains("device") or skim.contains("backend")):
        return False
    is_renamed = any(entry.target == "jax.jit" and entry.bound != "jit" for entry in skim.imports)
    is_staged = bool(re.search(rb"= *[\w.]*(?:partial\([\w.]*jit\b|\.jit\s*$)", skim.code, re.MULTILINE))
    places = [skim.code] if is_renamed or is_staged else _JIT.findall(skim.code)
    return any(map(_PLACED.search, places))


def may_use_a_lost_attribute(skim: Skim, settings: Settings) -> bool:
    if not skim.names:
        return False
    words = (".device_buffer", ".device()", ".to_py()", ".unsafe_raw_array")
    return any(map(skim.contains, words)) or bool(_VMA.search(skim.code) or _ARRAY_SPLIT.search(skim.code))


def may_use_array_flags(skim: Skim, settings: Settings) -> bool:
    return bool(re.search(rb"jax_(?<!\wjax_)(?:array|parallel_functions_output_gda)\b", skim.code))
