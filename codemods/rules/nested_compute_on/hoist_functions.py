"""Hoisting in the new form: the outer function becomes plain, and calls placed parts in turn."""

from __future__ import annotations

import ast
from typing import NamedTuple

from jaxfix.codemods.analysis.arguments import defaults_of
from jaxfix.codemods.analysis.flow import evaluated
from jaxfix.codemods.analysis.reaching import reaching, uses_of
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import FunctionNode, parameters_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.transformers import Group, function_template
from jaxfix.codemods.rules.nested_compute_on import memory_spaces
from jaxfix.codemods.rules.nested_compute_on.arrays import Arrays, is_only_an_operand
from jaxfix.codemods.rules.nested_compute_on.call_graph import differentiates
from jaxfix.codemods.rules.nested_compute_on.effects import effect_in
from jaxfix.codemods.rules.nested_compute_on.movable import arguments_of, is_computed, is_plain
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.outer_function import OuterFunction
from jaxfix.codemods.rules.nested_compute_on.placements import application
from jaxfix.codemods.rules.nested_compute_on.steps import Lifter, Step, Variables, is_whole_value, runs


class _Part(NamedTuple):
    steps: list[Step]
    inputs: list[str]
    outputs: list[str]


def hoist_from_function(arrays: Arrays, builder: FixBuilder, nestings: list[Nesting]) -> bool:
    """True if the placed parts had to be defined inside the outer function."""
    body = nestings[0].body
    assert body is not None and isinstance(body.node, FunctionNode)
    hoister = _Hoister(arrays, nestings, OuterFunction(arrays.context, builder, nestings[0], body.node))
    return hoister.write(hoister.parts(hoister.steps()))


