"""The places that enter a mesh in the old way, and their rewrite to `jax.set_mesh`."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from jaxfix.codemods.analysis.flow import returns_of
from jaxfix.codemods.analysis.managers import ENTER_METHODS
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.references import callers
from jaxfix.codemods.analysis.scopes import Binding, FunctionNode
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Class,
    Const,
    Expr,
    External,
    Function,
    Item,
    Lazy,
    Unknown,
    Value,
    possibilities,
)
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined

Kind = Literal["mesh", "other", "doubt"]

_JAX_MESH = re.compile(r"jax\..*\b(Mesh|make_mesh|get_mesh|get_concrete_mesh|physical_mesh|maps\.mesh)")
_MESH_NAME = re.compile(r"(?i)(^|_)(?<!abstract_)mesh$")
_HOPS = 3  # through callers and methods, after which the name decides: each may mean parsing more modules


class Entry(NamedTuple):
    mesh: Expr
    kinds: frozenset[Kind]

    @property
    def is_mesh(self) -> bool:
        return "mesh" in self.kinds

    @property
    def block(self) -> ast.With | None:
        statement = self.mesh.module.statement(self.mesh.node)
        return statement if isinstance(statement, ast.With) else None


def entries_in(context: Context, module: Module) -> list[Entry]:
    """What may be a JAX mesh, among the things that a module enters."""
    found = (Entry(expr, _kinds(context, expr, expr, _HOPS)) for expr in _entered(module))
    return [e for e in found if e.kinds - {"other"} and not context.is_guarded(module, e.mesh.node)]


def _entered(module: Module) -> Iterator[Expr]:
    nodes = [item.context_expr for block in module.statements_with("with", ast.With) for item in block.items]
    for word in (*ENTER_METHODS, "__enter__"):
        for method in module.occurrences(word):
            call = module.parent(method)
            if isinstance(method, ast.Attribute) and isinstance(call, ast.Call) and call.func is method:
                nodes += [method.value] if word == "__enter__" else call.args[:1]
    for match in re.finditer(rb"(?im)^[ \t]*@[\w.]*mesh\s", module.code):
        nodes += getattr(module.statement_at(module.line_of(match.start())), "decorator_list", ())
    for node in nodes:
        if isinstance(node, ast.IfExp):
            nodes += [node.body, node.orelse]
        elif not isinstance(node, ast.Call) or _may_make_a_mesh(module, last_word(node.func)):
            yield Expr(module, node)


def _may_make_a_mesh(module: Module, callee: str) -> bool:
    """Following every context manager would parse much of the project."""
    return "mesh" in callee.lower() or f"def {callee}(".encode() in module.code


def _kinds(context: Context, site: Expr, lazy: Lazy, hops: int) -> frozenset[Kind]:
    values = map(context.analysis.value, _for_the_target(context, lazy))
    options = (option for value in values for option in possibilities(value) if option != Const(None))
    return frozenset(kind for option in options for kind in _kinds_of_value(context, site, option, hops))


def _for_the_target(context: Context, lazy: Lazy) -> Sequence[Lazy]:
    """Of a helper that returns a mesh only to older releases, the other results."""
    if isinstance(lazy, Expr) and isinstance(lazy.node, ast.Call):
        helper = context.analysis.value(lazy.at(lazy.node.func))
        if isinstance(helper, Function):
            results = returns_of(helper.node) or ()
            arms = [arm for r in results for arm in ([r.body, r.orelse] if isinstance(r, ast.IfExp) else [r])]
            kept = [Expr(helper.module, arm) for arm in arms if not context.is_guarded(helper.module, arm)]
            return kept if len(kept) < len(arms) else [lazy]
    return [lazy]


def _kinds_of_value(context: Context, site: Expr, value: Value, hops: int) -> frozenset[Kind]:
    match value:
        case Call(External(name)) | External(name) if name.startswith("jax."):
            return frozenset({"mesh" if _JAX_MESH.fullmatch(name) else "other"})
        case Call(External(name) | Attribute(_, name)) if _MESH_NAME.search(name.rpartition(".")[2]):
            is_setter = re.search(r"(set|use)_mesh$", name) or not _uses_jax(context, site.module)
            return frozenset({"other"}) if is_setter else _kinds_of_method(context, site, name, hops)
        case Unknown(parameter=Binding() as parameter):
            return _kinds_of_parameter(context, site, parameter, hops)
        case Attribute(_, name):
            return _kinds_by_name(context, site, name)
        case Unknown() | Item():
            return _kinds_by_name(context, site, last_word(site.node))
    return frozenset({"other"})


def _kinds_of_method(context: Context, site: Expr, name: str, hops: int) -> frozenset[Kind]:
    """`trainer.mesh()`, on an unknown object, is taken to be a method in one of the imported modules."""
    project, heading = context.project, f"def {name}(".encode()
    paths = [site.module.path, *skim_of(project, site.module.path).imported_files()] if hops else []
    modules = filter(None, (project.module(path) for path in paths if heading in project.code(path)))
    methods = [(m, f) for m in modules for f in m.statements_with(name, ast.FunctionDef) if f.name == name]
    results = [Expr(m, node) for m, method in methods for node in returns_of(method) or ()]
    kinds = frozenset(kind for result in results for kind in _kinds(context, result, result, hops - 1))
    return (
        kinds if kinds == {"mesh"} else frozenset({"other" if methods and "mesh" not in kinds else "doubt"})
    )


def _kinds_of_parameter(context: Context, site: Expr, parameter: Binding, hops: int) -> frozenset[Kind]:
    module, analysis = parameter.module, context.analysis
    annotation = getattr(parameter.node, "annotation", None)
    for node in ast.walk(annotation) if annotation else ():
        named = analysis.value(Expr(module, node)) if isinstance(node, ast.Name | ast.Attribute) else None
        if isinstance(named, Class) or (
            isinstance(named, External) and re.search("Mesh$|Context", named.name)
        ):
            return frozenset({"mesh" if _JAX_MESH.fullmatch(getattr(named, "name", "")) else "other"})
    by_name = _kinds_by_name(context, site, parameter.name)
    is_settled = by_name == {"mesh"} and "jax.sharding" in skim_of(context.project, module.path).prefixes
    if is_settled or not hops or not isinstance(parameter.statement, FunctionNode):
        return by_name
    calls = callers(analysis, module, parameter.statement).invocations
    given = [call.frame.arguments[parameter.name] for call in calls if parameter.name in call.frame.arguments]
    sites = [(value if isinstance(value, Expr) else site, value) for value in given]
    return frozenset(kind for at, value in sites for kind in _kinds(context, at, value, hops - 1)) or by_name


def _kinds_by_name(context: Context, site: Expr, name: str) -> frozenset[Kind]:
    """Failing all else, a variable called `mesh` in JAX code is JAX's, if no other mesh is about."""
    if not _MESH_NAME.search(name):
        return frozenset({"other"})
    skim = skim_of(context.project, site.module.path)
    rivals = [
        entry for entry in skim.imports if re.search("Mesh|^(tri|py|b)mesh", entry.target + entry.module)
    ]
    has_rival = any(not entry.module.startswith("jax") for entry in rivals)
    has_rival = has_rival or re.search(rb"class \w*Mesh\b", site.module.code) is not None
    return frozenset({"mesh" if _uses_jax(context, site.module) and not has_rival else "doubt"})


