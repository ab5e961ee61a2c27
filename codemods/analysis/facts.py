"""What a run or a log showed: `Fact(site, stack, kind, data)`, reached as `analysis.facts`.

A fact proves that something happened once. It says nothing of the inputs that the run did not see.
Facts hold for the code that ran, so the engine drops those whose files it has since edited.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

if TYPE_CHECKING:
    from jaxfix.codemods.analysis.module import Module

Kind = Literal["region", "error_check", "pallas_call", "collective", "exception", "warning"]
DataT = TypeVar("DataT")


class Seen(NamedTuple):
    """A value as the run had it."""

    type: str  # "int", "list", "jax.Array" (tracers too), "numpy.ndarray", "function", "pkg.mod.Class"
    value: Any = None  # of a number, a bool, a short string or a tuple of those
    shape: tuple[int, ...] | None = None
    dtype: str = ""
    items: tuple[tuple[str | int, Seen], ...] = ()  # the first keys, indices or attributes, two levels deep
    defined: Site | None = None  # of a project's function: its first line, which is its first decorator's

    def item(self, key: object) -> Seen | None:
        return next((seen for own, seen in self.items if own == key), None)


class Site(NamedTuple):
    """A frame in one of the project's files, and the expression that it was running."""

    path: str
    line: int
    function: str = ""
    source: str = ""  # the line of code, if a log shows it
    span: tuple[int, int, int, int] | None = None  # as `ast` counts; None in a log and before Python 3.11
    is_direct: bool = False  # the frame before it in the stack called it, with no library in between
    values: tuple[tuple[str, Seen], ...] = ()  # its variables, and the globals that it names

    def is_at(self, node: ast.AST) -> bool:
        """Whether it was running this very node. Without a span, any node on its line may be the one."""
        placed: Any = node
        if not hasattr(node, "lineno"):
            return False
        if self.span is None:
            return bool(placed.lineno <= self.line <= placed.end_lineno)
        if self.span[2:] != (placed.end_lineno, placed.end_col_offset):
            return False
        # Python starts a method's call at the method's name, if that is on a later line.
        member = node.func if isinstance(node, ast.Call) else node
        is_late = isinstance(member, ast.Attribute) and placed.lineno < self.span[0] == member.end_lineno
        return is_late or self.span[:2] == (placed.lineno, placed.col_offset)

    def nodes(self, module: Module) -> list[ast.expr]:
        """The expression that it was running; without a span, those on its line, outermost first."""
        statement = module.statement_at(self.line)
        found = (n for n in ast.walk(statement) if isinstance(n, ast.expr)) if statement else ()
        return [node for node in found if self.is_at(node)]

    def seen(self, node: ast.AST) -> Seen | None:
        """The value in this frame of a name, or of its attributes and constant items."""
        match node:
            case ast.Name(name):
                return next((seen for own, seen in self.values if own == name), None)
            case ast.Attribute(owner, key) | ast.Subscript(owner, ast.Constant(key)):
                whole = self.seen(owner)
                return whole.item(key) if whole else None
        return None


Stack = tuple[Site, ...]  # outermost first, the project's frames only


class Region(NamedTuple):
    """Kind "region": a `compute_on` region was entered. The site is the call, or the `with`, that did it."""

    compute_type: str
    function: Site | None = None  # the placed function, as `Seen.defined`; None for a `with` block
    made: Site | None = None  # the `compute_on(...)` call or decorator
    outer: Region | None = None  # the region that was open, in which case JAX may refuse this one
    depth: int = 0  # `stack[depth - 1]` entered this region, and `stack[depth:]` ran inside it


class Mesh(NamedTuple):
    names: tuple[str, ...] = ()  # empty where there is no mesh
    sizes: tuple[int, ...] = ()
    types: tuple[str, ...] = ()  # "Explicit", "Auto" or "Manual"
    devices: tuple[int, ...] = ()  # their ids in order; empty for an abstract mesh


class ErrorCheck(NamedTuple):
    """Kind "error_check": a use of JAX's error state, explicit or not. Each is listed once, in order."""

    action: Literal["set", "raise", "enter", "exit"]  # set_error_if, raise_if_error, error_checking_context
    state: Mesh | None  # the error state's mesh just before; None if there was none yet, or it is not shown
    current: Mesh | None  # the mesh that `set_mesh` had made current; None if a log does not show it
    predicate: Mesh | None = None  # for "set"
    mesh_set: Stack = ()  # the `set_mesh` call that made `current` so
    state_made: Stack = ()  # the context, or the first check, that made the state
    is_refused: bool = False  # JAX raised, other than to report a recorded error
    rank: int = 0  # the predicate's
    # Why, if that ended the program or failed a test. JAX does not always say that the state is the cause.
    refusal: Literal["", "axes", "devices", "perhaps-devices", "rank", "vmap"] = ""


