"""Hoisting in the new form: the outer function becomes plain, and calls placed parts in turn."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.reaching import means_the_same, reaching, uses_of
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import FunctionNode, parameters_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.arrays import (
    Arrays,
    defaulted,
    is_only_an_operand,
    may_be_in_host_memory,
    parks_arrays,
    spaces_of,
)
from jaxfix.codemods.rules.nested_compute_on.drafts import Draft, call_line, contains, shifted
from jaxfix.codemods.rules.nested_compute_on.graph import Graph, differentiates
from jaxfix.codemods.rules.nested_compute_on.liveness import Variables
from jaxfix.codemods.rules.nested_compute_on.movable import arguments_of, is_computed, is_plain
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.outline import Outline
from jaxfix.codemods.rules.nested_compute_on.placements import application
from jaxfix.codemods.rules.nested_compute_on.state import changes_state
from jaxfix.codemods.rules.nested_compute_on.steps import Lifter, Step, is_whole_value, runs, text_of


class _Part(NamedTuple):
    steps: list[Step]
    inputs: list[str]
    outputs: list[str]


def hoist_from_function(graph: Graph, nestings: list[Nesting], draft: Draft) -> bool:
    """True if the placed parts had to be defined inside the outer function."""
    body = nestings[0].body
    assert body is not None and isinstance(body.node, FunctionNode)
    hoister = _Hoister(graph, nestings, Outline(draft, nestings[0], body.node))
    return hoister.write(hoister.parts(hoister.steps()))


class _Hoister:
    def __init__(self, graph: Graph, nestings: list[Nesting], outline: Outline) -> None:
        self.context, self.arrays, self.nestings, self.outline = (
            graph.context,
            Arrays(graph),
            nestings,
            outline,
        )
        self.module, self.function, self.draft = outline.module, outline.function, outline.draft
        self.site = nestings[0].edge.site
        self.lifter = Lifter(self.draft, [nesting.edge.site for nesting in nestings], outline.body_indent)
        self.variables = Variables(self.module, self.function, self.lifter.temporaries)
        self.early: set[ast.AST] = set()  # the statements and calls that go before the first placed part
        self.definitions: set[ast.AST] = set()  # local imports and functions that the moved calls need
        for nesting in nestings:
            assert isinstance(nesting.edge.site.node, ast.Call)
            self._take_definitions(nesting.edge.site.node.func)

    def _take_definitions(self, root: ast.AST) -> None:
        is_placed_here = isinstance(root, ast.stmt) or any(
            application(self.context, self.site.at(node))
            for node in ast.walk(root)
            if isinstance(node, ast.Call)
        )
        for name in self.variables.names_in(root):
            assert isinstance(name, ast.Name)
            first, *others = self.variables.scope.table[name.id]
            if first.kind == "parameter" and not others and not is_placed_here:
                continue
            is_definition = first.kind in ("def", "import") or (
                first.kind == "assign"
                and first.value
                and is_plain(self.context, self.site.at(first.value), builds_functions=True)
            )
            if others or not is_definition or first.statement not in self.outline.statements:
                raise Declined(f"the inner function depends on {name.id}, a variable of the outer one")
            if first.statement not in self.definitions:
                self.definitions.add(first.statement)
                self._take_definitions(first.statement)

    def steps(self) -> list[Step]:
        front: list[Step] = []
        rest: list[Step] = []
        may_have_returned = False
        statements = self.outline.statements
        last = max(index for index, statement in enumerate(statements) if self.lifter.calls_in(statement))
        if changes_state(self.context.analysis, self.site, *statements[:last]):
            raise Declined("the code before it changes an object in place")
        for statement in statements:
            calls = self.lifter.calls_in(statement)
            if calls and may_have_returned:
                raise Declined("the outer function may return before it")
            may_have_returned = may_have_returned or _may_return(statement)
            is_out = statement in self.definitions
            goes_first = is_out
            for call in calls:
                is_early = self._is_early(call)
                if not is_early and isinstance(statement, ast.With):
                    raise Declined("it is inside another block")
                rest += () if is_early else self.lifter.arguments(call, self._can_stay)
                goes_first = is_early and not isinstance(statement, ast.Return)
                is_out = is_whole_value(statement, call.node) and not (
                    goes_first and rest and self._rebinds(statement)
                )
                if not is_out:
                    (front if is_early else rest).append(self.lifter.result(call))
                self.early.update([call.node] * is_early)
            self.early.update([statement] * (is_out and goes_first))
            (front if is_out and goes_first else rest).append(self._step(statement, is_out=is_out))
        return [step for run in runs(front + rest) for step in self._without_idle_part(run)]

    def _rebinds(self, statement: ast.stmt) -> bool:
        names = self.variables.written([Step(False, "", statement)])
        return any(len(self.variables.scope.table[name]) > 1 for name in names)

    def _is_early(self, call: Expr) -> bool:
        """Whether a call's arguments exist before anything else in the function has run."""
        assert isinstance(call.node, ast.Call)
        return all(self._is_given(call.at(argument)) for argument in arguments_of(call.node))

    def _is_given(self, expr: Expr) -> bool:
        match expr.node:
            case node if node in self.early:
                return True
            case ast.Name(name) if self.variables.is_local(expr.node):
                found = reaching(self.module, name, expr.node)
                is_there = all(
                    binding.kind == "parameter" or binding.statement in self.early for binding in found
                )
                return is_there and name not in self.variables.mutated
            case ast.Attribute(base):
                is_stored = not (is_computed(self.context, expr) or self._is_passed_a_number(base))
                return is_stored and self._is_given(expr.at(base))
            case ast.Subscript(base, key):
                is_fixed = all(not isinstance(node, ast.Name | ast.Call) for node in ast.walk(key))
                return (is_fixed or self.context.analysis.constant(expr.at(key)) is not None) and (
                    self._is_given(expr.at(base)) and not any(self.variables.names_in(key))
                )
            case ast.Tuple(parts) | ast.List(parts):
                return all(self._is_given(expr.at(part)) for part in parts)
        return is_plain(self.context, expr) and not any(self.variables.names_in(expr.node))

    def _is_passed_a_number(self, node: ast.expr) -> bool:
        """The outer placement made an array of it, with attributes that a number lacks."""
        if not isinstance(node, ast.Name):
            return False
        analysis = self.context.analysis
        runs = callers(analysis, self.module, self.function).invocations
        given = (analysis.constant(run.frame.arguments.get(node.id)) for run in runs)
        return any(isinstance(value, int | float | complex) for value in given)

    def _can_stay(self, argument: Expr) -> bool:
        return is_plain(self.context, argument) or (
            self._is_given(argument) and argument.node not in self.lifter.temporaries
        )

    def _step(self, statement: ast.stmt, *, is_out: bool) -> Step:
        if is_out and isinstance(statement, ast.Return):
            self._keep_spaces(statement)
        return Step(not is_out, self.outline.statement_text(statement), statement)

    def _keep_spaces(self, statement: ast.Return) -> None:
        """The outer `out_memory_spaces` describes the final result, which no placed part makes any more."""
        assert statement.value
        outer, value = self.outline.region.placement, self.site.at(statement.value)
        source = self.context.analysis.definition(value).node
        edges = [nesting.edge for nesting in self.nestings if nesting.edge.site.node is source]
        wanted = spaces_of(self.context, outer)
        is_there = edges and edges[0].placements and not differentiates(edges[0].through)
        if wanted and (
            outer.spaces is None or (is_there and spaces_of(self.context, edges[0].placements[0]) == wanted)
        ):
            return
        put, spaces = self.draft.spell(value, "jax.device_put"), self.draft.spaces(value, outer)
        self.draft.change(self.module, self.module.span(value.node), lambda text: f"{put}({text}, {spaces})")

    def _without_idle_part(self, run: list[Step]) -> list[Step]:
        """Checks, and returning a variable, need no region."""
        if not run[0].is_placed or not all(not step.temporary and _is_idle(step.node) for step in run):
            return run
        tests = (step.node.test for step in run if isinstance(step.node, ast.Assert | ast.If))
        reads = (name for test in tests for name in self.variables.names_in(test))
        if any(isinstance(name, ast.Name) and self._is_parameter(name) for name in reads):
            return run  # outside, it may be a number where the check expects an array
        return [self._step(step.node, is_out=True) for step in run if isinstance(step.node, ast.stmt)]

    def _is_parameter(self, name: ast.Name) -> bool:
        return any(binding.kind == "parameter" for binding in reaching(self.module, name.id, name))

    def parts(self, steps: list[Step]) -> list[_Part]:
        grouped = runs(steps)
        known = [{parameter.arg for parameter in parameters_of(self.function)}]
        for run in grouped:
            known.append(known[-1] | set(self.variables.written(run)))
        parts: list[_Part] = []
        live: set[str] = set()
        for run, available in zip(grouped[::-1], known[-2::-1], strict=True):
            certain = self.variables.certain(run)
            outputs = [name for name in self.variables.written(run) if name in live]
            needed = dict.fromkeys(
                [*self.variables.needed(run), *(name for name in outputs if name not in certain)]
            )
            if run[0].is_placed and not available.issuperset(set(outputs) - certain):
                raise Declined("a variable that is needed after it may not be set")
            part = _Part(run, [name for name in needed if name in available], outputs)
            if run[0].is_placed:
                self._check_crossing(part, live)
            live = (live - certain) | set(part.inputs)
            parts.append(part)
        return parts[::-1]

    def _check_crossing(self, part: _Part, live: set[str]) -> None:
        if changed := self.variables.mutated & live & {*part.inputs, *part.outputs}:
            raise Declined(f"{min(changed)} is changed in place")
        values = [self.site.at(step.node) for step in part.steps if isinstance(step.node, ast.expr)]
        if not all(map(self.arrays.holds, values)):
            raise Declined("an argument may be no array")
        for binding in self.variables.bindings_in(part.steps):
            if binding.name in part.outputs:
                if (
                    not binding.value
                    or not self.arrays.binds(binding, self.site.frame)
                    or binding.name in self._static
                ):
                    raise Declined(f"{binding.name} would have to cross it, and may be no array")
                values.append(self.site.at(binding.value))
        parameters = (self.variables.scope.table[given.arg][0] for given in parameters_of(self.function))
        reads = [self.site.at(use) for parameter in parameters for use in uses_of(parameter)[:1]]
        if part.outputs and may_be_in_host_memory(self.context, *values, *reads):
            raise Declined("a host array would be forced into device memory")
        meets_a_parameter = any(
            given.arg in live - set(part.outputs) for given in parameters_of(self.function)
        )
        if part.outputs and meets_a_parameter and parks_arrays(self.context, self.module):
            raise Declined(
                "its parameters may be host arrays, which would meet others forced into device memory"
            )

    @property
    def _static(self) -> set[str]:
        """The variables that a placed part cannot be passed, since that would trace them."""
        names = set(
            self.variables.written(
                [Step(False, "", s) for s in self.outline.statements if s in self.definitions]
            )
        )
        for name, default in defaulted(self.function).items():
            value = self.context.analysis.constant(self.site.at(default), ...)
            if value is not None and not (
                isinstance(value, float) and is_only_an_operand(self.module, self.function, name)
            ):
                names.add(name)
        return names

    def write(self, parts: list[_Part]) -> bool:
        outline, indent, static = self.outline, self.outline.body_indent, self._static
        placed = [part for part in parts if part.steps[0].is_placed]
        is_method = isinstance(self.module.parent(self.function), ast.ClassDef)
        is_nested = bool(placed) and (is_method or any(static.intersection(part.inputs) for part in placed))
        if is_nested:
            self._check_nesting()
        suffixes = {1: ["region"], 2: ["before", "after"]}.get(len(placed)) or [
            f"part{i + 1}" for i in range(len(placed))
        ]
        helpers, lines = [], []
        for part in parts:
            if not part.steps[0].is_placed:
                lines.append(text_of(part.steps))
                continue
            name = self.draft.name(self.module, f"_{outline.name}_{suffixes.pop(0)}")
            passed = [variable for variable in part.inputs if variable not in static]
            rebound = static.intersection(part.inputs, self.variables.written(part.steps))
            helper = self._helper(
                part, name, passed + [f"{v}={v}" for v in sorted(rebound)], part is parts[-1]
            )
            if is_nested:
                lines.append("\n" * bool(lines) + shifted(helper, outline.indent, indent) + "\n")
            else:
                helpers.append(helper)
            receiver = (
                "return " if part is parts[-1] else f"{', '.join(part.outputs)} = " * bool(part.outputs)
            )
            lines.append(call_line(indent, receiver + name, passed))
        outline.write(helpers, "".join(lines))
        return is_nested

    def _check_nesting(self) -> None:
        marker = self.outline.region.marker
        uses_super = any(last_word(node) == "super" for node in ast.walk(self.function))
        inside = self.site.node
        if uses_super or not (contains(self.module, marker.node, inside) or means_the_same(marker, inside)):
            raise Declined("the outer placement cannot be repeated inside the outer function")

    def _helper(self, part: _Part, name: str, parameters: list[str], is_last: bool) -> str:
        outline, steps = self.outline, part.steps
        placing = outline.placing() if is_last else outline.placing_on_device()
        text = text_of(steps)
        if part.outputs == [steps[-1].temporary]:
            text = text_of(
                [
                    *steps[:-1],
                    steps[-1]._replace(text=steps[-1].text.replace(f"{part.outputs[0]} =", "return", 1)),
                ]
            )
        elif part.outputs:
            text += f"{outline.body_indent}return {', '.join(part.outputs)}\n"
        return (
            f"{outline.indent}@{placing}\n{call_line(outline.indent, f'def {name}', parameters, ':')}{text}"
        )


def _may_return(statement: ast.stmt) -> bool:
    pending: list[ast.AST] = [statement]
    for node in pending:
        if isinstance(node, ast.Return):
            return True
        pending += () if isinstance(node, FunctionNode | ast.expr) else ast.iter_child_nodes(node)
    return False


def _is_idle(statement: ast.AST) -> bool:
    match statement:
        case (
            ast.If(_, [ast.Raise()], [])
            | ast.Assert()
            | ast.Pass()
            | ast.Expr(ast.Constant())
            | ast.Return(ast.Name())
        ):
            return True
        case ast.Delete(targets):
            return all(isinstance(target, ast.Name) for target in targets)
    return False
