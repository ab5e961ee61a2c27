"""Turning plans into edits."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.origins import PALLAS
from jaxfix.codemods.analysis.reaching import means_the_same, reaching, uses_of
from jaxfix.codemods.analysis.references import uses_of_names
from jaxfix.codemods.analysis.routes import Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.builder import FixBuilder, fresh_name
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.axes import parts_of
from jaxfix.codemods.rules.block_shape.grids import GridChange
from jaxfix.codemods.rules.block_shape.planning import Resize


class Writer:
    def __init__(self, arrays: Arrays, builder: FixBuilder) -> None:
        self.arrays, self.origins, self.builder = arrays, arrays.origins, builder
        self.spared: list[str] = []  # the shared names that were left as they are
        self._texts: dict[ast.expr, tuple[Module, str]] = {}
        self._names: list[str] = []

    def write(self, plan: Resize) -> None:
        rewritten = {grid.point.node for grid in plan.grids if grid.action == "rewrite"}
        points = {p.node: p for p in plan.points.values() if rewritten.isdisjoint(p.module.ancestors(p.node))}
        if plan.is_rounding:
            self._round(list(points.values()), plan.size)
        else:
            self._resize(list(points.values()), plan.size)
        for grid in plan.grids:
            self._regrid(plan, grid)

    def finish(self) -> None:
        for node, (module, text) in self._texts.items():
            if self._texts.keys().isdisjoint(module.ancestors(node)):
                self.builder.replace(module, node, text)

    def _set(self, point: Source, text: str) -> None:
        text = f"({text},)" if point.path else text  # it stands for the whole shape
        if self._texts.setdefault(point.node, (point.module, text))[1] != text:
            raise Declined(f"`{point.expr.text}` would need two different values", "shared-size")

    def _text(self, module: Module, node: ast.expr) -> str:
        """An expression with the edits inside it made."""
        if node in self._texts:
            return self._texts[node][1]
        start, end = module.span(node)
        code = module.code[start:end]
        inner = (each for each in ast.walk(node) if each in self._texts and isinstance(each, ast.expr))
        for each in sorted(inner, key=module.start, reverse=True):
            first, last = module.span(each)
            code = code[: first - start] + self._texts[each][1].encode() + code[last - start :]
        return code.decode()

    def _pallas(self, place: Source, name: str) -> str:
        for use in uses_of_names(self.origins.analysis, place.module, [PALLAS]):
            if isinstance(use.node, ast.Name) and means_the_same(use, place.node):  # it may be a re-export
                return f"{use.text}.{name}"
        return self.builder.spell(place.module, place.node, f"{PALLAS}.{name}")

    def _resize(self, points: list[Source], size: int) -> None:
        shared = [point for point in points if self.origins.origin(point).node is not point.node]
        self.spared += [point.expr.text for point in shared]
        for module in dict.fromkeys(point.module for point in shared):
            here = [point for point in shared if point.module is module]
            name = self._constant(here, size) if len(here) > 1 else None
            for point in here:
                self._set(point, name or str(size))
        for point in points:
            if point not in shared:
                self._set(point, str(size))

    def _constant(self, points: list[Source], size: int) -> str | None:
        """Define a size of the call's own: below the constant that it stands in for, or below the imports."""
        module, word = points[0].module, last_word(points[0].node).strip("_").upper()
        word = "BLOCK" if word in ("", "VALUE") else word
        first_use = min(module.start(point.node) for point in points)
        above = [s for s in module.tree.body if module.span(s)[1] < first_use and module.owns_its_lines(s)]
        namesakes = [s for s in above if word in map(str.upper, _assigned_words(s))]
        imports = [s for s in above if isinstance(s, ast.Import | ast.ImportFrom)]
        if not namesakes and not imports:
            return None
        gap = "" if namesakes or self._names else "\n"
        name = fresh_name(module, f"TPU_{word.removeprefix('TPU_').removesuffix('_SHAPE')}", self._names)
        self._names.append(name)
        self.builder.insert(
            module, module.lines_span((namesakes or imports)[-1])[1], f"{gap}{name} = {size}\n"
        )
        return name

    def _round(self, points: list[Source], multiple: int) -> None:
        name = self._round_once(points, multiple)
        for point in points:
            text = name or f"{self._pallas(point, 'cdiv')}({_size_text(point)}, {multiple}) * {multiple}"
            is_bare = name or point.path or not syntax.binds_tightly(point.module, point.node)
            self._set(point, text if is_bare else f"({text})")

    def _round_once(self, points: list[Source], multiple: int) -> str | None:
        """Give the rounded size a variable, if one function reads the same thing at every point."""
        first = min(points, key=lambda point: point.module.start(point.node))
        module, function = first.module, function_of(first.module, first.node)
        word = last_word(first.node.value if isinstance(first.node, ast.Subscript) else first.node)
        if (
            not isinstance(function, ast.FunctionDef)
            or not word
            or (len(points) == 1 and word != first.expr.text)
        ):
            return None
        statement = next(each for each in function.body if module.span(each)[1] > module.start(first.node))
        is_alike = all(
            _size_text(point) == _size_text(first)
            and function in point.module.ancestors(point.node)
            and means_the_same(point.expr, first.node)
            for point in points
        )
        names = (node for node in ast.walk(first.node) if isinstance(node, ast.Name))
        found = [binding for node in names for binding in reaching(module, node.id, node)]
        # In a branch or a loop, the size may not exist yet where the statement starts.
        is_ready = module.statement(first.node) is statement
        is_inner = any(statement in module.ancestors(binding.node) for binding in found)
        if not is_alike or not is_ready or is_inner or not module.owns_its_lines(statement):
            return None
        reads = {use for binding in found for use in uses_of(binding)}
        is_parameter = [(b.kind, b.statement) for b in found] == [("parameter", function)] and not first.path
        name = word
        if not is_parameter or reads != {point.node for point in points}:
            name = fresh_name(module, f"tpu_{word.lower().strip('_').removesuffix('_shape')}", self._names)
            self._names.append(name)
        rounded = f"{self._pallas(first, 'cdiv')}({_size_text(first)}, {multiple}) * {multiple}"
        line = f"{module.indentation(statement)}{name} = {rounded}\n"
        self.builder.insert(module, _above_its_comments(module, statement), line)
        return name

    def _regrid(self, plan: Resize, grid: GridChange) -> None:
        point, node = grid.point, grid.point.node
        if grid.action == "round up" and isinstance(node, ast.BinOp):
            length, size = (self._text(point.module, side) for side in (node.left, node.right))
            self._set(point, f"{self._pallas(point, 'cdiv')}({length}, {size})")
        elif grid.action == "rewrite":
            self._set(point, self._steps(plan, grid))
        for last in grid.last_steps:
            self._set(last, f"{self._pallas(last, 'num_programs')}({grid.axis.index}) - 1")

    def _steps(self, plan: Resize, grid: GridChange) -> str:
        axis, point = grid.axis, grid.point
        length, size = next(self._lengths(grid), None), next(self._sizes(plan, grid), None)
        is_constant = axis.is_fixed_length or (axis.behaviour.sees_padding and length is None)
        if (
            is_constant
            and axis.extent.value
            and not (plan.is_rounding or (plan.row and axis.size.value is None))
            and (isinstance(point.node, ast.Constant) or length is None)
        ):
            return str(-(-axis.extent.value // plan.size))
        if length is None or size is None:
            raise Declined("the length cannot be named where the grid is set", "unknown-length")
        return f"{self._pallas(point, 'cdiv')}({length}, {size})"

    def _lengths(self, grid: GridChange) -> Iterator[str]:
        """Ways to write the length where the grid is."""
        axis = grid.axis
        # Another length may be the same number for this caller, so only the block's own dimension counts.
        shapes = ((block, block.operand.array.sources) for block in axis.blocks)
        sources = [each[block.at] for block, each in shapes if len(each) == block.rank]
        written = (point for part in parts_of(self.arrays, axis.steps) for point in self.origins.trail(part))
        for part in (*written, *sources):
            is_stated = not part.path and (axis.is_fixed_length or not isinstance(part.node, ast.Constant))
            if self.arrays.size(part) == axis.extent and is_stated and _can_stand_at(part, grid.point):
                yield part.expr.text
        for block in axis.blocks:
            for value in self.origins.trail(block.operand.value) if block.operand.value else ():
                for name in (value.at(node) for node in ast.walk(value.node) if isinstance(node, ast.Name)):
                    array = self.arrays.array(name)
                    if axis.extent in array.lengths(block.at, block.rank) and _can_stand_at(name, grid.point):
                        is_flat = array.extent(block.at) != axis.extent and array.elements == axis.extent
                        yield name.expr.text + (".size" if is_flat else f".shape[{block.at}]")

    def _sizes(self, plan: Resize, grid: GridChange) -> Iterator[str]:
        """Ways to write the new size where the grid is."""
        for site in (block.dimension.site for block in grid.axis.blocks):
            is_named = isinstance(site.node, ast.Name | ast.Attribute) and not site.path
            if is_named and _can_stand_at(site, grid.point):
                is_later = site.module.start(grid.point.node) < site.module.start(site.node)
                if not (plan.is_rounding and is_later and self._text(site.module, site.node).isidentifier()):
                    yield self._text(site.module, site.node)
                else:
                    yield f"{self._pallas(grid.point, 'cdiv')}({site.expr.text}, {plan.size}) * {plan.size}"
        if not plan.is_rounding and not plan.row:
            yield str(plan.size)


def _can_stand_at(source: Source, place: Source) -> bool:
    return means_the_same(source.expr, place.node, place.module)


def _size_text(point: Source) -> str:
    return point.expr.text + "[0]" * bool(point.path)


def _assigned_words(statement: ast.stmt) -> list[str]:
    targets = statement.targets if isinstance(statement, ast.Assign) else [getattr(statement, "target", None)]
    is_assignment = isinstance(statement, ast.Assign | ast.AnnAssign)
    return [target.id.strip("_") for target in targets if is_assignment and isinstance(target, ast.Name)]


def _above_its_comments(module: Module, statement: ast.stmt) -> int:
    line = module.line_of(module.lines_span(statement)[0])
    starts = module.line_starts
    while line > 1 and module.code[starts[line - 2] : starts[line - 1]].lstrip().startswith(b"#"):
        line -= 1
    return starts[line - 1]