class Block(NamedTuple):
    label: str  # "args[0]", "outputs[1]": counted over the flattened operands
    block: tuple[int | None, ...]  # None for a squeezed dimension; the array's shape if no block was given
    shape: tuple[int, ...]
    dtype: str
    spec: Site | None = None  # the `BlockSpec(...)` call
    rejected: str = ""  # what the chip's lowering says of this block, if it refuses it


class PallasCall(NamedTuple):
    """Kind "pallas_call": a kernel was traced. The site is the `pallas_call(...)` expression."""

    kernel: Site | None  # as `Seen.defined`, through any `partial`
    grid: tuple[int | None, ...]  # None for a dynamic size
    blocks: tuple[Block, ...]
    chip: str = ""  # the one whose lowering was asked; "" if none was, as for a GPU kernel
    is_interpreted: bool = False  # the program itself asked for that


class Collective(NamedTuple):
    """Kind "collective": a collective or a cast was called inside `shard_map`."""

    name: str  # as it was called: "pmax", "all_gather", "pcast", "unreduced_psum"; "" if not shown
    axes: tuple[str, ...]
    # For each leaf of the operand, (axis, state) on every manual axis. A state is "varying", "invarying",
    # "reduced", or the kind that is pending: "sum", "max" or "min".
    operands: tuple[tuple[tuple[str, str], ...], ...]
    to: str = ""
    is_refused: bool = False  # JAX raised
    refusal: Literal["", "other-kind", "other-axis", "state"] = ""  # why, if that ended the program or a test
    pending: str = ""  # the kind that the error names


class Raised(NamedTuple):
    """Kinds "exception" (one that ended the program or failed a test) and "warning" (a deprecation).

    The site is the failing expression, and `site.seen(operand)` gives its operands.
    """

    type: str  # "ValueError", "DeprecationWarning"
    message: str  # on one line
    named: Stack = ()  # the places that the message itself gives, such as a kernel's
    library: str = ""  # the installed package that made the failing call, if the project did not

    @property
    def text(self) -> str:
        return f"{self.type}: {self.message}"


class Fact(NamedTuple):
    site: Site  # the last of `stack`
    stack: Stack
    kind: Kind
    data: Region | ErrorCheck | PallasCall | Collective | Raised


class Facts:
    """The facts of one run, or one error of a log. Empty, and false, when jaxfix has only the source."""

    def __init__(self, facts: Iterable[Fact] = (), *, is_log: bool = False) -> None:
        self.is_log = is_log  # only what these facts show is to be fixed, and no rerun follows
        self._all = tuple(facts)
        self._by_path: dict[str, list[tuple[Fact, int]]] = {}
        for fact in self._all:
            for index, site in enumerate(fact.stack):
                self._by_path.setdefault(site.path, []).append((fact, index))

    def __iter__(self) -> Iterator[Fact]:
        return iter(self._all)

    def __len__(self) -> int:
        return len(self._all)

    @property
    def paths(self) -> Iterable[str]:
        return self._by_path.keys()

    def of(self, data: type[DataT], module: Module | None = None) -> list[tuple[Fact, DataT]]:
        """Those with one class of data, each with its data; given a module, those with a frame in it."""
        inside = self._all if module is None else (f for f, _ in self._by_path.get(module.path, ()))
        distinct = {id(fact): fact for fact in inside}.values()
        return [(fact, fact.data) for fact in distinct if isinstance(fact.data, data)]

    def at(self, module: Module, node: ast.AST, data: type[DataT]) -> list[tuple[Fact, DataT]]:
        """Those whose site is the node."""
        own = (fact for fact, index in self.through(module, node) if index == len(fact.stack) - 1)
        return [(fact, fact.data) for fact in own if isinstance(fact.data, data)]

    def through(self, module: Module, node: ast.AST) -> list[tuple[Fact, int]]:
        """Those with a frame at the node, each with that frame's index: the next frame is what it called."""
        return [(f, index) for f, index in self._by_path.get(module.path, ()) if f.stack[index].is_at(node)]

    def within(self, module: Module, node: ast.stmt | ast.expr) -> list[tuple[Fact, int]]:
        """Those with a frame on any of the node's lines, each with that frame's index."""
        lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
        return [(f, index) for f, index in self._by_path.get(module.path, ()) if f.stack[index].line in lines]

    def seen(self, module: Module, node: ast.expr) -> list[Seen]:
        """The distinct values that a name, attribute or item had while its statement was running."""
        found = (f.stack[index].seen(node) for f, index in self.within(module, module.statement(node)))
        return list(dict.fromkeys(seen for seen in found if seen))


NO_FACTS = Facts()
