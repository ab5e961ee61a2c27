"""Calls of the kernels that come with JAX, imported or copied. `library.toml` says what each demands."""

from __future__ import annotations

import ast
import tomllib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from jaxfix.codemods.analysis.arguments import bind
from jaxfix.codemods.analysis.arrays.facts import ArrayFacts, unknown_array
from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.arrays.sizes import ONE, Size
from jaxfix.codemods.analysis.calls import targets
from jaxfix.codemods.analysis.contexts import call_sites
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.origin_choices import trails
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import parameters_of
from jaxfix.codemods.analysis.values import Call, Class, Expr, Function, Lazy
from jaxfix.codemods.rules.block_shape import LIBRARY
from jaxfix.codemods.rules.block_shape.hardware import LANES
from jaxfix.codemods.rules.block_shape.launches import Kernel, Launch, Operand, PallasCalls
from jaxfix.codemods.rules.block_shape.specs import Dimension, Motion, Spec
from jaxfix.codemods.rules.block_shape.triage import Triage
from jaxfix.codemods.rules.block_shape.uses import applications

_KERNELS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_BY_FUNCTION: dict[str, dict[str, Any]] = {name: k for k in _KERNELS.values() for name in k["functions"]}


def library_launches(calls: PallasCalls, module: Module) -> Iterator[Launch]:
    """The module's calls of JAX's kernels, and the project's calls of the copies that the module holds."""
    for word, kernel in _BY_FUNCTION.items():
        for site in _imported_calls(calls, module, word) if module.mentions(word) else ():
            yield from _launches_at(calls, site, kernel, None)
    for function in module.tree.body if module.mentions("pallas_call") else ():
        if isinstance(function, ast.FunctionDef) and (original := _original(module, function)):
            name, triage = original["sizes"][0][0], calls.analysis.shared(Triage)
            given = [
                *_settled_reads(module, function, name),
                *triage.inflow.setters.keywords(module, name, name),
            ]
            if _is_suspect(triage, original, [(name, each) for each in given]):
                for site in call_sites(calls.analysis, module, function):
                    yield from _launches_at(calls, site, original, function)


def _launches_at(
    calls: PallasCalls, site: Expr, kernel: dict[str, Any], copy: ast.FunctionDef | None
) -> list[Launch]:
    """In each calling context, if a bad size may reach the call."""
    bound = [given for given, *_ in _arguments(calls.analysis, site, kernel, copy)]
    pairs = [(name, lazy) for given in bound for name, lazy in given.items() if isinstance(lazy, Expr)]
    is_open = any(each.call.open for each in targets(calls.analysis, calls.analysis.call(site)))
    is_suspect = is_open or _is_suspect(calls.analysis.shared(Triage), kernel, pairs)
    places = [site._replace(frame=frame) for frame, _ in (calls.contexts(*site[:2]) if is_suspect else ())]
    return [
        _launch(calls.arrays, place, kernel, *each)
        for place in places
        for each in _arguments(calls.analysis, place, kernel, copy)
    ]


def _arguments(
    analysis: Analysis, site: Expr, kernel: dict[str, Any], copy: ast.FunctionDef | None
) -> Iterator[tuple[Mapping[str, Lazy], bool, Function | None]]:
    """What a call gives the kernel, whether it maps the arrays, and the copy that it runs."""
    for call, through, _ in targets(analysis, analysis.call(site)):
        is_mapped = any(layer.name.endswith("map") for layer in through)
        if not copy and call.name.startswith(LIBRARY):
            yield bind(call, kernel["signature"] + ", **others").arguments, is_mapped, None
        elif copy and isinstance(call.func, Function) and call.func.node is copy:
            frame, name = analysis.frame(call.func, call), kernel["sizes"][0][0]
            given, reads = dict(frame.arguments), _settled_reads(call.func.module, copy, name)
            if reads and analysis.constant(given.get(name), ...) is None:  # it picks its own
                given[name] = reads[0]._replace(frame=frame)
            yield given, is_mapped, call.func


def _is_suspect(triage: Triage, kernel: dict[str, Any], given: list[tuple[str, Expr]]) -> bool:
    """Whether a bad number may be among some arguments, by name. Finding the callers costs far more."""
    fields = kernel.get("fields", [])
    return any(
        triage.may_be_unaligned(expr, member, fields.index(member) if member in fields else None, multiple)
        for argument, member, multiple, *_ in kernel["sizes"]
        for name, expr in given
        if name == argument
    )


def _original(module: Module, function: ast.FunctionDef) -> dict[str, Any] | None:
    """The kernel that a function is a copy of."""
    names = {each.arg for each in parameters_of(function)}
    for kernel in _KERNELS.values():
        marks = kernel.get("copy_takes")
        if marks and names.issuperset(marks):
            is_renamed = kernel.get("may_be_renamed") and "pallas_call" in module.text(function)
            if is_renamed or function.name in kernel["functions"]:
                return dict(kernel)
    return None


