"""The unplaced variants that one inlining makes, each once, and the references that it points at them."""

from __future__ import annotations

import ast

from jaxfix.codemods.analysis.flow import returns_of, statements_of
from jaxfix.codemods.analysis.module import Module, contains, last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.scopes import Binding, scope_for, scope_of
from jaxfix.codemods.analysis.values import Expr, ProjectModule
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.editing.slices import Slice
from jaxfix.codemods.editing.spelling import import_name
from jaxfix.codemods.editing.syntax import name_span
from jaxfix.codemods.editing.transformers import Copy, Regroup, ReplaceBody, SplitFunction
from jaxfix.codemods.rules.nested_compute_on.effects import is_repeatable
from jaxfix.codemods.rules.nested_compute_on.members import instance_of, is_member, property_call
from jaxfix.codemods.rules.nested_compute_on.ownership import Ownership, is_within
from jaxfix.codemods.rules.nested_compute_on.placements import decorations, forwarded_arguments
from jaxfix.codemods.rules.nested_compute_on.regions import Region
from jaxfix.codemods.rules.nested_compute_on.steps import moved_text

_SHORT = 8  # lines: a copy of such a body reads better than a split


class Variants:
    def __init__(self, context: Context, builder: FixBuilder, region: Region, ownership: Ownership) -> None:
        self.context, self.analysis, self.builder = context, context.analysis, builder
        self.region, self.ownership = region, ownership
        self._names: dict[ast.AST, str] = {}  # of each definition's variant
        self._claimed: set[ast.AST] = set()
        self._copied: dict[Binding, list[ast.stmt]] = {}
        self._redirected: dict[ast.expr, str] = {}

    def _name(self, use: Expr, binding: Binding, suffix: str) -> str:
        """Private, unless another module has to import it."""
        prefix = "" if use.module is not binding.module and not binding.name.startswith("_") else "_"
        name = self.builder.fresh_name(binding.module, f"{prefix}{binding.name.strip('_')}_{suffix}")
        return self._names.setdefault(binding.node, name)

    def use_body(self, use: Expr, binding: Binding, node: ast.FunctionDef, beneath: int) -> None:
        """Split the body off a placed definition, with the decorators `beneath` its placement."""
        module = binding.module
        if node not in self._names and not beneath and (existing := _forwarded_to(module, node)):
            self._names[node] = existing
        if node not in self._names:
            name = self._name(use, binding, "body")
            split = SplitFunction(name, _forwarding(module, node, name), decorators=beneath)
            self.builder.transform(module, [node], split)
        self._redirect(use, binding, self._names[node])

    def use_argument(self, use: Expr, binding: Binding, statement: ast.stmt, function: ast.expr) -> None:
        """Use the `f` of `g = compute_on(f, ...)`, which is given a name if it has none beside `g`."""
        module, target, builder = binding.module, binding.node, self.builder
        name = module.text(function)
        if name.isidentifier() and name != binding.name and len(binding.scope.table.get(name, ())) == 1:
            if not self.region.placement.is_new:  # hoisting may yet dissolve a region in `f`
                builder.claim(module, statement)
            self._names[target] = name
        if target not in self._names:
            name = self._name(use, binding, "body")
            template, line = "BODY", f"{name} = {moved_text(builder, module, function)}"
            if isinstance(function, ast.Lambda):
                template = f"def {name}({ast.unparse(function.args)}):\n    BODY"
                line = f"return {moved_text(builder, module, function.body)}"
            builder.replace(module, function, name)
            builder.transform(module, [statement], Regroup((template, [line]), ("BODY", [0])))
        self._redirect(use, binding, self._names[target])

    def claim(self, use: Expr, binding: Binding, *, must_copy: bool = False) -> None:
        """From here on, changes within a binding's statements go to them or to their copy."""
        if binding.node in self._claimed:
            return
        self._claimed.add(binding.node)
        ownership, outer = self.ownership, self.region.placement
        places = [(binding.module, statement) for statement in ownership.defining(binding)]
        if ownership.is_confined(binding) and not must_copy:
            ownership.owned += [] if is_within(use, ownership.copied) else places
            return
        if is_within(self.region.marker, places):
            raise Declined("the region calls the function that it is in", reason="cannot-copy")
        suffix = "unplaced" if outer.is_new else f"on_{(outer.kind or 'region').rpartition('_')[2]}"
        self._name(use, binding, suffix.replace(":", "_"))
        ownership.copied += places

    def use_copy(self, use: Expr, binding: Binding) -> None:
        """Point a reference at the copy of a definition, unless nothing in that has changed."""
        module, name = binding.module, self._names.get(binding.node)
        statements = [s for s in self.ownership.defining(binding) if isinstance(s, ast.stmt)]
        is_recursive = is_within(use, [(module, statement) for statement in statements])
        if name and (
            is_recursive or any(self.builder.changed(module, module.lines_span(s)) for s in statements)
        ):
            self._redirect(use, binding, name)
            self._copied[binding] = statements

    def is_passed_in(self, use: Expr) -> bool:
        """Whether a reference will become a parameter, because the function round it is too long to copy."""
        return any(
            _is_long(module, node) and contains(module, node, use.node) and self._is_fixed(use, node)
            for module, node in self.ownership.copied
            if isinstance(node, ast.FunctionDef) and module is use.module
        )

    def _is_fixed(self, use: Expr, function: ast.FunctionDef) -> bool:
        """Whether a reference can be evaluated before the function that holds it is called."""
        match use.node:
            case ast.Name(name):
                return name not in scope_for(use.module, function).table and all(
                    binding.scope.parent is None for binding in self.analysis.bindings(use)
                )
            case ast.Attribute(ast.Name(name) as base) if not property_call(self.analysis, use):
                found = self.analysis.bindings(use.at(base))
                is_self = [binding.node for binding in found] == function.args.args[:1] and name == "self"
                is_there = [binding.kind for binding in self.analysis.bindings(use)] == ["def"]
                return is_there if is_self else self._is_fixed(use.at(base), function)
        return False

    def write(self) -> None:
        """Make the copies, now that every change within them is known."""
        builder = self.builder
        for binding, statements in self._copied.items():
            module, node, name = binding.module, binding.node, self._names[binding.node]
            end = name_span(module, node)[1] if isinstance(node, ast.FunctionDef) else module.span(node)[1]
            builder.replace_span(module, end - len(binding.name.encode()), end, name)
            for rule in statements[1:]:  # `f.defvjp(...)` and `@f.defjvp`
                for read in uses_of(binding):
                    if contains(module, rule, read) and isinstance(module.parent(read), ast.Attribute):
                        builder.replace(module, read, name)
                if isinstance(rule, ast.FunctionDef):
                    builder.replace_span(
                        module, *name_span(module, rule), builder.fresh_name(module, f"{name}_rule")
                    )
            if isinstance(node, ast.FunctionDef):
                self._prune_decorators(module, node)
            for statement in statements:
                if not (isinstance(statement, ast.FunctionDef) and self._share_body(module, statement)):
                    original = Slice(module, [statement]).parsed()
                    builder.transform(module, [statement], Copy(original, is_first=binding.kind == "assign"))

    def _changes_only(self, module: Module, function: ast.FunctionDef, uses: list[ast.expr]) -> bool:
        """Whether nothing else has changed in a function's body."""
        spans = [module.span(use) for use in uses]
        changes = self.builder.changed(module, (module.start(function.body[0]), module.span(function)[1]))
        return all(any(first <= start and end <= last for first, last in spans) for start, end in changes)

    def _share_body(self, module: Module, node: ast.FunctionDef) -> bool:
        """Split a long body off once. The original and the copy each hand it the functions to call."""
        if not _is_long(module, node):
            return False
        uses = [
            u for u in self._redirected if contains(module, node, u) and self._is_fixed(Expr(module, u), node)
        ]
        if not self._changes_only(module, node, uses):
            return False
        scratch, parameters = self.context.builder(), dict[tuple[str, str], str]()
        for use in uses:
            old, new = module.text(use), self.builder.text(module, module.span(use))
            if (old, new) not in parameters:
                is_free = old.isidentifier() and old not in parameters.values()
                is_free = is_free and all(
                    n in uses for n in module.occurrences_in(node, old) if isinstance(n, ast.Name)
                )
                parameters[old, new] = (
                    old if is_free else self.builder.fresh_name(module, f"{last_word(use)}_fn")
                )
            scratch.replace(module, use, parameters[old, new])
        name, piece = self.builder.fresh_name(module, f"_{node.name.strip('_')}_body"), Slice(module, [node])
        calls = [_forwarding(module, node, name, *(texts[side] for texts in parameters)) for side in (0, 1)]
        is_method = isinstance(module.parent(node), ast.ClassDef)
        scratch.transform(
            module, [node], SplitFunction(name, calls[0], parameters=[*parameters.values()], at=is_method)
        )
        original = piece.parsed(scratch.text(module, (piece.start, piece.end)))
        self.builder.transform(module, [node], ReplaceBody(calls[1]), Copy(original))
        return True

    def _prune_decorators(self, module: Module, function: ast.FunctionDef) -> None:
        """A copy must not take its original's place in a registry."""
        for layer in decorations(self.context, module, function, None):
            marker = Expr(module, layer.decorator)
            if layer.is_identity:
                self.builder.remove_decorator(module, layer.decorator)
            elif not layer.placement and not is_repeatable(self.analysis, marker, is_called=True):
                message = f"a copy of {function.name} would run the decorator {marker.text} again"
                raise Declined(message, reason="cannot-copy")

    def _redirect(self, use: Expr, binding: Binding, name: str) -> None:
        """Make a reference to a binding name its variant, which is defined beside it."""
        module, node, builder = use.module, use.node, self.builder
        if node in self._redirected:
            if self._redirected[node] != name:
                raise Declined(
                    f"{use.text} means different functions in different calls", reason="no-call-site"
                )
            return
        self._redirected[node], end = name, module.span(node)[1]
        if instance_of(self.analysis, use):
            builder.wrap(module, node, "", f".{name}")
        elif isinstance(node, ast.Attribute) and (
            is_member(binding)
            or self.analysis.value(use.at(node.value)) == ProjectModule(binding.module.path)
        ):
            builder.replace_span(module, end - len(node.attr.encode()), end, name)
        elif binding.module is not module or not isinstance(node, ast.Name):
            builder.replace(module, node, self._imported(use, binding, name))
        elif scope_of(module, node).owner(name) in (None, binding.scope):
            builder.replace(module, node, name)
        else:
            raise Declined(f"{name} means something else at the call", reason="name-taken")

    def _imported(self, use: Expr, binding: Binding, name: str) -> str:
        module, project = use.module, self.context.project
        root = next(node for node in ast.walk(use.node) if isinstance(node, ast.Name))
        old = next((b for b in self.analysis.bindings(use.at(root)) if b.kind == "import"), None)
        source = import_name(project, module, binding.module.path)
        if source is None:
            raise Declined(
                f"the module that defines {binding.name} cannot be imported here", reason="no-call-site"
            )
        if old is None or old.scope.parent is None:
            return self.builder.spell(module, use.node, f"{source}:{name}")
        self.builder.add_import(module, old.node, source, name)  # as late as the old one
        return name


