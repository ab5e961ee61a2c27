"""A program reduced to what matters to JAX's error state: meshes, contexts, checks and raises."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Flag, auto
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.arrays.facts import Kind
from jaxfix.codemods.analysis.meshes import Mesh
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.paths import Question
from jaxfix.codemods.analysis.values import Expr

BlockKind = Literal["mesh", "context", "context with argument"]

ANY_ERROR = "any"  # what a call that fails raises
DELIBERATE = frozenset({"JaxValueError", "KeyboardInterrupt", "SystemExit"})  # and what it does not


class Place(NamedTuple):
    module: Module
    node: ast.AST

    @property
    def line(self) -> int:
        return self.module.line_of(self.module.start(self.node))

    @property
    def order(self) -> tuple[str, int]:
        return self.module.path, self.module.start(self.node)


class Evidence(NamedTuple):
    """What a run or a log showed of the project's statements."""

    callers: dict[Place, None]  # those on the way to a check or a raise
    checks: dict[Place, bool]  # those that made a check, and whether that is certain
    entries: set[ast.AST]  # those that entered a mesh


class How(Flag):
    """The way in which a piece of code comes to run."""

    DIRECTLY = 0
    LOOPED = auto()
    REPEATED = auto()  # by a loop, and perhaps under the same mesh
    TRANSFORMED = auto()
    TRACED = auto()  # by a transform that caches the trace
    NOT_RUN = auto()  # traced only: `lower`, `eval_shape`
    COMPILED = auto()  # ahead of time
    SHARD_MAPPED = auto()
    DECORATED = auto()  # by outside code, which may cache a trace
    GUARDED = auto()  # inside a `try` that may swallow an exception


@dataclass(frozen=True)
class MeshBlock:
    """Code that has a context of its own, or could be given one."""

    module: Module
    statements: tuple[ast.stmt, ...]
    item: ast.withitem | None = None  # None for statements with no `with` round them
    enter_method: str = ""  # its one statement hands the mesh to this, as in `self.enterContext(...)`
    kind: BlockKind = "mesh"
    early_context: ast.withitem | None = None  # entered before the mesh, in the same statement
    next_raise: ast.stmt | None = None  # the statement right after the block, if that is a raise
    is_raised_next: bool = False  # or else: nothing that matters happens between the block and a raise
    enters: str = ""  # the mesh that its predicates are placed on, which a new `with` would have to enter
    bystander: ast.stmt | None = field(default=None, compare=False)  # may mean something else under that
    may_catch: bool = field(default=False, compare=False)  # a manager that is not known would see the raise

    @property
    def place(self) -> Place:
        return Place(self.module, self.item.context_expr if self.item else self.statements[0])


class Array(NamedTuple):
    """What is visible of a value. `home` is the mesh it lives on."""

    kind: Kind | None = None
    rank: int | None = None
    home: Mesh | None = None
    rank_is_guess: bool = False
    is_likely_numpy: bool = False  # as `np.arange(n) + offset` is
    is_mapped: bool = False
    least_rank: int = 0  # a partition spec has no more entries than its array has dimensions
    is_stranded: bool = False  # made under no mesh, and checked inside a `with` that enters one
    placed_by: Expr | None = None  # where `home` is written
    placed_at: Expr | None = None  # where it is put there
    misplaced: frozenset[Expr] = frozenset()  # the operations that compute it under another mesh than that


@dataclass(frozen=True, eq=False)
class Check:
    """`set_error_if`, or an operation that calls it while one of `categories` is switched on."""

    place: Place
    predicate: Array
    categories: frozenset[str] = frozenset()


@dataclass(frozen=True, eq=False)
class Raise:
    place: Place


@dataclass(frozen=True, eq=False)
class UnknownCall:
    """A call of something unknown, which may hold a check. Nothing suggests that an `is_remote` one does."""

    place: Place
    is_remote: bool = False


@dataclass(frozen=True, eq=False)
class Deferred:
    """The checks of an iterator that was made at `place` may run here; if it `escapes`, at any later time."""

    place: Place
    escapes: bool = False


@dataclass(frozen=True, eq=False)
class MayFail:
    """A statement that may raise anything but a `JaxValueError`."""


@dataclass(frozen=True, eq=False)
class Flip:
    """An attribute, a key or a global that some test reads is set."""

    word: str


@dataclass(frozen=True, eq=False)
class SetMesh:
    """A `lasting` mesh stays in force; another ends with the enclosing `Scope`."""

    mesh: Mesh
    lasting: bool = False
    options: tuple[Mesh, ...] = ()  # all that its argument may be, which a `Store` may have settled
    site: MeshBlock | None = None  # the statement that hands it to a stack or a test case


@dataclass(frozen=True, eq=False)
class Unwind:
    """A stack is closed by hand: what it holds ends now, and not with the enclosing `Scope`."""


@dataclass(frozen=True, eq=False)
class Store:
    """From here on, the variable that may hold these options holds this mesh; None if that is not known."""

    options: tuple[Mesh, ...]
    mesh: Mesh | None


@dataclass(frozen=True, eq=False)
class SetBehavior:
    """Switches the checks inside `jax.numpy` on or off."""

    settings: tuple[tuple[str, bool], ...]
    lasting: bool = False