def _settled_reads(module: Module, function: ast.FunctionDef, name: str) -> list[Expr]:
    """Where a function reads a parameter after the last assignment to it."""
    names = [node for node in module.occurrences_in(function, name) if isinstance(node, ast.Name)]
    ends = [module.span(module.statement(node))[1] for node in names if isinstance(node.ctx, ast.Store)]
    return [Expr(module, node) for node in names if module.start(node) >= max(ends, default=0)]


def _imported_calls(calls: PallasCalls, module: Module, word: str) -> Iterator[Expr]:
    aliases = [
        node.asname for node in module.occurrences(word) if isinstance(node, ast.alias) and node.asname
    ]
    for node in (each for name in (word, *aliases) for each in module.occurrences(name)):
        name = calls.analysis.name(Expr(module, node)) if isinstance(node, ast.Name | ast.Attribute) else ""
        if isinstance(node, ast.expr) and name.startswith(LIBRARY) and name.endswith(f".{word}"):
            yield from (each.expr for each in applications(calls.analysis, Expr(module, node)))


def _launch(
    arrays: Arrays,
    site: Expr,
    kernel: dict[str, Any],
    given: Mapping[str, Lazy],
    is_mapped: bool,
    copy: Function | None,
) -> Launch:
    """As if each size made the block of one operand."""
    sources = {name: Source(lazy) for name, lazy in given.items() if isinstance(lazy, Expr)}
    launch = Launch(
        site,
        [],
        kernel=Kernel(copy, ()) if copy else None,
        is_tunable=True,
        drops_a_tail=kernel.get("drops_a_tail", False),
    )
    for argument, member, multiple, array, at, must_divide in kernel["sizes"]:
        length = _length(arrays, sources.get(array), at) if not is_mapped else None
        if length and length % multiple and not kernel.get("takes_whole_arrays", True):
            length = None
        for holder, place in _members(arrays, sources.get(argument), member, kernel.get("fields", [])):
            size = arrays.size(place)
            wholes = (
                _members(arrays, holder, kernel["parts"][member], kernel["fields"])
                if member in kernel.get("parts", ())
                else []
            )
            whole = next((arrays.size(each) for _, each in wholes), size)
            is_aligned = whole.value and not whole.value % multiple
            limit = length if whole == size else whole.value if is_aligned else multiple
            extent = Size.of(limit) if limit else Size.unknown(f"{array} {at}")
            own = Dimension(place, size, "blocked", Motion(frozenset([0])), must_divide=must_divide)
            other = Dimension(place, ONE, "blocked", Motion())
            dimensions, shape = (
                ((other, own), (ONE, extent)) if multiple == LANES else ((own, other), (extent, ONE))
            )
            launch.operands.append(
                Operand(argument, Spec(None, dimensions), None, partial(ArrayFacts, array, "", shape), False)
            )
    return launch


def _members(
    arrays: Arrays, given: Source | None, member: str | int, fields: list[str]
) -> list[tuple[Source, Source]]:
    """Each tuple or `BlockSizes` that an argument may be, with the expression for one of its sizes."""
    origins = arrays.origins
    if given is None or member == "":
        return [(given, given)] if given else []
    if isinstance(member, int):
        lookup = arrays.analysis.value(given.expr)
        if isinstance(lookup, Function):  # of the problem's size
            tuples = origins.results(lookup, Call(lookup, open=True), origins.callee_route(given))
            return [(each, each._replace(path=(member,))) for each in tuples]
        return [(given, given._replace(path=(member,)))]
    found = []
    for *_, end in trails(origins, given):
        call = origins.call(end)
        if call and call.name == "dataclasses.replace" and member not in call.keywords:
            found += _members(arrays, end.beside(call.argument(0)), member, fields)
        elif call:
            is_made_here = call.name.endswith(".BlockSizes") or isinstance(call.func, Class)
            value = call.argument(fields.index(member) if is_made_here and member in fields else None, member)
            found += [(end, Source(value))] if isinstance(value, Expr) else []
    return found


def _length(arrays: Arrays, given: Source | None, at: int) -> int | None:
    """Of an array, or of a mask, which is made from a shape or from other masks."""
    pending = [given] if given else []
    for source in pending:
        origin = arrays.origins.origin(source)
        call = arrays.origins.call(origin)
        found = arrays.array(source) if at >= 0 or call else unknown_array("")
        if (
            call
            and at < 0
            and (first := origin.beside(call.argument(0, "shape", "_shape", "masks", "array")))
        ):
            members = arrays.origins.items(first, 1) or []
            found = arrays.shaped(first, "") if len(members) == 2 and not found.shape else found
            pending += members[:1] or [first]
        if length := found.extent(at).value:
            return length
    return None