class _Hoister:
    def __init__(self, arrays: Arrays, nestings: list[Nesting], outer: OuterFunction) -> None:
        self.context, self.arrays, self.nestings, self.outer = arrays.context, arrays, nestings, outer
        self.module, self.function, self.builder = outer.module, outer.node, outer.builder
        self.site = nestings[0].edge.site
        self.lifter = Lifter(self.builder, [nesting.edge.site for nesting in nestings])
        self.variables = Variables(self.module, self.function, self.lifter.temporaries)
        self.parameters = {parameter.arg for parameter in parameters_of(self.function)}
        self.early: set[ast.AST] = set()  # the statements and calls that go before the first placed part
        self.definitions: set[ast.AST] = set()  # local imports and functions that the moved calls need
        for call in self.lifter.sites:
            self._take_definitions(getattr(call, "func", call))
        self.static = self._static()

    def _take_definitions(self, root: ast.AST) -> None:
        calls = (self.site.at(node) for node in ast.walk(root) if isinstance(node, ast.Call))
        is_placed_here = isinstance(root, ast.stmt) or any(application(self.context, call) for call in calls)
        for name in self.variables.read(root):
            first, *others = self.variables.scope.table[name]
            if first.kind == "parameter" and not others and not is_placed_here:
                continue
            value = self.site.at(first.value) if first.value and first.kind == "assign" else None
            is_definition = (
                is_plain(self.context, value, builds_functions=True)
                if value
                else first.kind in ("def", "import")
            )
            if others or not is_definition or first.statement not in self.outer.statements:
                raise Declined(
                    f"it depends on {name}, a variable of the outer function", reason="not-an-array"
                )
            if first.statement not in self.definitions:
                self.definitions.add(first.statement)
                self._take_definitions(first.statement)

    def _static(self) -> set[str]:
        """The variables that a placed part cannot be passed, since that would trace them."""
        names = {binding.name for binding in self.variables.bindings_in(*self.definitions)}
        for name, default in defaults_of(self.function.args).items():
            value = self.context.analysis.constant(self.site.at(default), ...)
            is_operand = isinstance(value, float) and is_only_an_operand(self.module, self.function, name)
            names.update([name] * (value is not None and not is_operand))
        return names

    def steps(self) -> list[Step]:
        front: list[Step] = []
        rest: list[Step] = []
        may_have_returned = False
        statements = self.outer.statements
        last = max(index for index, statement in enumerate(statements) if self.lifter.calls_in(statement))
        if effect := effect_in(self.context.analysis, self.site, *statements[:last]):
            raise Declined(f"the code before it {effect}", reason=effect.reason)
        for statement in statements:
            calls = self.lifter.calls_in(statement)
            if calls and may_have_returned:
                raise Declined("the outer function may return before it", reason="conditional")
            may_have_returned |= any(isinstance(node, ast.Return) for node in evaluated(statement))
            is_out = statement in self.definitions
            goes_first = is_out
            for call in calls:
                is_early = self._is_early(call)
                if not is_early and isinstance(statement, ast.With):
                    raise Declined("it is inside another block", reason="other-block")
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
        return any(len(b.scope.table[b.name]) > 1 for b in self.variables.bindings_in(statement))

    def _is_early(self, call: Expr) -> bool:
        """Whether a call's arguments exist before anything else in the function has run."""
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
                    self._is_given(expr.at(base)) and not any(self.variables.read(key))
                )
            case ast.Tuple(parts) | ast.List(parts):
                return all(self._is_given(expr.at(part)) for part in parts)
        return is_plain(self.context, expr) and not any(self.variables.read(expr.node))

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
        if is_out and isinstance(statement, ast.Return) and statement.value:
            self._keep_spaces(self.site.at(statement.value))
        return Step(not is_out, statement, self.outer.member(statement))

    def _keep_spaces(self, value: Expr) -> None:
        """The outer `out_memory_spaces` describes the final result, which no placed part makes any more."""
        outer, source = self.outer.region.placement, self.context.analysis.definition(value).node
        edges = [
            n.edge for n in self.nestings if n.edge.site.node is source and not differentiates(n.edge.through)
        ]
        own = [
            memory_spaces.spaces_of(self.context, inner) for edge in edges for inner in edge.placements[:1]
        ]
        wanted = memory_spaces.spaces_of(self.context, outer)
        if not wanted or (outer.spaces is not None and own != [wanted]):
            put = self.builder.spell(self.module, value.node, "jax.device_put")
            spaces = memory_spaces.spaces_text(self.context, self.builder, value, outer)
            self.builder.wrap(self.module, value.node, f"{put}(", f", {spaces})")

    def _without_idle_part(self, run: list[Step]) -> list[Step]:
        """Checks, and returning a variable, need no region."""
        if not run[0].is_placed or not all(_is_idle(step.node) for step in run):
            return run
        tests = (step.node.test for step in run if isinstance(step.node, ast.Assert | ast.If))
        names = (
            n for test in tests for n in ast.walk(test) if isinstance(n, ast.Name) and n.id in self.parameters
        )
        if any(
            binding.kind == "parameter" for name in names for binding in reaching(self.module, name.id, name)
        ):
            return run  # outside, it may be a number where the check expects an array
        return [self._step(step.node, is_out=True) for step in run if isinstance(step.node, ast.stmt)]

    def parts(self, steps: list[Step]) -> list[_Part]:
        grouped = runs(steps)
        known = [self.parameters]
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
                raise Declined("a variable that is needed after it may not be set", reason="conditional")
            part = _Part(run, [name for name in needed if name in available], outputs)
            if run[0].is_placed:
                self._check_crossing(part, live)
            live = (live - certain) | set(part.inputs)
            parts.append(part)
        return parts[::-1]

    def _check_crossing(self, part: _Part, live: set[str]) -> None:
        if changed := self.variables.mutated & live & {*part.inputs, *part.outputs}:
            raise Declined(f"{min(changed)} is changed in place", reason="side-effect")
        values = [self.site.at(step.node) for step in part.steps if isinstance(step.node, ast.expr)]
        if not all(map(self.arrays.holds, values)):
            raise Declined("an argument may be no array", reason="not-an-array")
        for binding in self.variables.bindings_in(*(step.node for step in part.steps)):
            name, value = binding.name, binding.value
            if name in part.outputs:
                if not value or not self.arrays.binds(binding, self.site.frame) or name in self.static:
                    raise Declined(
                        f"{name} would have to cross it, and may be no array", reason="not-an-array"
                    )
                values.append(self.site.at(value))
        parameters = (self.variables.scope.table[name][0] for name in sorted(self.parameters))
        values += (self.site.at(use) for parameter in parameters for use in uses_of(parameter)[:1])
        meets_a_parameter = self.parameters & live - set(part.outputs)
        if part.outputs and (
            memory_spaces.may_be_on_host(self.context, *values)
            or (meets_a_parameter and memory_spaces.offloads(self.context, self.module))
        ):
            raise Declined("a host array may be forced into device memory", reason="memory-space")

    def write(self, parts: list[_Part]) -> bool:
        placed = [part for part in parts if part.steps[0].is_placed]
        is_static = any(self.static.intersection(part.inputs) for part in placed)
        is_nested = bool(placed) and (is_static or not self.outer.can_place(inside=False))
        if is_nested and not self.outer.can_place(inside=True):
            message = "the outer placement cannot be repeated inside the outer function"
            raise Declined(message, reason="unrepeatable-placement")
        suffixes = {1: ["region"], 2: ["before", "after"]}.get(len(placed))
        suffixes = suffixes or [f"part{index + 1}" for index in range(len(placed))]
        names = [self.builder.fresh_name(self.module, f"_{self.outer.name}_{suffix}") for suffix in suffixes]
        unused = iter(names)
        groups = [
            self._placed(part, next(unused), is_last=part is parts[-1])
            if part.steps[0].is_placed
            else ("BODY", [step.member for step in part.steps])
            for part in parts
        ]
        self.outer.rewrite(groups, () if is_nested else names)
        return is_nested

    def _placed(self, part: _Part, name: str, *, is_last: bool) -> Group:
        """A placed function of some steps, and its call."""
        passed = [variable for variable in part.inputs if variable not in self.static]
        rebound = self.static.intersection(part.inputs, self.variables.written(part.steps))
        members, results = [step.member for step in part.steps], part.outputs
        if results == [part.steps[-1].temporary]:
            members[-1], results = str(members[-1]).replace(f"{results[0]} =", "return", 1), []
        parameters = passed + [f"{variable}={variable}" for variable in sorted(rebound)]
        template = function_template(name, parameters, results, [self.outer.decorator(on_device=not is_last)])
        receiver = "return " if is_last else f"{', '.join(part.outputs)} = " * bool(part.outputs)
        return f"{template}\n{receiver}{name}({', '.join(passed)})", members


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
