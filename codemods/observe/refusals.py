"""What JAX's own messages say of the error state and of collectives, as the facts that the probe gives."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from jaxfix.codemods.analysis.facts import Collective, ErrorCheck, Fact, Kind, Mesh, Raised

_MESH = re.compile(r"\bAbstractMesh\(([^=]{0,400}?),? ?axis_types=[({]([^)}]{0,400})")
_AXIS = re.compile(r"'([^']*)': (\d{1,9})")
_TYPE = re.compile(r"Auto|Explicit|Manual")
_STATE = re.compile(r"shape (Ref\{)?uint32\[(\])?")
# JAX does not name the state where a jitted function closes over it, or where it meets the predicate.
_UNNAMED_STATE = re.compile(r"and ARG_SHARDING with|of logical_and with shape bool\[\]")
_KIND_ERROR = re.compile(r"(\w+) cannot accept args with unreduced_kind=(?:\w+\.)?(sum|max|min)\b")
_STATE_ERROR = re.compile(r"(\w+) (?:only accepts inputs that are |is a \w+ ?-> ?\w+ collective)")

# The error names a primitive. These are the functions that bind it, where they have another name.
_BOUND_BY = {
    **dict.fromkeys(("unreduced_psum", "psum_invariant"), ("psum", "pmean")),
    **dict.fromkeys(("unreduced_psum_scatter", "reduce_scatter"), ("psum_scatter",)),
    **dict.fromkeys(("all_gather_reduced", "all_gather_invariant"), ("all_gather",)),
    **dict.fromkeys(("vary_unreduced_cast", "reduced_vary_cast", "preduced"), ("pcast",)),
    "unreduced_pmax": ("pmax",),
    "unreduced_pmin": ("pmin",),
    "ppermute": ("ppermute", "pshuffle", "pbroadcast"),
    "all_to_all": ("all_to_all", "pswapaxes"),
    "pvary": ("",),  # any collective binds it, for an operand that is not yet varying
}


def explained(facts: Iterable[Fact]) -> list[Fact]:
    """Give its `refusal` to each use that ended in an exception. A use that no probe saw is added."""
    found = list(facts)
    refused: dict[tuple[Kind, str, int], list[int]] = {}
    for index, fact in enumerate(found):
        if isinstance(fact.data, ErrorCheck | Collective) and fact.data.is_refused:
            refused.setdefault((fact.kind, fact.site.path, fact.site.line), []).append(index)
    for fact, message in [(f, f.data.message) for f in found if isinstance(f.data, Raised)]:
        uses: list[ErrorCheck | Collective] = [*_error_checks(message), *_collectives(message)]
        for told in uses:
            kind: Kind = "error_check" if isinstance(told, ErrorCheck) else "collective"
            seen = refused.get((kind, fact.site.path, fact.site.line), [])
            found += [] if seen else [fact._replace(kind=kind, data=told)]
            for index in seen:
                data = found[index].data
                if isinstance(data, ErrorCheck) and isinstance(told, ErrorCheck):
                    data = data._replace(refusal=told.refusal)
                elif isinstance(data, Collective) and isinstance(told, Collective):
                    data = data._replace(refusal=told.refusal, pending=told.pending)
                found[index] = found[index]._replace(data=data)
    return found


def _error_checks(message: str) -> Iterator[ErrorCheck]:
    first, second, *_ = [_mesh(axes, types) for axes, types in _MESH.findall(message)] + [None, None]
    use, state = ErrorCheck("set", None, None, is_refused=True), _STATE.search(message)
    if "The error code state and the predicate must be on the same mesh" in message:
        yield use._replace(refusal="axes", state=second and first, predicate=second)
    elif "should match the aval mesh" in message and state:
        yield use._replace(refusal="axes", state=second, current=second and first)
    elif "Received incompatible devices" in message and state:
        yield use._replace(refusal="devices", state=Mesh() if state[2] else None)
    elif "Received incompatible devices" in message and _UNNAMED_STATE.search(message):
        yield use._replace(refusal="perhaps-devices")
    elif "shard_map applied to the function 'any'" in message:
        yield use._replace(refusal="rank")
    elif "set/swap operation with vmapped value" in message:
        yield use._replace(refusal="vmap")


def _mesh(axes: str, types: str) -> Mesh:
    pairs = _AXIS.findall(axes)
    names, sizes = tuple(name for name, _ in pairs), tuple(int(size) for _, size in pairs)
    return Mesh(names, sizes, tuple(_TYPE.findall(types)))


def _collectives(message: str) -> Iterator[Collective]:
    """One for each function that may have raised."""
    error = _KIND_ERROR.search(message) or _STATE_ERROR.search(message)
    for name in _BOUND_BY.get(error[1], (error[1],)) if error else ():
        call = Collective(name, (), (), is_refused=True, refusal="state")
        if error and error.re is _KIND_ERROR:
            is_finisher = error[1].startswith("unreduced_")
            call = call._replace(refusal="other-kind" if is_finisher else "other-axis", pending=error[2])
        yield call
