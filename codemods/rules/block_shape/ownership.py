"""Where a size can be edited without changing anything else.

A variable may be given another value only if every use of it in the project is one of the places that are
meant to change. Otherwise the edit is made nearer to those places.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Collection, Mapping, Sequence

from jaxfix.codemods.analysis.arrays.inference import Arrays
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.onward import assigned_uses, carriers, user_of
from jaxfix.codemods.analysis.origin_choices import trail_to
from jaxfix.codemods.analysis.reaching import reaching
from jaxfix.codemods.analysis.records import tuple_fields
from jaxfix.codemods.analysis.references import binding_of, references
from jaxfix.codemods.analysis.routes import Read, Source
from jaxfix.codemods.analysis.scopes import function_of
from jaxfix.codemods.analysis.values import Call, Expr, External, Instance, ProjectModule, Value
from jaxfix.codemods.editing.fix import Declined
from jaxfix.codemods.rules.block_shape.readers import is_indifferent
from jaxfix.codemods.rules.block_shape.uses import applications

_DISPLAYS = (ast.Tuple, ast.List, ast.Dict)
_READ_EVERY_FIELD = ("asdict", "astuple", "vars", "_asdict", "__dict__")
_READ_EVERY_MEMBER = ("tuple", "list", "zip", "enumerate", "sum", "prod", "min", "max")


class Ownership:
    def __init__(self, arrays: Arrays, tolerant: Collection[Module] = ()) -> None:
        """The code in the `tolerant` modules is right for any size."""
        self._tolerant = tolerant
        self.arrays, self.origins, self.analysis = arrays, arrays.origins, arrays.analysis
        self._uses: dict[object, list[Expr]] = {}

    def uses(self, step: Read) -> list[Expr]:
        """Everything that reads what a step reads."""
        if step.is_fixed:
            return []
        key = step.binding or last_word(step.use.node)
        if key not in self._uses:
            self._uses[key] = (
                self._attributes(key) if isinstance(key, str) else references(self.analysis, key)
            )
            if step.binding and isinstance(step.binding.scope.node, ast.ClassDef):
                self._uses[key] += self._attributes(step.binding.name)
        if step.binding or not isinstance(step.use.node, ast.Attribute):
            return self._uses[key]
        if step not in self._uses:
            self._uses[step] = self._uses[key] + self._whole_reads(step.use.at(step.use.node.value))
        return self._uses[step]

    def _whole_reads(self, holder: Expr) -> list[Expr]:
        """Where objects like this one give up their fields without naming them."""
        owner, found = self.analysis.value(holder), []
        is_tuple = bool(tuple_fields(self.analysis, owner))
        pending = self._objects(holder, owner)
        for expr in pending:
            parent = user_of(expr)
            if _reads_every_field(expr.node, parent, is_tuple):
                found.append(expr)
            elif not isinstance(parent, ast.Attribute) and self.analysis.fuel.spend(*expr[:2]):
                pending += [each for each in carriers(self.analysis, expr) if each not in pending]
        return found

    def _objects(self, holder: Expr, owner: Value) -> list[Expr]:
        """The other uses of a variable, and each place that makes an object of its class."""
        analysis, makers = self.analysis, []
        found = [use for binding in analysis.bindings(holder) for use in references(analysis, binding)]
        if isinstance(owner, Instance):
            cls = owner.cls
            makers = references(analysis, named) if (named := binding_of(cls.module, cls.node)) else []
            selves = cls.module.occurrences_in(cls.node, "self")
            found += [Expr(cls.module, node) for node in selves if isinstance(node, ast.Name)]
        elif isinstance(owner, Call) and isinstance(owner.func, Call) and owner.func.site:  # of `namedtuple`
            makers = assigned_uses(analysis, owner.func.site) or []
        return found + [call.expr for use in makers for call in applications(analysis, use)]

    def _attributes(self, name: str) -> list[Expr]:
        """Any object may be of the class in question, so each `.name` counts unless it is a module's."""
        project, found = self.analysis.project, []
        modules = map(project.module, project.files_naming(name))
        for module in filter(None, modules):
            for node in module.occurrences(name):
                if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                    owner = self.analysis.value(Expr(module, node.value))
                    found += [] if isinstance(owner, External | ProjectModule) else [Expr(module, node)]
                elif isinstance(node, ast.Constant) and isinstance(call := module.parent(node), ast.Call):
                    found += [Expr(module, node)] * (last_word(call.func) in ("getattr", "attrgetter"))
                elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                    bindings = self.analysis.bindings(Expr(module, node))
                    found += [Expr(module, node)] * any(
                        isinstance(b.scope.node, ast.ClassDef) for b in bindings
                    )
        return found

    def points(
        self,
        sites: Sequence[Source],
        is_free: Callable[[Source], bool],
        holders: Mapping[Source, Source] | None = None,
        row: ast.AST | None = None,
        change: tuple[int, int] | None = None,
        trusts_callers: bool = False,
    ) -> dict[Source, Source]:
        """For each site, the expression furthest along its trail that can be replaced, or else its holder.

        With a `row`, only that one of the size's values changes. `change` is the old size and the new.
        """
        holders = holders or {}
        trails = {
            site: [*filter(None, [holders.get(site)]), *trail_to(self.origins, site, row)] for site in sites
        }
        forked = [site for site in sites if trails[site][-1].node is not self.origins.origin(site).node]
        common = {point.node for site in forked for point in self.origins.trail(site)}  # to all the rows

        def is_spared(step: Read, use: Expr) -> bool:
            is_beside = function_of(use.module, use.node) is function_of(step.use.module, step.use.node)
            frame = step.use.frame if trusts_callers and is_beside else None
            return use.module in self._tolerant or is_indifferent(
                self.arrays, use._replace(frame=frame), change
            )

        origins = {site: trail[-1].node for site, trail in trails.items()}
        is_settled = False
        while not is_settled:
            is_settled = True
            ours = {
                (s.use.node, origins[site]) for site in trails for point in trails[site] for s in point.route
            }
            for site, trail in trails.items():
                point = trail[-1]
                is_owned = all(
                    not s.is_fixed
                    and all(
                        self._is_ours(use, origins[site], ours) or is_spared(s, use) for use in self.uses(s)
                    )
                    for s in point.route
                ) and (len(trail) == 1 or not self._is_spread_and_shared(point, origins[site], ours))
                if (point.path and point != holders.get(site)) or not is_free(point) or not is_owned:
                    trail.pop()
                    is_settled = False
                if not trail or trail[-1].node in common:
                    raise Declined(
                        f"`{site.expr.text}` also serves code that must keep its size", "shared-size"
                    )
        return {site: trail[-1] for site, trail in trails.items()}

    def _is_spread_and_shared(
        self, point: Source, origin: ast.expr, ours: set[tuple[ast.expr, ast.expr]]
    ) -> bool:
        """An argument from `*sizes` or `**options` has come by a variable that its route does not show."""
        module, parent = point.module, point.module.parent(point.node)
        table = module.parent(parent) if isinstance(parent, ast.keyword) else parent
        is_dict = isinstance(table, ast.Call) and last_word(table.func) == "dict"
        match module.parent(table) if table and (is_dict or isinstance(table, _DISPLAYS)) else None:
            case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
                binding = binding_of(module, target)
                if binding and all(step.binding != binding for step in point.route):
                    uses = references(self.analysis, binding)
                    others = [use for use in uses if not self._is_ours(use, origin, ours)]
                    return len(others) > 1 and any(map(_is_spread, others))
        return False

    def _is_ours(self, use: Expr, origin: ast.expr, ours: set[tuple[ast.expr, ast.expr]]) -> bool:
        if (use.node, origin) in ours:
            return True
        parent = use.module.parent(use.node)
        if isinstance(parent, ast.Attribute):
            return parent.attr in ("dtype", "ndim", "append", "extend")
        if isinstance(parent, ast.AugAssign) and parent.target is use.node:
            return isinstance(parent.value, ast.List | ast.Tuple)
        if not isinstance(parent, ast.Subscript) or parent.value is not use.node:
            return False
        # Another member of the same tuple or dict.
        member = self.origins.origin(Source(use.at(parent)))
        return not member.path and member.node is not parent and origin not in ast.walk(member.node)


def reads_a_parameter(expr: Expr) -> bool:
    names = (node for node in ast.walk(expr.node) if isinstance(node, ast.Name))
    return any(each.kind == "parameter" for name in names for each in reaching(expr.module, name.id, name))


def _is_spread(use: Expr) -> bool:
    parent = use.module.parent(use.node)
    return isinstance(parent, ast.Starred) or (isinstance(parent, ast.keyword) and parent.arg is None)


def _reads_every_field(node: ast.expr, parent: ast.AST | None, is_tuple: bool) -> bool:
    match parent:
        case ast.Attribute(_, word):
            return word in _READ_EVERY_FIELD
        case ast.Call(func, [_, key, *_]) if last_word(func) == "getattr":
            return not isinstance(key, ast.Constant)
        case ast.Call(func):
            return last_word(func) in _READ_EVERY_FIELD + _READ_EVERY_MEMBER * is_tuple
        case ast.Assign(targets):
            return is_tuple and any(isinstance(target, ast.Tuple | ast.List) for target in targets)
        case ast.Subscript(base) | ast.Starred(base) | ast.For(_, base) | ast.comprehension(_, base):
            return is_tuple and base is node
    return False
