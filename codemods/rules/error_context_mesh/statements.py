"""Turns statements into events, following the project's own calls."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import cache
from itertools import combinations, pairwise, product
from typing import NamedTuple

from jaxfix.codemods.analysis import paths
from jaxfix.codemods.analysis.branches import enters
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.folding import truth
from jaxfix.codemods.analysis.fuel import DEEPEST
from jaxfix.codemods.analysis.loops import as_items
from jaxfix.codemods.analysis.meshes import axes_differ, device_groups, devices_differ
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.scopes import Comprehension, FunctionNode
from jaxfix.codemods.analysis.values import Const, Expr, Frame, Item, SomeItems, Value
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.calls import Calls
from jaxfix.codemods.rules.error_context_mesh.events import Events, Holds, Place
from jaxfix.codemods.rules.error_context_mesh.hidden import HiddenCalls
from jaxfix.codemods.rules.error_context_mesh.managers import Managers, swallowed_by
from jaxfix.codemods.rules.error_context_mesh.new_blocks import Row, with_new_blocks
from jaxfix.codemods.rules.error_context_mesh.skipped_raises import SkippedRaises, words_in

_MOST_WAYS = 8  # into one block, through the `and` and `or` of the tests round it


class Here(NamedTuple):
    module: Module
    frame: Frame | None = None
    is_script: bool = False  # whether `__name__` is "__main__"
    yielded: Events = ()  # what runs at a `yield`

    def expr(self, node: ast.expr) -> Expr:
        return Expr(self.module, node, self.frame)


class EventReader:
    def __init__(self, analysis: Analysis, release: Version, evidence: ev.Evidence) -> None:
        self.analysis, self.evidence = analysis, evidence
        self.contents = ev.Contents()
        self.calls = Calls(self, release)
        self.hidden = HiddenCalls(self)
        self.skipped_raises = SkippedRaises(self)
        self.managers = Managers(self, release)
        self._depth = 0
        self._ways = 1

    def module(self, module: Module, is_script: bool) -> Events:
        return self.block(module.tree.body, Here(module, is_script=is_script))

    def function(self, frame: Frame, yielded: Events = (), *, is_switched: bool = False) -> Events:
        """`is_switched` tells that a mesh was set just before the call, so its statements form a block."""
        node, here = frame.function.node, Here(frame.function.module, frame, yielded=yielded)
        events = (
            self.expression(node.body, here)
            if isinstance(node, ast.Lambda)
            else self.block(node.body, here, is_switched)
        )
        if self.contents.of(events) is Holds.UNKNOWN:  # then its branches make no difference
            calls = [
                event for event in ev.nested(events, in_scopes=True) if isinstance(event, ev.UnknownCall)
            ]
            return (min(calls, key=lambda call: call.is_remote),)
        return events if self.contents.of(events) else ()

    def block(self, statements: Sequence[ast.stmt], here: Here, is_switched: bool = False) -> Events:
        row_events = [self._within_fuel(self._statement, statement, here) for statement in statements]
        row_events = [
            self.hidden.observed_check(Place(here.module, s), e) + e
            for s, e in zip(statements, row_events, strict=True)
        ]
        for index, (earlier, statement) in enumerate(pairwise(statements), 1):
            if isinstance(earlier, ast.With) and self.is_lone_raise(statement, here):
                row_events[index] = (ev.Raise(Place(here.module, statement)),)
        has_use = Holds.USE in self.contents.of(_joined(row_events))
        for index, statement in enumerate(statements):
            row_events[index] += (
                self.skipped_raises.failure(statement, row_events[index], here) if has_use else ()
            )
            row_events[index] += self.skipped_raises.flips(statement, here.module)
        rows = [Row((statement,), events) for statement, events in zip(statements, row_events, strict=True)]
        return with_new_blocks(self, rows, here, is_switched) if has_use else _joined(row_events)

    def is_lone_raise(self, statement: ast.stmt, here: Here) -> bool:
        """`raise_if_error()`, or a call of a helper that does nothing else which a mesh could affect."""
        if not isinstance(statement, ast.Expr) or not isinstance(statement.value, ast.Call):
            return False
        events = self.expression(statement.value, here)
        while len(events) == 1 and isinstance(events[0], ev.Call) and not events[0].how:
            events = tuple(event for event in events[0].body if not isinstance(event, ev.Exit))
        return (
            len(events) == 1
            and isinstance(events[0], ev.Raise)
            and self.skipped_raises.is_idle(here.expr(statement.value))
        )

    def _within_fuel(self, read: Callable[..., Events], node: ast.AST, here: Here) -> Events:
        if self._depth > DEEPEST or not self.analysis.fuel.spend(
            here.module, node, isinstance(node, ast.stmt)
        ):
            return (ev.UnknownCall(Place(here.module, node)),)
        self._depth += 1
        try:
            return read(node, here)
        finally:
            self._depth -= 1

    def _statement(self, statement: ast.stmt, here: Here) -> Events:
        match statement:
            case ast.With() | ast.AsyncWith():
                return self.managers.statement(statement, here)
            case ast.If(test, body, orelse):
                return self._branch(
                    test, here, lambda: self.block(body, here), lambda: self.block(orelse, here)
                )
            case ast.For(_, iterable, body, orelse) | ast.AsyncFor(_, iterable, body, orelse):
                return self._loop(
                    statement, iterable, here, lambda inner: self.block(body, inner), self.block(orelse, here)
                )
            case ast.While(test, body, orelse):
                events = self.expression(test, here) + self.block(body, here)
                is_endless = truth(self.analysis.value(here.expr(test))) is True
                return _repeated(events, is_endless, self.block(orelse, here))
            case ast.Try() | ast.TryStar():
                return self._try(statement, here)
            case ast.Match(subject):
                return self.expression(subject, here) + self._cases(statement, here)
            case ast.Return(value):
                return (*(self.expression(value, here) if value else ()), ev.Exit("return"))
            case ast.Raise(error):
                return (ev.Exit("raise", last_word(getattr(error, "func", error)) if error else ""),)
            case ast.Break() | ast.Continue():
                return (ev.Exit("break" if isinstance(statement, ast.Break) else "continue"),)
            case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
                return self.expression(value, here) + self.managers.assignment(
                    here.expr(target), here.expr(value)
                )
            case ast.AugAssign(target, operator, value):
                return self.expression(value, here) + self.calls.operation(here.expr(target), operator)
            case ast.Expr(value) | ast.Assert(value):
                return self.expression(value, here)
        return ()

    def _cases(self, statement: ast.Match, here: Here) -> Events:
        subject, arms = here.expr(statement.subject), list[Events]()
        for case in statement.cases:
            is_entered = enters(self.analysis, here.module, statement, case, here.frame)
            arms += [self.block(case.body, here)] if is_entered is not False else []
            if is_entered or (
                isinstance(case.pattern, ast.MatchAs) and not case.pattern.pattern and not case.guard
            ):
                break
        else:
            arms.append(())
        is_fixed = not paths.varies(self.analysis, subject) and not any(
            case.guard for case in statement.cases
        )
        return self.choice(
            arms, paths.Question(Item(self.analysis.value(subject), Const(statement))) if is_fixed else None
        )

    def _try(self, statement: ast.Try | ast.TryStar, here: Here) -> Events:
        body, swallowed = self.block(statement.body, here), swallowed_by(statement)
        handlers = [self.block(handler.body, here) for handler in statement.handlers]
        is_flushed = all(Holds.RAISE in self.contents.of(handler) for handler in handlers)
        body = (ev.Catch(body, swallowed, is_flushed),) if swallowed and self.contents.of(body) else body
        # A handler runs after some of the body; all of it is the path that shows the most.
        arms = [
            body + self.block(statement.orelse, here),
            *((ev.Call(body), *handler) for handler in handlers),
        ]
        events = self.choice(arms, None) if any(handlers) else arms[0]
        final = self.block(statement.finalbody, here)
        return (ev.Finally(events, final),) if final else events

    def _branch(
        self, test: ast.expr, here: Here, yes: Callable[[], Events], no: Callable[[], Events]
    ) -> Events:
        match test:
            case ast.UnaryOp(ast.Not(), operand):
                return self._branch(operand, here, no, yes)
            case ast.BoolOp(operator, operands) if self._ways * len(operands) <= _MOST_WAYS:
                self._ways *= len(operands)
                try:
                    return self._all_or_any(
                        operands, isinstance(operator, ast.And), here, cache(yes), cache(no)
                    )
                finally:
                    self._ways //= len(operands)
        first = self.expression(test, here)
        if isinstance(test, ast.Compare) and isinstance(test.left, ast.Name) and test.left.id == "__name__":
            return yes() if here.is_script == isinstance(test.ops[0], ast.Eq) else no()
        holds = truth(self.analysis.value(here.expr(test)))
        if holds is not None:
            return first + (yes() if holds else no())
        arms = [yes(), no()]
        if not any(arms):
            return first
        question, is_negated = paths.question(self.analysis, here.expr(test))
        return (*first, ev.Choice(tuple(arms[::-1] if is_negated else arms), question, words_in(test)))

    def _all_or_any(
        self,
        tests: Sequence[ast.expr],
        is_all: bool,
        here: Here,
        yes: Callable[[], Events],
        no: Callable[[], Events],
    ) -> Events:
        def rest() -> Events:
            return self._all_or_any(tests[1:], is_all, here, yes, no)

        if not tests:
            return yes() if is_all else no()
        return self._branch(tests[0], here, *((rest, no) if is_all else (yes, rest)))

    def choice(self, arms: Sequence[Events], question: paths.Question | None) -> Events:
        if len(arms) == 1:
            return arms[0]
        return (ev.Choice(tuple(arms), question),) if any(arms) else ()

    def choice_by(self, expr: Expr, value: Value, arms: Sequence[Events]) -> Events:
        """One arm for each thing that an expression may be. `a if test else b` answers as its test does."""
        if len(arms) == 2 and isinstance((source := self.analysis.definition(expr)).node, ast.IfExp):
            question, is_negated = paths.question(self.analysis, source.at(source.node.test))
            return self.choice(arms[::-1] if is_negated else arms, question)
        is_free = len(arms) == 1 or not any(arms) or paths.varies(self.analysis, expr)
        return self.choice(arms, None if is_free else paths.Question(value))

    def _loop(
        self,
        loop: ast.AST,
        iterable: ast.expr,
        here: Here,
        read: Callable[[Here], Events],
        orelse: Events = (),
    ) -> Events:
        source = here.expr(iterable)
        first = self.expression(iterable, here)
        first += self.hidden.method(source, "__iter__")
        body = self.hidden.method(source, "__next__") + read(here)
        if not self.contents.of(body):
            return first + _repeated(body, False, orelse)
        known = as_items(self.analysis, source)
        is_one_for_all = isinstance(known, SomeItems) and len(known.items) == 1
        elements = device_groups(self.analysis, source) or (() if is_one_for_all else known.items)
        if not elements or Holds.MESH not in self.contents.of(body):
            return first + _repeated(body, bool(elements) and not known.open, orelse)
        frames = (self.analysis.pass_of(loop, source, *each) for each in enumerate(elements))
        passes = tuple(read(here._replace(frame=frame)) for frame in frames)
        return (*first, ev.Loop(passes, False, orelse, is_sweep=_is_sweep(passes)))

    def expression(self, node: ast.expr, here: Here) -> Events:
        if isinstance(node, ast.Name | ast.Constant | FunctionNode):
            return self.skipped_raises.resumed(node)
        events = self._within_fuel(self._expression, node, here)
        return events + self.skipped_raises.deferred(here.expr(node), events) if events else ()

    def _expression(self, node: ast.expr, here: Here) -> Events:
        if isinstance(node, ast.IfExp):
            yes, no = node.body, node.orelse
            return self._branch(
                node.test, here, lambda: self.expression(yes, here), lambda: self.expression(no, here)
            )
        if isinstance(node, Comprehension):
            return self._comprehension(node, node.generators, here)
        if isinstance(node, ast.BoolOp):
            first, *rest = (self.expression(operand, here) for operand in node.values)
            return first + self.choice([_joined(rest), ()], None)
        children = (c.value if isinstance(c, ast.keyword) else c for c in ast.iter_child_nodes(node))
        events = _joined([self.expression(child, here) for child in children if isinstance(child, ast.expr)])
        if isinstance(node, ast.Call):
            return events + self.calls.call(here.expr(node))
        if isinstance(node, ast.Yield):
            if (
                here.frame
                and not here.yielded
                and not getattr(here.frame.function.node, "decorator_list", ())
            ):
                return (*events, ev.Choice(((), (ev.Exit("return"),))))  # its consumer may stop here
            return events + here.yielded
        if isinstance(node, ast.Attribute):
            return events + self.hidden.method(here.expr(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            events += self.hidden.method(here.expr(node.value), "__getitem__")
        return events + self.calls.operation(
            here.expr(node), node.op if isinstance(node, ast.BinOp) else node
        )

    def _comprehension(self, node: Comprehension, loops: list[ast.comprehension], here: Here) -> Events:
        if loops:
            return self._loop(
                node, loops[0].iter, here, lambda inner: self._comprehension(node, loops[1:], inner)
            )
        made = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        tests = [test for loop in node.generators for test in loop.ifs]
        return self._all_or_any(
            tests, True, here, lambda: _joined([self.expression(part, here) for part in made]), tuple
        )


def _is_sweep(passes: Sequence[Events]) -> bool:
    entered = [
        {e.mesh for e in ev.nested(each, in_scopes=True) if isinstance(e, ev.SetMesh)} for each in passes
    ]
    pairs = (pair for one, other in combinations(entered, 2) for pair in product(one, other))
    return all(axes_differ(*pair) or devices_differ(*pair) for pair in pairs)


def _repeated(body: Events, is_certain: bool, orelse: Events) -> Events:
    return (ev.Loop((body,) * (2 if is_certain else 1), not is_certain, orelse),) if body else orelse


def _joined(pieces: Sequence[Events]) -> Events:
    return tuple(event for events in pieces for event in events)