def _is_long(module: Module, function: ast.FunctionDef) -> bool:
    """Whether a function is worth splitting, and can hand its arguments on."""
    statements = statements_of(function)
    is_bound = not {"staticmethod", "classmethod"} & set(map(last_word, function.decorator_list))
    is_method = isinstance(module.parent(function), ast.ClassDef)
    length = (function.end_lineno or 0) - statements[0].lineno + 1 if statements else 0
    return (
        length > _SHORT
        and is_bound
        and (bool(function.args.args) or not is_method)
        and returns_of(function) is not None
    )


def _forwarding(module: Module, function: ast.FunctionDef, sibling: str, *first: str) -> str:
    """The statement by which a function hands its arguments on."""
    arguments = forwarded_arguments(function)
    if isinstance(module.parent(function), ast.ClassDef) and arguments:
        sibling = f"{arguments.pop(0)}.{sibling}"
    return f"return {sibling}({', '.join([*first, *arguments])})"


def _forwarded_to(module: Module, function: ast.FunctionDef) -> str | None:
    """The sibling that is a function's whole body, as an earlier split leaves it."""
    body = [ast.unparse(statement) for statement in statements_of(function)]
    for sibling in module.block_of(function) if len(body) == 1 else ():
        is_alike = isinstance(sibling, ast.FunctionDef) and ast.dump(sibling.args) == ast.dump(function.args)
        name = getattr(sibling, "name", "")
        if is_alike and sibling is not function and body == [_forwarding(module, function, name)]:
            return name
    return None
