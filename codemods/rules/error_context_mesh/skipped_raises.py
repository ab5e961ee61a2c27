"""What can part a check from its raise: lazy iterators, flags that change, and calls that fail."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis.arrays.operations import METHODS
from jaxfix.codemods.analysis.calls import Invocation, invocations
from jaxfix.codemods.analysis.flow import body_of, calls_in, evaluated, returns_of
from jaxfix.codemods.analysis.frames import is_running
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import binding_of
from jaxfix.codemods.analysis.scopes import Comprehension, function_of, scope_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, Holds, Place
from jaxfix.codemods.rules.error_context_mesh.managers import swallowed_by

if TYPE_CHECKING:
    from jaxfix.codemods.rules.error_context_mesh.statements import EventReader, Here

_LAZY = tuple(f"builtins.{name}" for name in ("map", "filter", "zip", "enumerate", "iter"))
_EAGER = frozenset("list tuple set dict sorted sum min max extend join update deque fromiter".split())  # noqa: SIM905
_INDIFFERENT = (api.RAISE, "block_until_ready", "effects_barrier", "print", "debug", "info", "warning")
_NOT_STRAIGHT = ast.IfExp | ast.BoolOp | Comprehension | ast.Yield | ast.YieldFrom | ast.Await
_NUMPY_THAT_FAILS = ("numpy.load", "numpy.save", "numpy.testing")
_RELIABLE = frozenset(
    {*_INDIFFERENT, *METHODS, "item", "tolist", "append", "len", "range", "perf_counter", "time"}
)


class SkippedRaises:
    def __init__(self, reader: EventReader) -> None:
        self.reader, self.analysis = reader, reader.analysis
        self._flags: set[str] = set()  # the words that tests read, on the way to a check or a raise
        self._is_forgiving = False  # whether anything on that way swallows other errors than JAX's own
        self._iterators: dict[ast.AST, Place] = {}  # the reads of variables that hold lazy checks

    def note(self, code: Sequence[ast.AST]) -> None:
        """Take in a function or a module that may lead to a check."""
        for node in evaluated(*code):
            if isinstance(node, ast.If | ast.IfExp):
                self._flags |= words_in(node.test)
            elif isinstance(node, ast.Try | ast.TryStar):
                self._is_forgiving |= bool(swallowed_by(node) - ev.DELIBERATE)
            self._is_forgiving |= last_word(node) == "suppress"

    def is_idle(self, call: Expr) -> bool:
        """Whether a call does nothing that a mesh could affect, other than raising."""
        return all(self._name(each).rpartition(".")[2] in _INDIFFERENT for each in self._outside_calls(call))

    def raises_first(self, statements: Sequence[ast.stmt], here: Here) -> bool:
        """Whether some code comes to a raise before it does more than compute and log."""
        for statement in statements:
            match statement:
                case ast.Expr(value) | ast.Return(ast.expr() as value) | ast.Assign([ast.Name()], value):
                    nodes = list(evaluated(value))
                case _:
                    return False
            if any(isinstance(node, _NOT_STRAIGHT) for node in nodes):
                return False
            for call in (here.expr(node) for node in nodes if isinstance(node, ast.Call)):
                if api.ROLES.get(self._name(call)) == api.RAISE:
                    return True
                match self._invocations(call):
                    case [Invocation(frame, (), True)] if isinstance(frame.function.node, ast.FunctionDef):
                        inside = here._replace(module=frame.function.module, frame=frame)
                        is_eager = returns_of(frame.function.node) is not None
                        return is_eager and self.raises_first(frame.function.node.body, inside)
                if not self._is_reliable(call) or self._name(call) == "append":
                    return False
            if isinstance(statement, ast.Return):
                break
        return False

    def _outside_calls(self, call: Expr) -> Iterator[Expr]:
        found = self._invocations(call)
        for each in found:
            for node in calls_in(*body_of(each.function.node)):
                yield from self._outside_calls(Expr(each.function.module, node, each.frame))
        if not found:
            yield call

    def _invocations(self, call: Expr) -> list[Invocation]:
        found = invocations(self.analysis, call) if self.analysis.fuel.spend(call.module, call.node) else []
        return [each for each in found if not is_running(each.function, call)]

    def _name(self, call: Expr) -> str:
        return getattr(self.analysis.call(call).func, "name", "")

    def failure(self, statement: ast.stmt, events: Events, here: Here) -> Events:
        """The exception that a statement may raise after its checks. JAX and NumPy are trusted."""
        if not self._is_forgiving:
            return ()
        nodes = (node for node in calls_in(statement) if not isinstance(here.module.parent(node), ast.Raise))
        calls = list(map(here.expr, nodes))
        if self.reader.contents.of(events) & (Holds.CHECK | Holds.RAISE):  # its blocks have their own events
            last = [call for call in calls if call.node is getattr(statement, "value", None)]
            calls = [c for c in last if Holds.USE not in self.reader.contents.of(self.reader.calls.call(c))]
        outside = (each for call in calls for each in self._outside_calls(call))
        may_fail = isinstance(statement, ast.Assert) or not all(map(self._is_reliable, outside))
        return (ev.MayFail(),) if may_fail else ()

    def _is_reliable(self, call: Expr) -> bool:
        match call.node:
            case ast.Call(ast.Name("float" | "int" | "bool"), [given]):
                is_array = bool(self.reader.calls.predicates.of(call.at(given)).kind)
                return is_array or (isinstance(given, ast.Call) and self._is_reliable(call.at(given)))
        name = self._name(call)
        is_numeric = name.startswith(("jax.", "numpy.")) and not name.startswith(_NUMPY_THAT_FAILS)
        return is_numeric or name.rpartition(".")[2] in _RELIABLE

    def flips(self, statement: ast.stmt, module: Module) -> Events:
        """The flags that a statement sets. The analysis follows a scope's own variables itself."""
        if not self._flags or not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
            return ()
        scope = scope_of(module, statement)
        stored = (n for n in ast.walk(statement) if isinstance(getattr(n, "ctx", None), ast.Store))
        shared = (
            n
            for n in stored
            if not isinstance(n, ast.Name) or not scope.parent or scope.owner(n.id) is not scope
        )
        return tuple(ev.Flip(word) for word in map(_word, shared) if word in self._flags)

    def deferred(self, expr: Expr, events: Events) -> Events:
        """An iterator is traced where it is made, but its checks run where it is consumed."""
        if Holds.CHECK not in self.reader.contents.of(events) or not self._is_lazy(expr):
            return ()
        place, module = Place(expr.module, expr.node), expr.module
        match self._taker(expr):
            case None:
                return ()
            case ast.Assign([ast.Name() as target]) if binding := binding_of(module, target):
                reads, block = uses_of(binding), module.parent(module.statement(target))
                self._iterators.update(dict.fromkeys(reads, place))
                if all(
                    any(outer is block for outer in module.ancestors(read))
                    and function_of(module, read) is function_of(module, target)
                    and not self._taker(expr.at(read))
                    for read in reads
                ):
                    return ()
        return (ev.Deferred(place, escapes=True),)

    def resumed(self, name: ast.AST) -> Events:
        return (ev.Deferred(self._iterators[name]),) if name in self._iterators else ()

    def _is_lazy(self, expr: Expr) -> bool:
        if not isinstance(expr.node, ast.Call):
            return isinstance(expr.node, ast.GeneratorExp)
        for each in self._invocations(expr):
            results = returns_of(each.function.node)
            if results is None or any(
                self._is_lazy(Expr(each.function.module, result, each.frame)) for result in results
            ):
                return True
        return self._name(expr) in ("builtins.map", "builtins.filter")

    def _taker(self, iterator: Expr) -> ast.AST | None:
        """The node that keeps an iterator for later. None if it is consumed here, or goes to the caller."""
        module = iterator.module
        match parent := module.parent(iterator.node):
            case ast.For() | ast.AsyncFor() | ast.Starred() | ast.Await() | ast.YieldFrom() | ast.Expr():
                return None
            case ast.Assign([ast.Tuple() | ast.List()]):
                return None
            case ast.comprehension():
                made = module.parent(parent)
                return self._taker(iterator.at(made)) if isinstance(made, ast.GeneratorExp) else None
            case ast.Return() if (
                iterator.frame and iterator.frame.site and not isinstance(iterator.node, ast.Name)
            ):
                around = module.enclosing(parent, ast.With, ast.FunctionDef)
                return parent if isinstance(around, ast.With) else None
            case ast.Call():
                name = self._name(iterator.at(parent))
                if name in _LAZY or name.startswith(("itertools.", "tqdm.")):
                    return self._taker(iterator.at(parent))
                is_eager = name.rpartition(".")[2] in _EAGER or name in ("asyncio.run", "builtins.next")
                return None if is_eager else parent
        return parent


def words_in(test: ast.expr) -> frozenset[str]:
    return frozenset(filter(None, map(_word, ast.walk(test))))


def _word(node: ast.AST) -> str:
    match node:
        case ast.Subscript(_, ast.Constant(str(key))):
            return key
    return last_word(node)
