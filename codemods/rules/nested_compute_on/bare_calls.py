"""What the new form did at the edge of a region, and a call of the bare body must do itself."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Const,
    Expr,
    Function,
    Item,
    Unknown,
    possibilities,
)
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.nested_compute_on.arrays import (
    Arrays,
    is_all_device,
    is_only_an_operand,
    may_be_in_host_memory,
    mentions_host,
    spaces_of,
)
from jaxfix.codemods.rules.nested_compute_on.drafts import Draft
from jaxfix.codemods.rules.nested_compute_on.graph import Edge, Graph, differentiates
from jaxfix.codemods.rules.nested_compute_on.placements import Placement
from jaxfix.codemods.rules.nested_compute_on.regions import Region

_PASSES_LEAVES_ON = ("jax.tree", "builtins.", "functools.")


class _Adapter:
    """What a lambda round a function that is passed as a value has to do."""

    spaces = ""
    converts = False
    takes_keywords = False


class BareCalls:
    def __init__(self, graph: Graph, region: Region, draft: Draft) -> None:
        self.context, self.evaluator = graph.context, graph.evaluator
        self.region, self.draft, self.arrays = region, draft, Arrays(graph)
        self._adapters: dict[ast.AST, _Adapter] = {}
        self._wrapped: set[tuple[ast.AST, str]] = set()

    def adapt(self, function: Expr, edge: Edge, placement: Placement) -> None:
        """`function` now names a bare body. Keep its arguments arrays and its result in its memory space."""
        if not placement.is_new or edge.target is None:
            return
        site = edge.site
        spaces = self.draft.spaces(function, placement) if self._needs_spaces(edge, placement) else ""
        if not (isinstance(site.node, ast.Call) and site.node.func is function.node):
            self._adapt_value(function, edge.target.call, spaces, any(self._operand_conversions(edge)))
            return
        if spaces and differentiates(edge.through):
            raise Declined("the inner result's memory space cannot be kept under its other decorators")
        for argument in (*site.node.args, *(keyword.value for keyword in site.node.keywords)):
            given = site.at(argument.value if isinstance(argument, ast.Starred) else argument)
            if opening := self._conversion(given, edge):
                self._wrap(given, opening, ")")
        if spaces:
            self._wrap(site, self.draft.spell(site, "jax.device_put") + "(", f", {spaces})")

    def _wrap(self, expr: Expr, before: str, after: str) -> None:
        if (expr.node, before) not in self._wrapped:
            self._wrapped.add((expr.node, before))
            self.draft.change(expr.module, expr.module.span(expr.node), lambda text: before + text + after)

    def _needs_spaces(self, edge: Edge, placement: Placement) -> bool:
        if placement.spaces is None and not placement.call.open:
            return False
        if not all(is_all_device(spaces_of(self.context, p)) for p in (placement, self.region.placement)):
            return True
        modules = {self.region.module, edge.site.module, *([edge.callee.module] if edge.callee else [])}
        operands = [
            edge.site.at(node) for node in ast.iter_child_nodes(edge.site.node) if isinstance(node, ast.expr)
        ]
        operands += [edge.site.at(keyword.value) for keyword in getattr(edge.site.node, "keywords", ())]
        return any(map(mentions_host, modules)) or may_be_in_host_memory(self.context, *operands)

    def _operand_conversions(self, edge: Edge) -> Iterator[bool]:
        assert edge.target
        call = edge.target.call
        given = [*call.args, *call.keywords.values()]
        for layer in edge.through:
            given += layer.call.args[1:] if layer.name.startswith(_PASSES_LEAVES_ON) else ()
        yield call.open
        yield from (bool(self._kind_of(argument, edge)) for argument in given if isinstance(argument, Expr))

    def _conversion(self, argument: Expr, edge: Edge) -> str:
        """The opening of the call that makes an argument what the placed function was given."""
        kind = self._kind_of(argument, edge)
        if not kind:
            return ""
        asarray = self.draft.spell(argument, "jax.numpy.asarray")
        return (
            f"{asarray}(" if kind == "leaf" else f"{self.draft.spell(argument, 'jax.tree.map')}({asarray}, "
        )

    def _kind_of(self, argument: Expr, edge: Edge) -> str:
        """`leaf` for a number or NumPy array, `tree` for what may hold one, and nothing if it can stay."""
        if self.arrays.holds(argument) or self.evaluator.value(argument) == Const(None):
            return ""
        if all(self._is_leaf(argument, value) for value in possibilities(self.evaluator.value(argument))):
            return "leaf"
        function = edge.target.call.func if edge.target else None
        if edge.target and isinstance(function, Function):
            bound = self.evaluator.frame(function, edge.target.call).arguments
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
                sources = [b.value if b.kind == "loop" else None for b in self.evaluator.bindings(argument)]
                calls = [s.func for s in sources if isinstance(s, ast.Call)]
                names = [self.evaluator.name(argument.at(func)) for func in calls]
                return bool(sources) and names == ["builtins.range"] * len(sources)
        return False

    def _adapt_value(self, function: Expr, call: Call, spaces: str, converts: bool) -> None:
        if not (spaces or converts):
            return
        if function.node not in self._adapters:
            self._adapters[function.node] = _Adapter()
            span = function.module.span(function.node)
            self.draft.change(function.module, span, lambda text: self._as_lambda(function, text))
        adapter = self._adapters[function.node]
        adapter.spaces = adapter.spaces or spaces
        adapter.converts = adapter.converts or converts
        adapter.takes_keywords = adapter.takes_keywords or call.open or bool(call.keywords)

    def _as_lambda(self, function: Expr, text: str) -> str:
        adapter, module = self._adapters[function.node], function.module
        names = [name + "_" * (name in text) for name in ("args", "kwargs")[: 1 + adapter.takes_keywords]]
        passed = names
        if adapter.converts:
            tree_map, asarray = (
                self.draft.spell(function, name) for name in ("jax.tree.map", "jax.numpy.asarray")
            )
            passed = [f"{tree_map}({asarray}, {name})" for name in names]
        parameters, arguments = (", ".join(map(str.__add__, ("*", "**"), items)) for items in (names, passed))
        call = f"({text})({arguments})" if text.startswith("lambda") else f"{text}({arguments})"
        if adapter.spaces:
            call = f"{self.draft.spell(function, 'jax.device_put')}({call}, {adapter.spaces})"
        parent = module.parent(function.node)
        is_free = isinstance(parent, ast.stmt | ast.keyword | ast.List | ast.Tuple | ast.Dict)
        is_argument = isinstance(parent, ast.Call) and parent.func is not function.node
        return f"lambda {parameters}: {call}" if is_free or is_argument else f"(lambda {parameters}: {call})"
