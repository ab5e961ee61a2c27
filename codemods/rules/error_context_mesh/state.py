"""What a simulation starts from, where its paths stand, and what it finds."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh
from jaxfix.codemods.analysis.paths import Question
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, How, MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.reasons import Fault, Reason

UNSEEN = "unseen"  # stands for any cached check inside `jax.numpy` or an unknown callable


class MeshUse(NamedTuple):
    """A block under one mesh. Code under no mesh has no block."""

    block: MeshBlock | None
    mesh: Mesh


class Remark(NamedTuple):
    reason: Reason
    place: Place


class ErrorState(NamedTuple):
    """One error state: who made it, and where the errors that wait in it come from."""

    owner: MeshUse | None = None
    pending: frozenset[Place] = frozenset()  # a block, or one check for all the code outside any
    maybe_pending: Remark | None = None
    last_unknown: Place | None = None  # the last call since a raise, in a block, that could not be followed


class Restore(NamedTuple):
    """What the innermost `with` puts back."""

    entry: MeshUse | None = None
    categories: frozenset[str] | None = None
    depth: int | None = None


class ThreadState(NamedTuple):
    """Where one path through the program stands."""

    mesh: Mesh = NO_MESH
    block: MeshBlock | None = None
    states: tuple[ErrorState, ...] = (ErrorState(),)
    categories: frozenset[str] = frozenset()
    answers: frozenset[tuple[Question, int]] = frozenset()
    stored: frozenset[tuple[tuple[Mesh, ...], Mesh | None]] = frozenset()
    flipped: frozenset[Hashable] = frozenset()  # the subjects of answers that may no longer hold
    restore: Restore = Restore()
    leaving: str = ""
    exception: str = ""  # the one that is on its way out,
    interrupted: MeshBlock | None = None  # and the context whose pending errors it has discarded
    leaving_later: str = ""  # how the block at a manager's `yield` was left
    ended: frozenset[MeshUse] = frozenset()  # new contexts whose traces are still cached
    is_inherited: bool = False  # a caller that is not visible may have set a mesh
    lasting: bool = False  # whether a mesh has been set that no `with` shows

    def with_state(self, state: ErrorState) -> ThreadState:
        return self._replace(states=(*self.states[:-1], state))


class Clash(NamedTuple):
    first: MeshUse
    second: MeshUse


@dataclass
class Usage:
    """Everything that was seen of one block."""

    meshes: dict[Mesh, None] = field(default_factory=dict)
    others: set[Mesh] = field(default_factory=set)  # those that callers which are not visible may give it
    uses: dict[Place, None] = field(default_factory=dict)
    cached: set[Hashable] = field(default_factory=set)  # the checks it reaches through a cached trace
    entered: How = How.DIRECTLY
    checked: How = How.DIRECTLY
    outer: set[MeshBlock] = field(default_factory=set)  # the blocks that it runs inside
    is_on_default: bool = False

    def absorb(self, other: Usage) -> None:
        self.meshes |= other.meshes
        self.others |= other.others
        self.uses |= other.uses
        self.cached |= other.cached
        self.entered |= other.entered
        self.checked |= other.checked
        self.outer |= other.outer
        self.is_on_default |= other.is_on_default


@dataclass
class Outcome:
    usage: dict[MeshBlock | None, Usage] = field(default_factory=dict)
    clashes: dict[Clash, Place] = field(default_factory=dict)
    undecided: dict[Clash, Place] = field(default_factory=dict)  # not known to differ, nor to agree
    faults: dict[Place, tuple[Fault, MeshBlock | None]] = field(default_factory=dict)
    discarding: dict[MeshBlock, None] = field(default_factory=dict)  # contexts that end with an error pending
    maybe_discarding: dict[MeshBlock, Remark] = field(default_factory=dict)
    interrupted: dict[MeshBlock, None] = field(default_factory=dict)  # by an exception that is caught
    unraised: dict[Place, None] = field(default_factory=dict)
    stale: dict[Place, None] = field(default_factory=dict)  # checks that write to a state which has ended
    assumed: dict[Place, None] = field(default_factory=dict)  # checks that need a mesh from the caller
    changes_mesh: set[MeshBlock] = field(default_factory=set)  # contexts given a mesh that is not in force
    implied: set[Place] = field(default_factory=set)  # unknown calls: all that some raise could be for
    is_complete: bool = True


class Refusal(NamedTuple):
    """JAX refused these uses in these blocks, whatever the source leaves open."""

    places: frozenset[Place]
    blocks: frozenset[MeshBlock | None]
    fault: Fault | None
    state: Mesh
    use: Mesh
    is_about_devices: bool


class Program(NamedTuple):
    """One visible path through the project: a script, or a function that nothing visibly calls."""

    events: Events
    release: Version
    is_script: bool = False
    refusals: tuple[Refusal, ...] = ()
    implied: frozenset[Place] = frozenset()  # the unknown calls that are taken to make a check


class Changes(NamedTuple):
    wrapped: dict[MeshBlock, None]  # these get a context,
    moved: set[MeshBlock]  # these also the raise that follows them,
    cleared: dict[MeshBlock, None] | None = None  # and these `jax.clear_caches()`, once that is chosen


def resumed(threads: list[ThreadState], after: str) -> list[ThreadState]:
    return list(
        dict.fromkeys(each._replace(leaving="") if each.leaving == after else each for each in threads)
    )


def restored(thread: ThreadState) -> ThreadState:
    entry, categories, depth = thread.restore
    if entry:
        thread = thread._replace(block=entry.block, mesh=entry.mesh)
    if categories is not None:
        thread = thread._replace(categories=categories)
    return thread._replace(states=thread.states[:depth])


def after_setting(event: ev.Setting, thread: ThreadState) -> ThreadState:
    """What does not last notes in `restore` what it replaces, unless an earlier setting has."""
    restore = thread.restore
    match event:
        case ev.SetMesh(mesh, lasting, options, site):
            if not lasting and restore.entry is None:
                restore = restore._replace(entry=MeshUse(thread.block, thread.mesh))
            thread = thread._replace(
                mesh=dict(thread.stored).get(options) or mesh, block=None, is_inherited=False
            )
            thread = thread._replace(lasting=thread.lasting or lasting or bool(site))
        case ev.Unwind():
            thread, restore = restored(thread), Restore()
        case ev.Store(options, held):
            thread = thread._replace(stored=frozenset((dict(thread.stored) | {options: held}).items()))
        case ev.SetBehavior(settings, lasting):
            if not lasting and restore.categories is None:
                restore = restore._replace(categories=thread.categories)
            switched = dict.fromkeys(thread.categories, True) | dict(settings)
            thread = thread._replace(categories=frozenset(name for name, on in switched.items() if on))
        case ev.NewState():
            restore = restore._replace(depth=restore.depth or len(thread.states))
            fresh = ErrorState(MeshUse(None, thread.mesh))
            thread = thread._replace(states=(*thread.states[: restore.depth], fresh))
    return thread._replace(restore=restore)


def answer_to(question: Question, answers: dict[Question, int]) -> int | None:
    if question in answers or question.among is None:
        return answers.get(question)
    for (subject, among), arm in answers.items():
        if among is None or subject != question.subject:
            continue
        if arm == 0 and among <= question.among:
            return 0
        if among.isdisjoint(question.among) if arm == 0 else among >= question.among:
            return 1
    return None


def without_idle_answers(threads: list[ThreadState]) -> list[ThreadState]:
    """Join the paths that differ only in their answers, keeping the answers they agree on."""
    joined: dict[ThreadState, frozenset[tuple[Question, int]]] = {}
    for thread in threads:
        bare = thread._replace(answers=frozenset())
        joined[bare] = joined.get(bare, thread.answers) & thread.answers
    return [thread._replace(answers=answers) for thread, answers in joined.items()]
