"""Plays a program's steps against a model of JAX's error state, as written or with contexts added."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from jaxfix.codemods.analysis.meshes import NO_MESH, Mesh, axes_differ
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import steps as s
from jaxfix.codemods.rules.error_context_mesh.conflicts import Fault, conflict, fault_of
from jaxfix.codemods.rules.error_context_mesh.steps import How, Place, Site, Steps

_MOST_WORLDS = 48
_FEW_WORLDS = 8
UNSEEN = "unseen"  # stands for any cached check inside `jax.numpy` or an unknown callable


class Visit(NamedTuple):
    """A site under one mesh. Code under no mesh has no site."""

    site: Site | None
    mesh: Mesh


class State(NamedTuple):
    """One error state: who made it, and where the errors that wait in it come from."""

    owner: Visit | None = None
    pending: frozenset[Place] = frozenset()  # a site, or one check for all the code outside any
    maybe_pending: Place | None = None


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
    restore: Restore = Restore()
    leaving: str = ""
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
    maybe_discarding: dict[Site, Place] = field(default_factory=dict)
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


def simulate(program: Program, changes: Changes | None = None) -> Outcome:
    player = _Player(program, changes or Changes({}, set()))
    player.finish(player.play(program.steps, [World(is_inherited=not program.is_script)], How.DIRECTLY))
    return player.outcome


class _Player:
    def __init__(self, program: Program, changes: Changes) -> None:
        self.release, self.witness, self.changes = program.release, program.witness, changes
        self.moved_raises = {site.next_raise for site in changes.moved if site.next_raise}
        self.outcome = Outcome()
        self._played: dict[tuple[int, World, How], list[World]] = {}

    def finish(self, worlds: list[World]) -> None:
        for world in worlds:
            self.outcome.unraised |= dict.fromkeys(sorted(world.states[0].pending, key=lambda p: p.order))

    def play(self, steps: Steps, worlds: list[World], how: How) -> list[World]:
        for step in steps:
            after = ([world] if world.leaving else self._step(step, world, how) for world in worlds)
            worlds = self._merged(world for group in after for world in group)
        return worlds

    def _merged(self, worlds: Iterable[World]) -> list[World]:
        distinct = list(dict.fromkeys(worlds))
        if len(distinct) > _FEW_WORLDS:
            distinct = _without_idle_answers(distinct)
        if len(distinct) > _MOST_WORLDS:
            self.outcome.is_complete = False
        return distinct[:_MOST_WORLDS]

    def _step(self, step: s.Step, world: World, how: How) -> list[World]:
        match step:
            case s.Check():
                return [self._check(step, world, how)]
            case s.Raise():
                return [self._raise(step.place, world, how)]
            case s.Opaque():
                return [self._opaque(step.place, world)]
            case s.SetMesh(mesh, lasting):
                if not lasting and world.restore.visit is None:
                    world = world._replace(
                        restore=world.restore._replace(visit=Visit(world.site, world.mesh))
                    )
                return [
                    world._replace(mesh=mesh, site=None, lasting=world.lasting or lasting, is_inherited=False)
                ]
            case s.SetBehavior(settings, lasting):
                if not lasting and world.restore.categories is None:
                    world = world._replace(restore=world.restore._replace(categories=world.categories))
                switched = dict.fromkeys(world.categories, True) | dict(settings)
                return [world._replace(categories=frozenset(c for c, on in switched.items() if on))]
            case s.NewState():
                depth = world.restore.depth or len(world.states)
                states = (*world.states[:depth], State(Visit(None, world.mesh)))
                return [world._replace(states=states, restore=world.restore._replace(depth=depth))]
            case s.Exit(kind):
                return [] if kind == "raise" else [world._replace(leaving=kind)]
            case s.Manager(body):
                inside = self.play(body, [world._replace(leaving_later="")], how)
                return [
                    w._replace(leaving=w.leaving_later, leaving_later=world.leaving_later) for w in inside
                ]
            case s.Yield(body):
                return [
                    w._replace(leaving="", leaving_later=w.leaving) for w in self.play(body, [world], how)
                ]
            case s.Scope(body):
                inside = self.play(body, [world._replace(restore=Restore())], how)
                return [_restored(each)._replace(restore=world.restore) for each in inside]
            case s.Region():
                return self._region(step, world, how)
            case s.Call():
                return self._call(step, world, how | step.how)
            case s.Answer(question, arm):
                return [world._replace(answers=frozenset((dict(world.answers) | {question: arm}).items()))]
            case s.Choice():
                return self._choice(step, world, how)
            case s.Loop():
                return self._loop(step, world, how | How.LOOPED)
            case s.Finally(body, final):
                return [
                    last._replace(leaving=last.leaving or left.leaving)
                    for left in self.play(body, [world], how)
                    for last in self.play(final, [left._replace(leaving="")], how)
                ]

    def _check(self, check: s.Check, world: World, how: How) -> World:
        place, predicate, state = check.place, check.predicate, world.states[-1]
        is_array = predicate.kind == "jax" or How.TRACED in how
        if check.categories and not (check.categories & world.categories and is_array):
            return world
        self._usage(world, place).checked |= how
        if check.categories or How.TRACED in how:
            self._cache(world, UNSEEN if check.categories else place, place)
        owner = state.owner or Visit(world.site, world.mesh)
        if world.is_inherited and predicate.home and predicate.home is not NO_MESH:
            self.outcome.assumed[place] = None
            owner = Visit(owner.site, predicate.home) if owner.mesh is NO_MESH else owner
        if world.lasting and predicate.kind == "jax" and predicate.home is NO_MESH:
            predicate = predicate._replace(home=None, is_stranded=False)  # no `with` shows where it was made
        fault = fault_of(predicate, how, world.mesh, owner.mesh, self.release)
        if self.witness.fault and place in self.witness.places and world.site in self.witness.sites:
            fault = self.witness.fault if fault in (None, Fault.LIKELY_RANK) else fault
        if fault and (predicate.kind or not check.categories):
            self.outcome.faults.setdefault(place, (fault, world.site))
        # Under no mesh it is the array that decides.
        mesh = predicate.home if world.mesh is NO_MESH else world.mesh
        if state.owner and (mesh or place in self.witness.places):
            self._compare(owner, Visit(world.site, mesh or NO_MESH), place)
        source = world.site.place if world.site else next(iter(self.outcome.usage[None].uses))
        pending = state.pending if How.NOT_RUN in how else state.pending | {source}
        return world.with_state(state._replace(owner=owner, pending=pending))

    def _cache(self, world: World, check: Hashable, place: Place) -> None:
        """A cached trace concerns its site, and the context whose state it holds."""
        usage, owner = self.outcome.usage, world.states[-1].owner
        for site in {world.site, owner.site if owner and len(world.states) > 1 else world.site}:
            usage.setdefault(site, Usage()).cached.add(check)
            usage[site].meshes[world.mesh] = None
        if any(
            check in usage[site].cached and not axes_differ(mesh, world.mesh) for site, mesh in world.ended
        ):
            self.outcome.stale[place] = None

    def _raise(self, place: Place, world: World, how: How) -> World:
        state = world.states[-1]
        if How.TRACED in how:
            if state.owner:
                self.outcome.faults.setdefault(place, (Fault.TRACED_RAISE, world.site))
            return world
        if place.node in self.moved_raises:
            return world
        if world.mesh is not NO_MESH:
            self._usage(world, place)
            if state.owner:
                self._compare(state.owner, Visit(world.site, world.mesh), place)
        return world.with_state(State(state.owner))

    def _opaque(self, place: Place, world: World) -> World:
        if world.site is None:
            return world
        self._cache(world._replace(ended=frozenset()), UNSEEN, place)
        state = world.states[-1]
        return world.with_state(state._replace(maybe_pending=state.maybe_pending or place))

    def _usage(self, world: World, place: Place) -> Usage:
        usage = self.outcome.usage.setdefault(world.site, Usage())
        usage.meshes[world.mesh] = usage.uses[place] = None
        usage.is_on_default |= len(world.states) == 1
        return usage

    def _compare(self, first: Visit, second: Visit, place: Place) -> None:
        differ = conflict(first.mesh, second.mesh, self.release)
        if differ is None and place in self.witness.places and second.site in self.witness.sites:
            differ = True
        if differ is not False:
            record = self.outcome.clashes if differ else self.outcome.doubts
            record.setdefault(Clash(first, second), place)

    def _region(self, region: s.Region, world: World, how: How) -> list[World]:
        site = region.site
        if region.mesh and region.mesh != world.mesh:
            self.outcome.changes_mesh.add(site)
            return self._step(s.Scope((s.SetMesh(region.mesh), region)), world, how)
        usage = self.outcome.usage.setdefault(site, Usage())
        usage.entered |= how
        usage.outer.update(filter(None, [world.restore.visit and world.restore.visit.site, world.site]))
        if world.categories:  # any call into JAX may reach one of its cached checks
            usage.cached.add(UNSEEN)
        has_context = site.kind != "mesh" or site in self.changes.wrapped
        fresh = (State(Visit(site, world.mesh)),) if has_context else ()
        ended = frozenset() if site in (self.changes.cleared or ()) else world.ended
        inside = self.play(
            region.body, [world._replace(site=site, states=world.states + fresh, ended=ended)], how
        )
        if has_context:
            inside = [
                self._leave_context(Visit(site, world.mesh), each, len(world.states)) for each in inside
            ]
        return [each._replace(site=world.site) if each.site == site else each for each in inside]

    def _leave_context(self, visit: Visit, world: World, depth: int) -> World:
        site, state = visit.site, world.states[depth] if depth < len(world.states) else State()
        if site and (world.leaving or site.next_raise not in self.moved_raises):
            if state.pending:
                self.outcome.discarding[site] = None
            if state.maybe_pending:
                self.outcome.maybe_discarding.setdefault(site, state.maybe_pending)
        if (
            site in self.changes.wrapped
            and self.outcome.usage[site].cached
            and self.changes.cleared is not None
        ):
            world = world._replace(ended=world.ended | {visit})
        return world._replace(states=world.states[:depth])

    def _call(self, call: s.Call, world: World, how: How) -> list[World]:
        if call.in_new_thread:
            self.finish(self.play(call.body, [World()], how))
            return [world]
        return self._once(call.body, world, how, "return")

    def _once(self, body: Steps, world: World, how: How, ends_at: str) -> list[World]:
        key = id(body), world, how
        if key not in self._played:
            self._played[key] = _resumed(self.play(body, [world], how), ends_at)
        return self._played[key]

    def _choice(self, choice: s.Choice, world: World, how: How) -> list[World]:
        answer = _answer(choice.question, dict(world.answers)) if choice.question else None
        if answer is not None:
            return self.play(choice.arms[answer], [world], how)
        worlds = []
        for index, arm in enumerate(choice.arms):
            answers = world.answers if choice.question is None else world.answers | {(choice.question, index)}
            worlds += self.play(arm, [world._replace(answers=answers)], how)
        return worlds

    def _loop(self, loop: s.Loop, world: World, how: How) -> list[World]:
        if not loop.repeats:
            worlds = [world]
            for body in loop.passes:
                worlds = _resumed(self.play(body, worlds, how), "continue")
            return _resumed(worlds, "break")
        seen, pending = {world: None}, [world]
        while pending and len(seen) <= _MOST_WORLDS:
            start = pending.pop()
            fresh = [each for each in self._once(loop.passes[0], start, how, "continue") if each not in seen]
            seen |= dict.fromkeys(fresh)
            pending += [each for each in fresh if not each.leaving]
        return _resumed(list(seen), "break")


def _resumed(worlds: list[World], after: str) -> list[World]:
    return list(dict.fromkeys(w._replace(leaving="") if w.leaving == after else w for w in worlds))


def _restored(world: World) -> World:
    visit, categories, depth = world.restore
    if visit:
        world = world._replace(site=visit.site, mesh=visit.mesh)
    if categories is not None:
        world = world._replace(categories=categories)
    return world._replace(states=world.states[:depth])


def _answer(question: s.Question, answers: dict[s.Question, int]) -> int | None:
    if question in answers or question.equals is None:
        return answers.get(question)
    others = (asked for asked, arm in answers.items() if arm == 0 and asked.equals is not None)
    return 1 if any(asked.subject == question.subject for asked in others) else None


def _without_idle_answers(worlds: list[World]) -> list[World]:
    """Join the paths that differ only in their answers, keeping the answers they agree on."""
    joined: dict[World, frozenset[tuple[s.Question, int]]] = {}
    for world in worlds:
        bare = world._replace(answers=frozenset())
        joined[bare] = joined.get(bare, world.answers) & world.answers
    return [world._replace(answers=answers) for world, answers in joined.items()]