@dataclass(frozen=True, eq=False)
class NewState:
    """A context that is entered by hand, or by a class. It ends with the enclosing `Scope`."""


@dataclass(frozen=True, eq=False)
class Exit:
    kind: Literal["return", "break", "continue", "raise"]
    exception: str = ""


@dataclass(frozen=True, eq=False)
class Scope:
    """A `with` statement."""

    body: Events


@dataclass(frozen=True, eq=False)
class InBlock:
    """The code of a block. `mesh` is the one that it `enters`, or that its context was wrongly given."""

    block: MeshBlock
    body: Events
    mesh: Mesh | None = None
    others: tuple[Mesh, ...] = ()  # those that other callers of its function may have it run under


@dataclass(frozen=True, eq=False)
class Manager:
    """The body of a `@contextmanager`, with the caller's block as its `Yield`."""

    body: Events


@dataclass(frozen=True, eq=False)
class Yield:
    body: Events


@dataclass(frozen=True, eq=False)
class Call:
    body: Events
    how: How = How.DIRECTLY
    in_new_thread: bool = False


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several arms. Choices with the same `question` get the same answer, and the first arm is yes."""

    arms: tuple[Events, ...]
    question: Question | None = None
    reads: frozenset[str] = frozenset()  # the words in its test


@dataclass(frozen=True, eq=False)
class Loop:
    """Known passes in order, or with `repeats` one pass that runs any number of times."""

    passes: tuple[Events, ...]
    repeats: bool
    orelse: Events = ()
    is_sweep: bool = False  # each pass has meshes of its own, and so compiles afresh anyway


@dataclass(frozen=True, eq=False)
class Catch:
    """The body of a `try` whose handlers swallow these exceptions."""

    body: Events
    exceptions: frozenset[str]
    is_flushed: bool = False  # whether every handler calls `raise_if_error()`


@dataclass(frozen=True, eq=False)
class Finally:
    """`final` runs however `body` is left."""

    body: Events
    final: Events


Setting = SetMesh | Unwind | Store | SetBehavior | NewState
Compound = Scope | InBlock | Manager | Yield | Call | Choice | Loop | Catch | Finally
Event = Check | Raise | UnknownCall | Exit | Deferred | MayFail | Flip | Setting | Compound
Events = tuple[Event, ...]


def parts(event: Event) -> tuple[Events, ...]:
    match event:
        case Scope(body) | InBlock(_, body) | Manager(body) | Yield(body) | Call(body) | Catch(body):
            return (body,)
        case Choice(bodies):
            return bodies
        case Loop(bodies, _, orelse):
            return *bodies, orelse
        case Finally(body, final):
            return body, final
    return ()


class Holds(Flag):
    """What some events contain, at any depth."""

    NOTHING = 0
    USE = auto()  # a check or a raise under the mesh that is in force at their start
    CHECK = auto()
    RAISE = auto()
    MESH = auto()
    SWITCH = auto()  # a mesh that is still in force at their end
    CONTEXT = auto()
    UNKNOWN = auto()
    OTHER = auto()


_HELD = {
    Check: Holds.USE | Holds.CHECK,
    Raise: Holds.USE | Holds.RAISE,
    Deferred: Holds.USE,
    SetMesh: Holds.MESH | Holds.SWITCH,
    Unwind: Holds.SWITCH,
    **dict.fromkeys((SetBehavior, InBlock, Yield, Store, Flip), Holds.OTHER),
    UnknownCall: Holds.UNKNOWN,
    NewState: Holds.CONTEXT,
}


class Contents:
    """Remembers what each event holds, because calls share their events."""

    def __init__(self) -> None:
        self._known: dict[Event, Holds] = {}
        self._predicates: dict[Event, dict[Array, None]] = {}

    def predicates(self, events: Events) -> dict[Array, None]:
        """Those of the explicit checks."""
        for event in (event for event in events if event not in self._predicates):
            own = {event.predicate: None} if isinstance(event, Check) and not event.categories else {}
            self._predicates[event] = own | {p: None for body in parts(event) for p in self.predicates(body)}
        return {predicate: None for event in events for predicate in self._predicates[event]}

    def of(self, events: Events) -> Holds:
        found = Holds.NOTHING
        for event in events:
            if event not in self._known:
                self._known[event] = self._of_one(event)
            found |= self._known[event]
        return found

    def _of_one(self, event: Event) -> Holds:
        found = _HELD.get(type(event), Holds.NOTHING)
        if isinstance(event, InBlock) and event.block.kind != "mesh":
            found |= Holds.CONTEXT
        for body in parts(event):
            found |= self.of(body)
        is_closed = isinstance(event, Scope) and any(
            isinstance(inner, SetMesh) and not inner.lasting for inner in nested(event.body, in_scopes=False)
        )
        return found & ~(Holds.USE | Holds.SWITCH) if is_closed else found


def nested(events: Events, in_scopes: bool) -> Iterator[Event]:
    """Each event at any depth, once."""
    pending, seen = list(events), set(events)
    for event in pending:
        yield event
        if in_scopes or not isinstance(event, Scope):
            pending += (fresh := [inner for body in parts(event) for inner in body if inner not in seen])
            seen.update(fresh)
