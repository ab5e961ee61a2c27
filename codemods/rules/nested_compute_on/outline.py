"""The outer function of a region, however it was placed, and writing a plain function in its stead."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.calls import layer_of
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.reaching import means_the_same
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.scopes import FunctionNode, bindings_of, scope_of
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.syntax import arguments_of
from jaxfix.codemods.rules.nested_compute_on.arrays import spaces_of
from jaxfix.codemods.rules.nested_compute_on.drafts import (
    Draft,
    attached_start,
    contains,
    decorator_lines,
    gap,
    header_text,
    missing_gap,
    name_span,
    starts_its_line,
    with_comments,
)
from jaxfix.codemods.rules.nested_compute_on.movable import TRANSPARENT
from jaxfix.codemods.rules.nested_compute_on.nestings import Nesting
from jaxfix.codemods.rules.nested_compute_on.placements import NAMES, decorations, statements_of
from jaxfix.codemods.rules.nested_compute_on.regions import Region

_UNMOVABLE = (ast.Global, ast.Nonlocal, ast.Yield, ast.YieldFrom, ast.Await)


class Outline:
    def __init__(self, draft: Draft, nesting: Nesting, function: FunctionNode) -> None:
        self.draft, self.context, self.region = draft, draft.context, nesting.region
        self.module, self.function = nesting.region.module, function
        if nesting.body is None or nesting.body.module is not self.module:
            raise Declined("the outer function is defined in another module")
        for node in ast.walk(function):
            if isinstance(node, _UNMOVABLE) or last_word(node) in ("locals", "vars", "eval", "exec"):
                raise Declined("the outer function cannot be divided")
        self.anchor = self._decorated() if self.region.node is function else self._applied(nesting)
        self.indent = self.module.indentation(self.anchor)
        if isinstance(function, ast.Lambda):
            self.statements: list[ast.stmt] = [ast.Return(function.body)]
            self.body_indent = self.indent + self.module.indent_unit
        else:
            self.statements = statements_of(function)
            if self.statements[0] is not function.body[0]:
                with_comments(self.module, function.body[0])  # the docstring stays behind
            is_below = starts_its_line(self.module, function.body[0])
            self.body_indent = (
                self.module.indentation(function.body[0])
                if is_below
                else self.indent + self.module.indent_unit
            )
        self.unit = self.body_indent.removeprefix(self.indent)

    def _decorated(self) -> ast.stmt:
        region, node = self.region, self.region.node
        assert isinstance(node, ast.FunctionDef)
        for decoration in decorations(self.context, self.module, node, region.marker.frame):
            layer = layer_of(self.context.analysis, decoration.beneath)
            if not (
                layer.name in TRANSPARENT if layer else getattr(decoration.beneath, "node", None) is node
            ):
                raise Declined("the outer function has other decorators inside its region")
            if decoration.decorator is region.marker.node:
                break
        return node

    def _applied(self, nesting: Nesting) -> ast.stmt:
        """The statement above which the new functions go."""
        module, function, marker = self.module, self.function, self.region.marker
        argument, statement = self.region.function, module.statement(marker.node)
        is_itself = isinstance(argument, Expr) and (
            argument.node is function
            or [b.node for b in self.context.analysis.bindings(argument)] == [function]
        )
        if not is_itself or (isinstance(function, ast.FunctionDef) and function.decorator_list):
            raise Declined("the outer function is wrapped before it is placed")
        scope = scope_of(module, function)
        if scope is not scope_of(module, statement) and scope.parent is None:
            statement = next(n for n in module.ancestors(statement) if n in module.tree.body)
            names = (n for n in ast.walk(marker.node) if isinstance(n, ast.Name) and n is not argument.node)  # type: ignore[union-attr]
            bindings = [binding for name in names for binding in bindings_of(module, name.id, name)]
            if any(b.scope.parent or module.start(b.statement) > module.start(statement) for b in bindings):
                raise Declined("the outer placement cannot be written beside the outer function")
        is_aligned = isinstance(function, ast.Lambda) or module.indentation(function) == module.indentation(
            statement
        )
        if scope is not scope_of(module, statement) or isinstance(scope.node, ast.ClassDef) or not is_aligned:
            raise Declined("the outer function is placed far from its definition")
        with_comments(module, statement)
        return statement

    @property
    def name(self) -> str:
        return (self._variable or getattr(self.function, "name", "region")).strip("_")

    @property
    def _variable(self) -> str:
        """`g` in `g = compute_on(f, ...)`."""
        match self.anchor:
            case ast.Assign([ast.Name(name)], value) if value is self.region.node:
                return name
        return ""

    def statement_text(self, statement: ast.stmt) -> str:
        if isinstance(self.function, ast.Lambda):
            value = self.draft.code(self.module, self.function.body)
            return f"{self.body_indent}return {f'({value})' if len(value.splitlines()) > 1 else value}\n"
        return self.draft.lines(self.module, statement, self.body_indent)

    def placing(self) -> str:
        """The outer placement as a decorator."""
        return self._placing_with(None, "")

    def placing_on_device(self) -> str:
        """The same for a part whose results are not the function's own."""
        marker, placement = self.region.marker, self.region.placement
        if spaces_of(self.context, placement) == "Device":
            return self.placing()
        written = placement.spaces
        if not isinstance(written, Expr) or not contains(self.module, marker.node, written.node):
            return self._spelled_out(f"out_memory_spaces={self.draft.literal_spaces(marker, 'Device')}")
        if isinstance(written.node, ast.Attribute) and self.context.analysis.name(
            written.at(written.node.value)
        ):
            return self._placing_with(written.node, f"{self.module.text(written.node.value)}.Device")
        return self._placing_with(written.node, self.draft.literal_spaces(marker, "Device"))

    def manager(self) -> str:
        """The outer placement as a `with` item. One kept in a variable could be entered only once."""
        node = self.region.marker.node
        call = node.func if node is self.region.node and isinstance(node, ast.Call) else node
        is_fresh = isinstance(call, ast.Call) and self.context.analysis.name(self.region.marker.at(call.func))
        is_stable = means_the_same(self.region.marker.at(call), self.statements[-1]) if is_fresh else False
        return (
            self.module.text(call)
            if is_stable and is_fresh in NAMES
            else fresh_manager(self.draft, self.region)
        )

    def _spelled_out(self, spaces: str) -> str:
        marker, placement = self.region.marker, self.region.placement
        options = placement.options
        is_known = options is None or (isinstance(options, Expr) and means_the_same(options, marker.node))
        if placement.kind is None or placement.call.open or not is_known:
            raise Declined("the outer placement cannot be repeated with other memory spaces")
        arguments = [f"compute_type={self.module.quote}{placement.kind}{self.module.quote}", spaces]
        arguments += [f"compiler_options={options.text}"] if isinstance(options, Expr) else []
        return f"{self.draft.spell(marker, placement.call.name)}({', '.join(arguments)})"

    def _placing_with(self, old: ast.expr | None, new: str) -> str:
        module, marker = self.module, self.region.marker

        def text(node: ast.AST) -> str:
            start, end = module.span(node)
            if old is None or not contains(module, node, old):
                return module.text(node)
            return (
                module.code[start : module.start(old)].decode()
                + new
                + module.code[module.span(old)[1] : end].decode()
            )

        call = self.region.node
        if not isinstance(call, ast.Call):
            return text(marker.node)
        function = self.region.function.node if isinstance(self.region.function, Expr) else None
        others = [
            text(a)
            for a in arguments_of(call)
            if a is not function and getattr(a, "value", None) is not function
        ]
        if others and self.context.analysis.call(marker).name not in NAMES:
            raise Declined("the outer placement is no decorator")
        return f"{text(call.func)}({', '.join(others)})" if others else text(call.func)

    def write(self, helpers: list[str], body: str) -> None:
        """Put some definitions above the outer function, and give that a new body and no placement."""
        module, anchor, draft = self.module, self.anchor, self.draft
        start, (first, end) = attached_start(module, anchor), module.lines_span(anchor)
        above, comment = (
            "".join(helper + gap(self.indent) for helper in helpers),
            module.code[start:first].decode(),
        )
        if anchor is self.function:
            skip, resume = decorator_lines(module, self.region.marker.node)
            header = module.code[first:skip].decode() + header_text(module, resume, self.statements[0])
            draft.replace(module, (start, end), above + comment + header + body)
            return
        if isinstance(self.function, ast.FunctionDef):  # the changes within it were for the new functions
            draft.replace(module, module.span(self.function), module.text(self.function))
        lead = "" if self._drop_original() else missing_gap(module, anchor)
        if self._variable:
            following = module.block_of(anchor)[module.block_of(anchor).index(anchor) + 1 :]
            trail = missing_gap(module, following[0]) if following else ""
            draft.replace(
                module, (start, end), lead + above + comment + self._header(self._variable) + body + trail
            )
        else:
            name = draft.name(module, f"_{self.name}_hoisted")
            draft.replace(module, module.span(self.region.node), name)
            draft.change(
                module, (start, end), (lead + above + self._header(name) + body + gap(self.indent)).__add__
            )

    def _header(self, name: str) -> str:
        module, function = self.module, self.function
        if isinstance(function, ast.Lambda):
            return f"{self.indent}def {name}({ast.unparse(function.args)}):\n"
        assert isinstance(function, ast.FunctionDef)
        signature = header_text(module, name_span(module, function)[1], self.statements[0])
        return f"{self.indent}def {name}{signature}"

    def _drop_original(self) -> bool:
        """Remove the unplaced definition if nothing else can call it. True if it stood right above."""
        module, function = self.module, self.function
        binding = binding_of(module, function) if isinstance(function, ast.FunctionDef) else None
        if not isinstance(function, ast.FunctionDef) or binding is None:
            return False
        is_hidden = binding.scope.parent or binding.name.startswith("_") or binding.name == self._variable
        if not is_hidden or len(references(self.context.analysis, binding)) != 1:
            return False
        block = module.block_of(function)
        if function is block[-1]:
            return False
        following = block[block.index(function) + 1]
        self.draft.replace(module, (module.lines_span(function)[0], attached_start(module, following)), "")
        return following is self.anchor


def fresh_manager(draft: Draft, region: Region) -> str:
    placement, quote = region.placement, region.module.quote
    if placement.kind is None or region.marker.frame:
        raise Declined("the outer placement cannot be entered a second time")
    return f"{draft.spell(region.marker, placement.call.name)}({quote}{placement.kind}{quote})"
