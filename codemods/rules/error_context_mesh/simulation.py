"""Plays a program's steps against a model of JAX's error state, as written or with contexts added."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from jaxfix.codemods.analysis.meshes import NO_MESH, axes_differ
from jaxfix.codemods.rules.error_context_mesh import steps as s
from jaxfix.codemods.rules.error_context_mesh.conflicts import GUESSES, Fault, conflict, fault_of
from jaxfix.codemods.rules.error_context_mesh.steps import How, Place, Steps
from jaxfix.codemods.rules.error_context_mesh.worlds import (
    UNSEEN,
    Changes,
    Clash,
    Outcome,
    Program,
    Remark,
    Restore,
    State,
    Usage,
    Visit,
    World,
    answer_to,
    restored,
    resumed,
    without_idle_answers,
)

_MOST_WORLDS = 48
_FEW_WORLDS = 8
_CATCH_ALL = frozenset({"BaseException", "Exception"})
_UNKNOWN_CALL = "the call at {} may set an error after the last raise"
_DEFERRED = "the iterator at {} runs its checks only when it is consumed, which may be after the last raise"
_FLIPPED = "a flag changes in the block at {}, so the raise may be skipped after a check has run"
_SKIPPED = "an exception that is swallowed can skip the raise in the block at {}"


def simulate(program: Program, changes: Changes | None = None) -> Outcome:
    player = _Player(program, changes or Changes({}, set()))
    player.finish(player.play(program.steps, [World(is_inherited=not program.is_script)], How.DIRECTLY))
    return player.outcome


def _maybe_pending(world: World, remark: Remark) -> World:
    state = world.states[-1]
    return (
        world.with_state(state._replace(maybe_pending=state.maybe_pending or remark)) if world.site else world
    )


class _Player:
    def __init__(self, program: Program, changes: Changes) -> None:
        self.release, self.witness, self.changes = program.release, program.witness, changes
        self.moved_raises = {site.next_raise for site in changes.moved if site.next_raise}
        self.outcome = Outcome()
        self._subjects: dict[str, set[Hashable]] = {}  # of the questions asked so far, by the words they read
        self._played: dict[tuple[int, World, How], list[World]] = {}

    def finish(self, worlds: list[World]) -> None:
        for world in (world for world in worlds if world.leaving != "raise"):
            self.outcome.unraised |= dict.fromkeys(sorted(world.states[0].pending, key=lambda p: p.order))

    def play(self, steps: Steps, worlds: list[World], how: How) -> list[World]:
        for step in steps:
            after = ([world] if world.leaving else self._step(step, world, how) for world in worlds)
            worlds = self._merged(world for group in after for world in group)
        return worlds

    def _merged(self, worlds: Iterable[World]) -> list[World]:
        distinct = list(dict.fromkeys(worlds))
        if len(distinct) > _FEW_WORLDS:
            distinct = without_idle_answers(distinct)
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
            case s.Deferred(place, escapes):
                if escapes:
                    self._risk(world, Remark(_DEFERRED, place))
                return [_maybe_pending(world, Remark(_DEFERRED, place))]
            case s.MayFail():
                is_felt = How.GUARDED in how and How.TRACED not in how and world.states[-1].pending
                return [world, world._replace(leaving="raise", exception=s.ANY_ERROR)] if is_felt else [world]
            case s.Flip(word):
                asked = {question.subject for question, _ in world.answers} & self._subjects.get(word, set())
                return [world._replace(flipped=world.flipped | asked)]
            case s.SetMesh(mesh, lasting, options):
                mesh = dict(world.stored).get(options) or mesh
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
            case s.Exit(kind, exception):
                is_fatal = kind == "raise" and How.GUARDED not in how
                return [] if is_fatal else [world._replace(leaving=kind, exception=exception)]
            case s.Catch():
                return self._catch(step, world, how)
            case s.Manager(body):
                inside = self.play(body, [world._replace(leaving_later="")], how)
                return [
                    w._replace(
                        leaving="raise" if w.leaving == "raise" else w.leaving_later,
                        leaving_later=world.leaving_later,
                    )
                    for w in inside
                ]
            case s.Yield(body):
                return [
                    w if w.leaving == "raise" else w._replace(leaving="", leaving_later=w.leaving)
                    for w in self.play(body, [world], how)
                ]
            case s.Scope(body):
                inside = self.play(body, [world._replace(restore=Restore())], how)
                return [restored(each)._replace(restore=world.restore) for each in inside]
            case s.Region():
                return self._region(step, world, how)
            case s.Call():
                return self._call(step, world, how | step.how)
            case s.Store(options, held):
                return [world._replace(stored=frozenset((dict(world.stored) | {options: held}).items()))]
            case s.Choice():
                return self._choice(step, world, how)
            case s.Loop():
                passed = self._loop(step, world, how | How.LOOPED)
                broken = resumed([each for each in passed if each.leaving], "break")
                return self.play(step.orelse, [each for each in passed if not each.leaving], how) + broken
            case s.Finally(body, final):
                return [
                    last._replace(leaving=last.leaving or left.leaving)
                    for left in self.play(body, [world], how)
                    for last in self.play(final, [left._replace(leaving="")], how)
                ]

    def _catch(self, catch: s.Catch, world: World, how: How) -> list[World]:
        worlds, skipping = [], None
        for each in self.play(catch.body, [world], how | How.GUARDED):
            caught = catch.exceptions & {each.exception, *_CATCH_ALL}
            if each.exception == s.ANY_ERROR:
                caught = catch.exceptions - s.DELIBERATE
            if each.leaving == "raise" and caught:
                if each.states[-1].pending and not catch.is_flushed:
                    skipping = world.site
                if each.interrupted:
                    self.outcome.interrupted[each.interrupted] = None
            elif each.leaving != "raise" or How.GUARDED in how:
                worlds.append(each)
        return [_maybe_pending(w, Remark(_SKIPPED, skipping.place)) for w in worlds] if skipping else worlds

    def _check(self, check: s.Check, world: World, how: How) -> World:
        place, predicate, state = check.place, check.predicate, world.states[-1]
        is_array = predicate.kind == "jax" or How.TRACED in how
        if check.categories and not (check.categories & world.categories and is_array):
            return world
        self._usage(world, place).checked |= how
        if check.categories or how & (How.TRACED | How.DECORATED):
            self._cache(world, UNSEEN if check.categories else place, place)
        owner = state.owner or Visit(world.site, world.mesh)
        if world.is_inherited and predicate.home and predicate.home is not NO_MESH:
            self.outcome.assumed[place] = None
            owner = Visit(owner.site, predicate.home) if owner.mesh is NO_MESH else owner
        if world.lasting and predicate.kind == "jax" and predicate.home is NO_MESH:
            predicate = predicate._replace(home=None, is_stranded=False)  # no `with` shows where it was made
        fault = fault_of(predicate, how, world.mesh, owner.mesh, self.release)
        if self.witness.fault and place in self.witness.places and world.site in self.witness.sites:
            fault = self.witness.fault if fault in (None, *GUESSES) else fault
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
        return _maybe_pending(world, Remark(_UNKNOWN_CALL, place))

    def _risk(self, world: World, remark: Remark) -> None:
        """The context in force may end with an error pending, whatever follows."""
        owner = world.states[-1].owner
        if owner and owner.site and len(world.states) > 1:
            self.outcome.maybe_discarding.setdefault(owner.site, remark)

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
        site, how = region.site, how & ~How.DECORATED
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
        if world.leaving == "raise":
            world = world._replace(interrupted=site) if state.pending else world
        elif site and (world.leaving or site.next_raise not in self.moved_raises):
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
            self._played[key] = resumed(self.play(body, [world], how), ends_at)
        return self._played[key]

    def _choice(self, choice: s.Choice, world: World, how: How) -> list[World]:
        answer = answer_to(choice.question, dict(world.answers)) if choice.question else None
        world = self._asked(choice, choice.question.subject, world) if choice.question else world
        if answer is not None:
            return self.play(choice.arms[answer], [world], how)
        worlds = []
        for index, arm in enumerate(choice.arms):
            answers = world.answers if choice.question is None else world.answers | {(choice.question, index)}
            worlds += self.play(arm, [world._replace(answers=answers)], how)
        return worlds

    def _asked(self, choice: s.Choice, subject: Hashable, world: World) -> World:
        """A flag keeps its answer here. If it was set meanwhile, no pending error may depend on that."""
        for word in choice.reads:
            self._subjects.setdefault(word, set()).add(subject)
        if subject not in world.flipped:
            return world
        if not world.states[-1].pending:
            return world._replace(flipped=world.flipped - {subject})
        inner = (step for arm in choice.arms for step in s.nested(arm, in_scopes=True))
        if world.site and any(isinstance(step, s.Raise | s.Exit) for step in inner):
            self._risk(world, Remark(_FLIPPED, world.site.place))
        return world

    def _loop(self, loop: s.Loop, world: World, how: How) -> list[World]:
        if not loop.repeats:
            worlds = [world]
            for body in loop.passes:
                worlds = resumed(self.play(body, worlds, how), "continue")
            return worlds
        seen, pending = {world: None}, [world]
        while pending and len(seen) <= _MOST_WORLDS:
            start = pending.pop()
            fresh = [each for each in self._once(loop.passes[0], start, how, "continue") if each not in seen]
            seen |= dict.fromkeys(fresh)
            pending += [each for each in fresh if not each.leaving]
        return list(seen)
