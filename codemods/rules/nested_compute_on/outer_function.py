"""The function that a region places, however it was placed, and putting a plain function in its stead."""

from __future__ import annotations

import ast
from collections.abc import Collection

import libcst as cst

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.flow import statements_of
from jaxfix.codemods.analysis.module import contains, last_word
from jaxfix.codemods.analysis.reaching import dominates, means_the_same, reaching
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import FunctionNode, scope_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.slices import Slice, one_to_a_line
from jaxfix.codemods.editing.transformers import Copy, Group, LiftFunctions, Regroup, regrouped
from jaxfix.codemods.rules.nested_compute_on.memory_spaces import spaces_of, spelled
from jaxfix.codemods.rules.nested_compute_on.movable import TRANSPARENT
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.placements import NAMES, decorations, real_name
from jaxfix.codemods.rules.nested_compute_on.steps import moved_text

_UNMOVABLE = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.Await)


class OuterFunction:
    def __init__(self, context: Context, builder: FixBuilder, nesting: Nesting, node: FunctionNode) -> None:
        self.context, self.builder, self.region, self.node = context, builder, nesting.region, node
        self.module, self.marker = nesting.region.module, nesting.region.marker
        if nesting.body is None or nesting.body.module is not self.module:
            raise Declined("the outer function is defined in another module", reason="indivisible")
        for part in ast.walk(node):
            if isinstance(part, _UNMOVABLE) or last_word(part) in ("locals", "vars", "eval", "exec"):
                raise Declined("the outer function cannot be divided", reason="indivisible")
        if not self._is_placed_directly():
            raise Declined("the outer function is wrapped before it is placed", reason="indivisible")
        self.statements: list[ast.stmt] = (
            [ast.Return(node.body)] if isinstance(node, ast.Lambda) else statements_of(node)
        )
        self.statement = self.module.statement(self.marker.node)
        self.variable = ""  # the `g` of `g = compute_on(f, ...)`
        match self.statement:
            case ast.Assign([ast.Name(name)], value) if value is self.region.node:
                self.variable = name
        self.name = (self.variable or getattr(node, "name", "region")).strip("_")

    def _is_placed_directly(self) -> bool:
        analysis, node, argument = self.context.analysis, self.node, self.region.function
        if isinstance(node, ast.Lambda):
            scope = scope_of(self.module, self.module.statement(node))
            is_given = isinstance(argument, Expr) and argument.node is node
            return (
                is_given and scope is scope_of(self.module, node) and not isinstance(scope.node, ast.ClassDef)
            )
        if self.region.node is not node:
            is_named = isinstance(argument, Expr) and isinstance(argument.node, ast.Name)
            found = analysis.bindings(argument) if isinstance(argument, Expr) and is_named else []
            return [binding.node for binding in found] == [node] and not node.decorator_list
        assert isinstance(node, ast.FunctionDef)
        return all(
            layer.name in TRANSPARENT
            if (layer := layer_of(analysis, decoration.beneath))
            else getattr(decoration.beneath, "node", None) is node
            for decoration in decorations(self.context, self.module, node, self.marker.frame)
            if decoration.decorator.lineno >= self.marker.node.lineno
        )

    def member(self, statement: ast.stmt) -> int | str:
        if isinstance(self.node, ast.Lambda):
            return f"return {moved_text(self.builder, self.module, self.node.body)}"
        return self.statements.index(statement)

    def can_place(self, *, inside: bool) -> bool:
        """Whether the outer placement can be written inside the function, or else right above it."""
        module, node, marker = self.module, self.node, self.marker
        skipped = set(ast.walk(self._argument() or ast.Pass()))
        names = [part for part in ast.walk(marker.node) if isinstance(part, ast.Name) and part not in skipped]
        if inside:
            first = node.body if isinstance(node, ast.Lambda) else node.body[-1]
            uses_super = any(last_word(part) == "super" for part in ast.walk(node))
            return not uses_super and all(means_the_same(marker.at(name), first) for name in names)
        return not isinstance(module.parent(node), ast.ClassDef) and all(
            means_the_same(marker.at(name), node)
            and all(
                dominates(b, node) or b.scope is not scope_of(module, node)
                for b in reaching(module, name.id, name)
            )
            for name in names
        )

    def _argument(self) -> ast.expr | None:
        """The `f` of `compute_on(f, ...)`."""
        return self.region.function.node if isinstance(self.region.function, Expr) else None

    def decorator(self, *, on_device: bool) -> str:
        """The outer placement; `on_device` is for a part whose results are not the function's own."""
        module, marker, placement = self.module, self.marker, self.region.placement
        scratch, node, written = self.context.builder(), marker.node, placement.spaces
        if on_device and spaces_of(self.context, placement) != "Device":
            if not isinstance(written, Expr) or not contains(module, node, written.node):
                return self._spelled_out()
            if isinstance(written.node, ast.Attribute) and written.node.attr == "Host":
                scratch.replace(module, written.node, f"{module.text(written.node.value)}.Device")
            else:
                scratch.replace(module, written.node, spelled(self.builder, marker, "Device"))
        if isinstance(node, ast.Call) and node is self.region.node:
            given = syntax.arguments_of(node)
            if len(given) == 1:
                return moved_text(scratch, module, node.func)
            if self.context.analysis.call(marker).name not in NAMES:
                raise Declined("the outer placement is no decorator", reason="unrepeatable-placement")
            function = [a for a in given if self._argument() in (a, getattr(a, "value", None))]
            scratch.edit_arguments(module, node, remove=function)
        return moved_text(scratch, module, node)

    def _spelled_out(self) -> str:
        module, marker, placement = self.module, self.marker, self.region.placement
        options = placement.options
        is_known = options is None or (isinstance(options, Expr) and means_the_same(options, marker.node))
        if placement.kind is None or placement.call.open or not is_known:
            message = "the outer placement cannot be repeated with other memory spaces"
            raise Declined(message, reason="unrepeatable-placement")
        arguments = [
            f"compute_type={module.quote}{placement.kind}{module.quote}",
            f"out_memory_spaces={spelled(self.builder, marker, 'Device')}",
            *([f"compiler_options={options.text}"] if isinstance(options, Expr) else []),
        ]
        name = self.builder.spell(module, marker.node, real_name(self.context, placement))
        return f"{name}({', '.join(arguments)})"

    def rewrite(self, groups: list[Group], lifted: Collection[str] = ()) -> None:
        """Give the function a new body and no placement, and move the `lifted` definitions above it."""
        module, builder, node = self.module, self.builder, self.node
        name = builder.fresh_name(module, f"_{self.name}_hoisted")
        if isinstance(node, ast.Lambda):
            header = f"def {name}({ast.unparse(node.args)}):\n    BODY"
            function = cst.Module(one_to_a_line(regrouped([(header, regrouped(groups))])))
            body = LiftFunctions(lifted).transform(function).body
            builder.rewrite(module, module.span(self.marker.node), lambda _: name)
            builder.transform(module, [self.statement], Regroup(("BODY", body), ("BODY", [0])))
            return
        builder.transform(module, self.statements, Regroup(*groups))
        following = module.block_of(node)[module.block_of(node).index(node) + 1 :]
        if self.region.node is node:
            builder.remove_decorator(module, self.marker.node)
        elif self._has_other_users(node):
            builder.replace_span(module, *syntax.name_span(module, node), name)
            builder.transform(module, [node], Copy(Slice(module, [node]).parsed()))
            builder.replace(module, self.marker.node, name)
        elif self.variable == node.name or (self.variable and self.statement in following[:1]):
            builder.replace_span(module, *syntax.name_span(module, node), self.variable)
            builder.remove_statement(module, self.statement)
        else:
            builder.replace(module, self.marker.node, node.name)
        builder.transform(module, [node], LiftFunctions(lifted))

    def _has_other_users(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
        binding = binding_of(self.module, node)
        assert binding
        is_hidden = bool(binding.scope.parent) or node.name.startswith("_") or node.name == self.variable
        return not is_hidden or len(references(self.context.analysis, binding)) != 1
