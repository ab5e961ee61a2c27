"""Plays a program's events against a model of JAX's error state, as written or with contexts added."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from jaxfix.codemods.analysis.fuel import TANK
from jaxfix.codemods.analysis.meshes import NO_MESH, axes_differ
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.conflicts import conflict, fault_of
from jaxfix.codemods.rules.error_context_mesh.events import Events, How, MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.reasons import GUESSES, Fault, Risk
from jaxfix.codemods.rules.error_context_mesh.state import (
    UNSEEN,
    Changes,
    Clash,
    ErrorState,
    MeshUse,
    Outcome,
    Program,
    Refusal,
    Remark,
    Restore,
    ThreadState,
    Usage,
    after_setting,
    answer_to,
    restored,
    resumed,
    without_idle_answers,
)

_MOST_THREADS = 48  # paths that are followed at once; with more, no fix is safe
_FEW_THREADS = 8  # beyond these, paths that differ only in their answers are joined
_CATCH_ALL = frozenset({"BaseException", "Exception"})


def simulate(program: Program, changes: Changes | None = None) -> Outcome:
    player = _Player(program, changes or Changes({}, set()))
    player.finish(
        player.play(program.events, [ThreadState(is_inherited=not program.is_script)], How.DIRECTLY)
    )
    return player.outcome


def _maybe_pending(thread: ThreadState, remark: Remark) -> ThreadState:
    state = thread.states[-1]
    return (
        thread.with_state(state._replace(maybe_pending=state.maybe_pending or remark))
        if thread.block
        else thread
    )


class _Player:
    def __init__(self, program: Program, changes: Changes) -> None:
        self.release, self.refusals, self.changes = program.release, program.refusals, changes
        self.moved_raises = {block.next_raise for block in changes.moved if block.next_raise}
        self.implied, self.outcome = program.implied, Outcome()
        self._subjects: dict[str, set[Hashable]] = {}  # of the questions asked so far, by the words they read
        self._steps = 0
        self._played: dict[tuple[int, ThreadState, How], list[ThreadState]] = {}

    def finish(self, threads: list[ThreadState]) -> None:
        for thread in (thread for thread in threads if thread.leaving != "raise"):
            self.outcome.unraised |= dict.fromkeys(sorted(thread.states[0].pending, key=lambda p: p.order))

    def play(self, events: Events, threads: list[ThreadState], how: How) -> list[ThreadState]:
        for event in events:
            after = ([thread] if thread.leaving else self._event(event, thread, how) for thread in threads)
            threads = self._merged(thread for group in after for thread in group)
        return threads

    def _merged(self, threads: Iterable[ThreadState]) -> list[ThreadState]:
        distinct = list(dict.fromkeys(threads))
        if len(distinct) > _FEW_THREADS:
            distinct = without_idle_answers(distinct)
        self._steps += len(distinct)
        most = _MOST_THREADS if self._steps < TANK else 1
        self.outcome.is_complete &= len(distinct) <= most
        return distinct[:most]

    def _event(self, event: ev.Event, thread: ThreadState, how: How) -> list[ThreadState]:
        match event:
            case ev.Check():
                return [self._check(event, thread, how)]
            case ev.Raise():
                return [self._raise(event.place, thread, how)]
            case ev.UnknownCall():
                return [self._unknown(event, thread, how)]
            case ev.Deferred(place, escapes):
                if escapes:
                    self._risk(thread, Remark(Risk.LAZY_CHECKS, place))
                return [_maybe_pending(thread, Remark(Risk.LAZY_CHECKS, place))]
            case ev.MayFail():
                is_felt = How.GUARDED in how and How.TRACED not in how and thread.states[-1].pending
                return (
                    [thread, thread._replace(leaving="raise", exception=ev.ANY_ERROR)]
                    if is_felt
                    else [thread]
                )
            case ev.Flip(word):
                asked = {question.subject for question, _ in thread.answers} & self._subjects.get(word, set())
                return [thread._replace(flipped=thread.flipped | asked)]
            case ev.SetMesh() | ev.Unwind() | ev.Store() | ev.SetBehavior() | ev.NewState():
                return [after_setting(event, thread)]
            case ev.Exit(kind, exception):
                is_fatal = kind == "raise" and How.GUARDED not in how
                return [] if is_fatal else [thread._replace(leaving=kind, exception=exception)]
        return self._compound(event, thread, how)

    def _compound(self, event: ev.Compound, thread: ThreadState, how: How) -> list[ThreadState]:
        match event:
            case ev.Catch():
                return self._catch(event, thread, how)
            case ev.Manager(body):
                inside = self.play(body, [thread._replace(leaving_later="")], how)
                return [
                    each._replace(
                        leaving="raise" if each.leaving == "raise" else each.leaving_later,
                        leaving_later=thread.leaving_later,
                    )
                    for each in inside
                ]
            case ev.Yield(body):
                return [
                    each if each.leaving == "raise" else each._replace(leaving="", leaving_later=each.leaving)
                    for each in self.play(body, [thread], how)
                ]
            case ev.Scope(body):
                inside = self.play(body, [thread._replace(restore=Restore())], how)
                return [restored(each)._replace(restore=thread.restore) for each in inside]
            case ev.InBlock():
                return self._in_block(event, thread, how)
            case ev.Call():
                return self._call(event, thread, how | event.how)
            case ev.Choice():
                return self._choice(event, thread, how)
            case ev.Loop():
                again = How.LOOPED if event.is_sweep else How.LOOPED | How.REPEATED
                passed = self._loop(event, thread, how | again)
                broken = resumed([each for each in passed if each.leaving], "break")
                return self.play(event.orelse, [each for each in passed if not each.leaving], how) + broken
            case ev.Finally(body, final):
                return [
                    last._replace(leaving=last.leaving or left.leaving)
                    for left in self.play(body, [thread], how)
                    for last in self.play(final, [left._replace(leaving="")], how)
                ]

    def _catch(self, catch: ev.Catch, thread: ThreadState, how: How) -> list[ThreadState]:
        threads, skipping = [], None
        for each in self.play(catch.body, [thread], how | How.GUARDED):
            caught = catch.exceptions & {each.exception, *_CATCH_ALL}
            if each.exception == ev.ANY_ERROR:
                caught = catch.exceptions - ev.DELIBERATE
            if each.leaving == "raise" and caught:
                if each.states[-1].pending and not catch.is_flushed:
                    skipping = thread.block
                if each.interrupted:
                    self.outcome.interrupted[each.interrupted] = None
            elif each.leaving != "raise" or How.GUARDED in how:
                threads.append(each)
        return (
            [_maybe_pending(each, Remark(Risk.RAISE_SKIPPED, skipping.place)) for each in threads]
            if skipping
            else threads
        )

    def _check(self, check: ev.Check, thread: ThreadState, how: How) -> ThreadState:
        place, predicate, state = check.place, check.predicate, thread.states[-1]
        is_array = predicate.kind == "jax" or How.TRACED in how
        if check.categories and not (check.categories & thread.categories and is_array):
            return thread
        self._usage(thread, place).checked |= how
        if check.categories or how & (How.TRACED | How.DECORATED):
            self._cache(thread, UNSEEN if check.categories else place, place)
        owner = state.owner or MeshUse(thread.block, thread.mesh)
        if thread.is_inherited and predicate.home and predicate.home is not NO_MESH:
            self.outcome.assumed[place] = None
            owner = MeshUse(owner.block, predicate.home) if owner.mesh is NO_MESH else owner
        if thread.lasting and predicate.kind == "jax" and predicate.home is NO_MESH:
            predicate = predicate._replace(home=None, is_stranded=False)  # no `with` shows where it was made
        fault = fault_of(predicate, how, thread.mesh, owner.mesh, self.release)
        refusal = self._refusal(place, thread.block)
        if refusal and refusal.fault and fault in (None, *GUESSES):
            fault = refusal.fault
        # Under no mesh it is the array that decides.
        mesh = predicate.home if thread.mesh is NO_MESH else thread.mesh
        lacks_mesh = thread.block and thread.block.enters and thread.block not in self.changes.wrapped
        if fault is Fault.PREDICATE_ELSEWHERE and lacks_mesh and predicate.home:
            self.outcome.clashes.setdefault(Clash(owner, MeshUse(thread.block, predicate.home)), place)
        elif fault and (predicate.kind or not check.categories):
            self.outcome.faults.setdefault(place, (fault, thread.block))
        if state.owner and (mesh or refusal):
            self._compare(owner, MeshUse(thread.block, mesh or NO_MESH), place)
        source = thread.block.place if thread.block else next(iter(self.outcome.usage[None].uses))
        pending = state.pending if How.NOT_RUN in how else state.pending | {source}
        return thread.with_state(state._replace(owner=owner, pending=pending, last_unknown=None))

    def _refusal(self, place: Place, block: MeshBlock | None) -> Refusal | None:
        return next((each for each in self.refusals if place in each.places and block in each.blocks), None)

    def _cache(self, thread: ThreadState, check: Hashable, place: Place) -> None:
        """A cached trace concerns its block, and the context whose state it holds."""
        usage, owner = self.outcome.usage, thread.states[-1].owner
        for block in {thread.block, owner.block if owner and len(thread.states) > 1 else thread.block}:
            usage.setdefault(block, Usage()).cached.add(check)
            usage[block].meshes[thread.mesh] = None
        if any(
            check in usage[block].cached and not axes_differ(mesh, thread.mesh)
            for block, mesh in thread.ended
        ):
            self.outcome.stale[place] = None

    def _raise(self, place: Place, thread: ThreadState, how: How) -> ThreadState:
        state = thread.states[-1]
        if How.TRACED in how:
            if state.owner:
                self.outcome.faults.setdefault(place, (Fault.TRACED_RAISE, thread.block))
            return thread
        if state.last_unknown and not state.pending:
            self.outcome.implied.add(state.last_unknown)
        if place.node in self.moved_raises:
            return thread
        if thread.mesh is not NO_MESH:
            self._usage(thread, place)
            if state.owner:
                self._compare(state.owner, MeshUse(thread.block, thread.mesh), place)
        return thread.with_state(ErrorState(state.owner))

    def _unknown(self, call: ev.UnknownCall, thread: ThreadState, how: How) -> ThreadState:
        if thread.block is None:
            return thread
        if call.place in self.implied:
            thread = self._check(ev.Check(call.place, ev.Array()), thread, how & How.NOT_RUN | How.DECORATED)
        elif not self.implied and not thread.states[-1].pending:
            thread = thread.with_state(thread.states[-1]._replace(last_unknown=call.place))
        if call.is_remote and call.place not in self.implied:
            return thread
        self._cache(thread._replace(ended=frozenset()), UNSEEN, call.place)
        return _maybe_pending(thread, Remark(Risk.UNRESOLVED_CALL, call.place))

    def _risk(self, thread: ThreadState, remark: Remark) -> None:
        """The context in force may end with an error pending, whatever follows."""
        owner = thread.states[-1].owner
        if owner and owner.block and len(thread.states) > 1:
            self.outcome.maybe_discarding.setdefault(owner.block, remark)

    def _usage(self, thread: ThreadState, place: Place) -> Usage:
        usage = self.outcome.usage.setdefault(thread.block, Usage())
        usage.meshes[thread.mesh] = usage.uses[place] = None
        usage.is_on_default |= len(thread.states) == 1
        return usage

    def _compare(self, first: MeshUse, second: MeshUse, place: Place) -> None:
        differ = conflict(first.mesh, second.mesh, self.release)
        if differ is None and self._refusal(place, second.block):
            differ = True
        if differ is not False:
            record = self.outcome.clashes if differ else self.outcome.undecided
            record.setdefault(Clash(first, second), place)

    def _in_block(self, event: ev.InBlock, thread: ThreadState, how: How) -> list[ThreadState]:
        block, how = event.block, how & ~How.DECORATED
        if block.enters and block not in self.changes.wrapped:
            is_global = thread.lasting and not (thread.block and thread.block.item)
            if thread.mesh is not NO_MESH and not (
                is_global and event.mesh and conflict(event.mesh, thread.mesh, self.release)
            ):
                return self.play(event.body, [thread], how)
        elif event.mesh and event.mesh != thread.mesh:
            self.outcome.changes_mesh.add(block)
            return self._event(ev.Scope((ev.SetMesh(event.mesh), event)), thread, how)
        usage = self.outcome.usage.setdefault(block, Usage())
        usage.entered |= how
        usage.others.update(event.others)
        usage.outer.update(filter(None, [thread.restore.entry and thread.restore.entry.block, thread.block]))
        if thread.categories:  # any call into JAX may reach one of its cached checks
            usage.cached.add(UNSEEN)
        has_context = block.kind != "mesh" or block in self.changes.wrapped
        fresh = (ErrorState(MeshUse(block, thread.mesh)),) if has_context else ()
        ended = frozenset() if block in (self.changes.cleared or ()) else thread.ended
        inside = self.play(
            event.body, [thread._replace(block=block, states=thread.states + fresh, ended=ended)], how
        )
        if has_context:
            inside = [
                self._leave_context(MeshUse(block, thread.mesh), each, len(thread.states)) for each in inside
            ]
        return [each._replace(block=thread.block) if each.block == block else each for each in inside]

    def _leave_context(self, entry: MeshUse, thread: ThreadState, depth: int) -> ThreadState:
        block, state = entry.block, thread.states[depth] if depth < len(thread.states) else ErrorState()
        if thread.leaving == "raise":
            thread = thread._replace(interrupted=block) if state.pending else thread
        elif block and (thread.leaving or block not in self.changes.moved):
            if state.pending:
                self.outcome.discarding[block] = None
            if state.maybe_pending:
                self.outcome.maybe_discarding.setdefault(block, state.maybe_pending)
        if (
            block in self.changes.wrapped
            and self.outcome.usage[block].cached
            and self.changes.cleared is not None
        ):
            thread = thread._replace(ended=thread.ended | {entry})
        return thread._replace(states=thread.states[:depth])

    def _call(self, call: ev.Call, thread: ThreadState, how: How) -> list[ThreadState]:
        if call.in_new_thread:
            self.finish(self.play(call.body, [ThreadState()], how))
            return [thread]
        return self._once(call.body, thread, how, "return")

    def _once(self, body: Events, thread: ThreadState, how: How, ends_at: str) -> list[ThreadState]:
        key = id(body), thread, how
        if key not in self._played:
            self._played[key] = resumed(self.play(body, [thread], how), ends_at)
        return self._played[key]

    def _choice(self, choice: ev.Choice, thread: ThreadState, how: How) -> list[ThreadState]:
        answer = answer_to(choice.question, dict(thread.answers)) if choice.question else None
        thread = self._asked(choice, choice.question.subject, thread) if choice.question else thread
        if answer is not None:
            return self.play(choice.arms[answer], [thread], how)
        threads = []
        for index, arm in enumerate(choice.arms):
            answers = (
                thread.answers if choice.question is None else thread.answers | {(choice.question, index)}
            )
            threads += self.play(arm, [thread._replace(answers=answers)], how)
        return threads

    def _asked(self, choice: ev.Choice, subject: Hashable, thread: ThreadState) -> ThreadState:
        """A flag keeps its answer here. If it was set meanwhile, no pending error may depend on that."""
        for word in choice.reads:
            self._subjects.setdefault(word, set()).add(subject)
        if subject not in thread.flipped:
            return thread
        if not thread.states[-1].pending:
            return thread._replace(flipped=thread.flipped - {subject})
        inner = (event for arm in choice.arms for event in ev.nested(arm, in_scopes=True))
        if thread.block and any(isinstance(event, ev.Raise | ev.Exit) for event in inner):
            self._risk(thread, Remark(Risk.FLAG_CHANGES, thread.block.place))
        return thread

    def _loop(self, loop: ev.Loop, thread: ThreadState, how: How) -> list[ThreadState]:
        if not loop.repeats:
            threads = [thread]
            for body in loop.passes:
                threads = resumed(self.play(body, threads, how), "continue")
            return threads
        seen, pending = {thread: None}, [thread]
        while pending and len(seen) <= _MOST_THREADS:
            start = pending.pop()
            fresh = [each for each in self._once(loop.passes[0], start, how, "continue") if each not in seen]
            seen |= dict.fromkeys(fresh)
            pending += [each for each in fresh if not each.leaving]
        return list(seen)
