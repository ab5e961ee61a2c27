"""What the new form did at the edge of a region, and a call of the bare body must do itself.

It makes arrays of numbers, copies containers, and sets the result's memory space. `jnp.asarray` does the
first for one argument, `jax.jit` does the first two for anything, and `jax.device_put` does the last.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.flow import body_of, returns_of
from jaxfix.codemods.analysis.module import root_of
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    Function,
    Item,
    Partial,
    Unknown,
    possibilities,
)
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on import memory_spaces
from jaxfix.codemods.rules.nested_compute_on.arrays import Arrays, is_only_an_operand
from jaxfix.codemods.rules.nested_compute_on.call_graph import Edge, differentiates
from jaxfix.codemods.rules.nested_compute_on.effects import effect_in
from jaxfix.codemods.rules.nested_compute_on.movable import arguments_of, parts_of
from jaxfix.codemods.rules.nested_compute_on.placements import Decoration, Placement
from jaxfix.codemods.rules.nested_compute_on.regions import Region

_PASSES_LEAVES_ON = ("jax.tree", "builtins.", "functools.")


def _results(edge: Edge) -> list[Expr]:
    body = edge.callee
    if body is None or isinstance(body.node, ast.With):
        return []
    return [Expr(body.module, node, body.frame) for node in returns_of(body.node) or ()]


class Boundary:
    def __init__(self, arrays: Arrays, builder: FixBuilder, region: Region) -> None:
        self.context, self.analysis = arrays.context, arrays.analysis
        self.region, self.builder, self.arrays = region, builder, arrays
        self._wrapped: set[tuple[ast.AST, str]] = set()

    def needs_jit(self, use: Expr, binding: Binding, layers: list[Decoration], placing: Decoration) -> bool:
        """Whether the placed function is given something other than the call's arguments."""
        above = [Expr(binding.module, layer.decorator) for layer in layers[layers.index(placing) + 1 :]]
        names = set(map(self._transform, above))
        is_filtered = not names <= {"jax.jit", "jax.vmap", "builtins.staticmethod"}
        is_method = isinstance(binding.scope.node, ast.ClassDef) and "builtins.staticmethod" not in names
        is_new = bool(placing.placement and placing.placement.is_new)
        return is_new and (is_filtered or (is_method and not self.arrays.holds(use.at(root_of(use.node)))))

    def _transform(self, decorator: Expr) -> str:
        """The name of a decorator, unless it makes arguments static."""
        value = self.analysis.value(decorator)
        call = value.call if isinstance(value, Partial) else value
        if not isinstance(call, Call):
            return self.analysis.name(value)
        return "" if call.open or any("static" in keyword for keyword in call.keywords) else call.name

    def adapt(
        self, function: Expr, edge: Edge, placement: Placement, *, is_jitted: bool, is_value: bool
    ) -> None:
        """`function` now names a bare body. Keep its arguments arrays and its result in its memory space.

        With `is_value`, nothing outside the expression `function` may change.
        """
        if not placement.is_new or edge.target is None:
            return
        site, needs_spaces = edge.site, self._needs_spaces(edge, placement)
        spaces = (
            memory_spaces.spaces_text(self.context, self.builder, function, placement) if needs_spaces else ""
        )
        is_behind_wrapper = placement not in edge.placements and not self._is_on_device(placement)
        is_called = isinstance(site.node, ast.Call) and site.node.func is function.node
        if spaces and (is_value or not is_called or differentiates(edge.through) or is_behind_wrapper):
            raise Declined("the inner result's memory space cannot be kept there", reason="memory-space")
        kinds = {node: self._kind_of(site.at(node), edge) for node in arguments_of(site.node) if is_called}
        is_called = is_called and not is_value
        needs_jit = (
            "tree" in kinds.values() if is_called else any(kinds.values() or self._operand_conversions(edge))
        )
        if not is_jitted and (needs_jit or not self._is_self_contained(edge)):
            self._wrap(function, "jax.jit")
        elif not is_jitted:
            for node in (node for node, kind in kinds.items() if kind):
                self._wrap(site.at(node), "jax.numpy.asarray")
        if spaces:
            self._wrap(site, "jax.device_put", f", {spaces}")

    def _is_self_contained(self, edge: Edge) -> bool:
        """Whether the body leaves its arguments as they are, and returns nothing but arrays."""
        body = edge.callee
        if body is None or isinstance(body.node, ast.With):
            return True
        effect = effect_in(self.analysis, Expr(body.module, edge.site.node, body.frame), *body_of(body.node))
        return not effect and all(map(self.arrays.holds, _results(edge)))

    def _wrap(self, expr: Expr, function: str, more: str = "") -> None:
        if (expr.node, function) not in self._wrapped:
            self._wrapped.add((expr.node, function))
            name = self.builder.spell(expr.module, expr.node, function)
            self.builder.wrap(expr.module, expr.node, f"{name}(", f"{more})")

    def _is_on_device(self, placement: Placement) -> bool:
        return memory_spaces.is_all_device(memory_spaces.spaces_of(self.context, placement))

    def _needs_spaces(self, edge: Edge, placement: Placement) -> bool:
        if placement.spaces is None and not placement.call.open:
            return False
        modules = {self.region.module, edge.site.module, *([edge.callee.module] if edge.callee else [])}
        return (
            not all(map(self._is_on_device, (placement, self.region.placement)))
            or any(map(memory_spaces.mentions_host, modules))
            or memory_spaces.may_be_on_host(
                self.context, *map(edge.site.at, parts_of(edge.site.node)), *_results(edge)
            )
        )

    def _operand_conversions(self, edge: Edge) -> Iterator[bool]:
        assert edge.target
        call = edge.target.call
        given = [*call.args, *call.keywords.values()]
        for layer in edge.through:
            given += layer.call.args[1:] if layer.name.startswith(_PASSES_LEAVES_ON) else ()
        yield call.open
        yield from (bool(self._kind_of(argument, edge)) for argument in given if isinstance(argument, Expr))

    def _kind_of(self, argument: Expr, edge: Edge) -> str:
        """`leaf` for a number or NumPy array, `tree` for what may hold one, and nothing if it can stay."""
        if self.arrays.holds(argument) or self.analysis.value(argument) == Const(None):
            return ""
        if all(self._is_leaf(argument, value) for value in possibilities(self.analysis.value(argument))):
            return "leaf"
        function = edge.target.call.func if edge.target else None
        if edge.target and isinstance(function, Function):
            bound = self.analysis.frame(function, edge.target.call).arguments
            name = next((name for name, given in bound.items() if given == argument), None)
            if name and is_only_an_operand(function.module, function.node, name):
                return ""
        return "tree"

    def _is_leaf(self, argument: Expr, value: object) -> bool:
        match value:
            case (
                Const(int() | float() | complex())
                | Item(Attribute(_, "shape"))
                | Attribute(_, "size" | "ndim")
            ):
                return True
            case Call() as call:
                is_numpy = call.name.startswith("numpy.") and not call.name.endswith(
                    ("split", "grid", "load")
                )
                return is_numpy or call.name in ("builtins.len", "builtins.int", "builtins.float")
            case Unknown():
                sources = [b.value if b.kind == "loop" else None for b in self.analysis.bindings(argument)]
                calls = [s.func for s in sources if isinstance(s, ast.Call)]
                names = [self.analysis.name(argument.at(func)) for func in calls]
                return bool(sources) and names == ["builtins.range"] * len(sources)
        return False