def _uses_jax(context: Context, module: Module) -> bool:
    return "jax" in skim_of(context.project, module.path).prefixes


def rewrite_entry(context: Context, builder: FixBuilder, entry: Entry) -> None:
    module, node = entry.mesh.module, entry.mesh.node
    if "other" in entry.kinds or not entry.is_mesh:
        raise Declined(
            f"{context.where(module, node)} enters something that may or may not be a JAX mesh",
            "may-not-be-mesh",
        )
    parent, set_mesh = module.parent(node), builder.spell(module, node, "jax.set_mesh")
    holder = next(above for above in module.ancestors(node) if not isinstance(above, ast.IfExp))
    if isinstance(parent, ast.withitem) and parent.optional_vars and entry.block:
        _bind_first(builder, module, entry.block, parent, set_mesh)
        return
    is_unbound = isinstance(holder, ast.withitem) and not holder.optional_vars
    if not is_unbound and not (isinstance(holder, ast.Call) and isinstance(module.parent(holder), ast.Expr)):
        raise Declined(
            f"{context.where(module, node)} enters the mesh in a way that jax.set_mesh does not offer",
            "entered-otherwise",
        )
    builder.wrap(module, node, f"{set_mesh}(", ")")


def _bind_first(
    builder: FixBuilder, module: Module, block: ast.With, item: ast.withitem, set_mesh: str
) -> None:
    """`with jax.set_mesh(m) as x` would bind None."""
    target, mesh = item.optional_vars or item.context_expr, module.text(item.context_expr)
    name = module.text(target)
    if item is block.items[0] and module.owns_its_lines(block):
        if name != mesh:
            builder.insert(module, module.start(block), f"{name} = {mesh}\n{module.indentation(block)}")
    elif isinstance(target, ast.Name):
        name = f"{name} := {mesh}"
    else:
        raise Declined("a mesh is bound with `as` to something other than a variable", "entered-otherwise")
    builder.replace_span(
        module, module.start(item.context_expr), module.span(target)[1], f"{set_mesh}({name})"
    )
