"""What a simulation starts from, where its paths stand, and what it finds."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import steps as s
from jaxfix.codemods.rules.error_context_mesh.conflicts import Fault
from jaxfix.codemods.rules.error_context_mesh.steps import How, Place, Site, Steps

UNSEEN = "unseen"  # stands for any cached check inside `jax.numpy` or an unknown callable


class Visit(NamedTuple):
    """A site under one mesh. Code under no mesh has no site."""

    site: Site | None
    mesh: Mesh


class Remark(NamedTuple):
    """A clause about a place, which stands in it as `{}`."""

    clause: str
    place: Place


class State(NamedTuple):
    """One error state: who made it, and where the errors that wait in it come from."""

    owner: Visit | None = None
    pending: frozenset[Place] = frozenset()  # a site, or one check for all the code outside any
    maybe_pending: Remark | None = None


class Restore(NamedTuple):
    """What the innermost `with` puts back."""

    visit: Visit | None = None
    categories: frozenset[str] | None = None
    depth: int | None = None


class World(NamedTuple):
    """Where one path through the program stands."""

    mesh: Mesh = NO_MESH
    site: Site | None = None
    states: tuple[State, ...] = (State(),)
    categories: frozenset[str] = frozenset()
    answers: frozenset[tuple[s.Question, int]] = frozenset()
    stored: frozenset[tuple[tuple[Mesh, ...], Mesh | None]] = frozenset()
    flipped: frozenset[Hashable] = frozenset()  # the subjects of answers that may no longer hold
    restore: Restore = Restore()
    leaving: str = ""
    exception: str = ""  # the one that is on its way out,
    interrupted: Site | None = None  # and the context whose pending errors it has discarded
    leaving_later: str = ""  # how the block at a manager's `yield` was left
    ended: frozenset[Visit] = frozenset()  # new contexts whose traces are still cached
    is_inherited: bool = False  # a caller that is not visible may have set a mesh
    lasting: bool = False  # whether a global call has set a mesh

    def with_state(self, state: State) -> World:
        return self._replace(states=(*self.states[:-1], state))


class Clash(NamedTuple):
    first: Visit
    second: Visit


@dataclass
class Usage:
    """Everything that was seen of one site."""

    meshes: dict[Mesh, None] = field(default_factory=dict)
    uses: dict[Place, None] = field(default_factory=dict)
    cached: set[Hashable] = field(default_factory=set)  # the checks it reaches through a cached trace
    entered: How = How.DIRECTLY
    checked: How = How.DIRECTLY
    outer: set[Site] = field(default_factory=set)  # the sites that it runs inside
    is_on_default: bool = False

    def absorb(self, other: Usage) -> None:
        self.meshes |= other.meshes
        self.uses |= other.uses
        self.cached |= other.cached
        self.entered |= other.entered
        self.checked |= other.checked
        self.outer |= other.outer
        self.is_on_default |= other.is_on_default


@dataclass
class Outcome:
    usage: dict[Site | None, Usage] = field(default_factory=dict)
    clashes: dict[Clash, Place] = field(default_factory=dict)
    doubts: dict[Clash, Place] = field(default_factory=dict)  # not known to differ, nor to agree
    faults: dict[Place, tuple[Fault, Site | None]] = field(default_factory=dict)
    discarding: dict[Site, None] = field(default_factory=dict)  # contexts that end with an error pending
    maybe_discarding: dict[Site, Remark] = field(default_factory=dict)
    interrupted: dict[Site, None] = field(default_factory=dict)  # likewise, by an exception that is caught
    unraised: dict[Place, None] = field(default_factory=dict)
    stale: dict[Place, None] = field(default_factory=dict)  # checks that write to a state which has ended
    assumed: dict[Place, None] = field(default_factory=dict)  # checks that need a mesh from the caller
    changes_mesh: set[Site] = field(default_factory=set)  # contexts given a mesh that is not in force
    is_complete: bool = True


class Witness(NamedTuple):
    """From a log: these uses failed in these sites, whatever the source leaves open."""

    places: frozenset[Place] = frozenset()
    sites: frozenset[Site | None] = frozenset()
    fault: Fault | None = None


class Program(NamedTuple):
    """One visible path through the project: a script, or a function that nothing visibly calls."""

    steps: Steps
    release: Version
    is_script: bool = False
    witness: Witness = Witness()


class Changes(NamedTuple):
    wrapped: dict[Site, None]  # these get a context,
    moved: set[Site]  # these also the raise that follows them,
    cleared: dict[Site, None] | None = None  # and these start with `jax.clear_caches()`, once that is chosen


def resumed(worlds: list[World], after: str) -> list[World]:
    return list(dict.fromkeys(w._replace(leaving="") if w.leaving == after else w for w in worlds))


def restored(world: World) -> World:
    visit, categories, depth = world.restore
    if visit:
        world = world._replace(site=visit.site, mesh=visit.mesh)
    if categories is not None:
        world = world._replace(categories=categories)
    return world._replace(states=world.states[:depth])


def answer_to(question: s.Question, answers: dict[s.Question, int]) -> int | None:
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


def without_idle_answers(worlds: list[World]) -> list[World]:
    """Join the paths that differ only in their answers, keeping the answers they agree on."""
    joined: dict[World, frozenset[tuple[s.Question, int]]] = {}
    for world in worlds:
        bare = world._replace(answers=frozenset())
        joined[bare] = joined.get(bare, world.answers) & world.answers
    return [world._replace(answers=answers) for world, answers in joined.items()]
