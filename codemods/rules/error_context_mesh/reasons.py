"""Why there is no fix, or only an unsafe one. A member's name gives its reason code."""

from __future__ import annotations

from enum import Enum

SAME_MESH = "The error code state and the predicate must be on the same mesh"


class Reason(Enum):
    @property
    def code(self) -> str:
        return self.name.lower().replace("_", "-")


class Fault(Reason):
    """A use that fails in a fresh context too."""

    PREDICATE_RANK = (
        "The predicate's rank differs from the explicit mesh's number of axes. JAX raises a ValueError, in a "
        "fresh `error_checking_context()` too. Pass the elementwise predicate, with one dimension for each "
        "mesh axis: `set_error_if` reduces it itself."
    )
    CHECK_IN_SHARD_MAP = (
        f'A check inside `shard_map` fails. JAX raises "{SAME_MESH}", even with one mesh and a context. '
        "Return the predicate from the mapped function and call `set_error_if` on it outside."
    )
    CHECK_IN_VMAP = (
        "JAX does not support a check on a `vmap`ped value. A context does not help. Return the predicate "
        "from the mapped function and call `set_error_if` on the whole batch."
    )
    NUMPY_PREDICATE = (
        f'The predicate is a NumPy value, which is on no mesh. JAX raises "{SAME_MESH}", and a context '
        "does not help. Place the data with `jax.device_put` first, or test it in plain Python."
    )
    PREDICATE_ELSEWHERE = (
        "The predicate does not live on the mesh in force. JAX raises a ValueError, and a context does not "
        "help. Compute, check and raise under its own mesh, or move the data with `jax.device_put` first."
    )
    TRACED_RAISE = (
        "`raise_if_error()` raises a ValueError when it is traced. Call it after the traced function returns."
    )
    LIKELY_SCALAR = "at {} the predicate looks like a scalar, which an explicit mesh rejects in any context"
    LIKELY_NUMPY = "at {} the predicate looks like a NumPy value, which an explicit mesh always rejects"


# The faults that rest on a guess, and what each is once JAX confirms it.
GUESSES = {Fault.LIKELY_SCALAR: Fault.PREDICATE_RANK, Fault.LIKELY_NUMPY: Fault.NUMPY_PREDICATE}


class Obstacle(Reason):
    """What rules a fix out, as a clause about the place `{}`."""

    TRACED_BLOCK = (
        "the block at {} is traced, and a context belongs in Python-level code. Enter the mesh round the call"
    )
    COMPILED_EXECUTABLE = (
        "the block at {} makes or runs an executable from `.lower().compile()` or a jaxpr, which keeps the "
        "state it was traced with. Make it and run it inside one `error_checking_context()`"
    )
    FAILS_IN_CONTEXT = "the use at {} fails in a fresh context too"
    RAISE_OUTSIDE_BLOCK = (
        "the block at {} can end before `raise_if_error()` is called, and a context would discard its "
        "errors. Decide where they should be raised, call `raise_if_error()` inside the block, and run "
        "jaxfix again"
    )
    RAISED_UNDER_OTHER_MESH = (
        "the errors set at {} are raised under another mesh, whose context would hide them. Call "
        "`raise_if_error()` under each mesh, and run jaxfix again"
    )
    STALE_TRACE = (
        "a trace that is cached inside a new context would be used at {} after that context has ended, and "
        "its errors would be lost. Run all the checks of that mesh inside one `error_checking_context()`"
    )
    NO_BLOCK = (
        "no block round the use at {} can be given a context. Put `with error_checking_context():` round "
        "its checks and its raise, after the mesh is entered"
    )


class Risk(Reason):
    """What makes a fix unsafe, as a clause about the place `{}`."""

    UNKNOWN_MESH = "the mesh in force at {} is not known"
    MESH_FROM_CALLER = "the check at {} needs its caller to set a mesh"
    NEVER_RAISED = "nothing visibly raises the errors that are set at {}"
    UNRESOLVED_CALL = "the call at {} may set an error after the last raise"
    UNKNOWN_MANAGER = "the raise moves into the block at {}, where a manager that is not known may catch it"
    OTHER_CODE_IN_BLOCK = "the statement at {} would run under the new mesh as well"
    LAZY_CHECKS = "the iterator at {} checks only when it is consumed, which may be after the last raise"
    FLAG_CHANGES = "a flag changes in the block at {}, so the raise may be skipped after a check has run"
    RAISE_SKIPPED = "an exception that is swallowed can skip the raise in the block at {}"
    RECOMPILES_IN_LOOP = "a loop enters the block at {} again, so everything recompiles on every pass"
    OWN_EXECUTABLE = "the executable at {} keeps the state it was lowered with"
    TOO_MANY_PATHS = "there are too many paths to {} to follow them all"


# A rerun in which the fault has gone rules these out. Of the others it says nothing.
SETTLED_BY_RERUN = frozenset({Risk.UNKNOWN_MESH, Risk.MESH_FROM_CALLER, Risk.OTHER_CODE_IN_BLOCK, *GUESSES})
