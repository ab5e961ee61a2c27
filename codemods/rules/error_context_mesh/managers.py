"""The events of entering a mesh, a context or a behavior: by `with`, by a project's manager, or by hand."""

from __future__ import annotations

import ast
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from jaxfix.codemods.analysis import paths
from jaxfix.codemods.analysis.calls import Layer, targets, wrapped_functions
from jaxfix.codemods.analysis.classes import lineage
from jaxfix.codemods.analysis.flow import body_of, evaluated, returns_of
from jaxfix.codemods.analysis.frames import is_running
from jaxfix.codemods.analysis.managers import ENTER_METHODS, EXIT_STACK
from jaxfix.codemods.analysis.meshes import SET_MESH, Mesh, is_mesh, meshes_of
from jaxfix.codemods.analysis.module import last_word
from jaxfix.codemods.analysis.reaching import uses_of
from jaxfix.codemods.analysis.references import variable_of
from jaxfix.codemods.analysis.scopes import bindings_of, function_of, scope_of
from jaxfix.codemods.analysis.values import (
    Attribute,
    Call,
    Expr,
    External,
    Frame,
    Function,
    Instance,
    Lazy,
    OneOf,
    Partial,
    Value,
    one_of,
    possibilities,
)
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, Holds, MeshBlock

if TYPE_CHECKING:
    from jaxfix.codemods.rules.error_context_mesh.statements import EventReader, Here

With = ast.With | ast.AsyncWith

_JAX_IMPORT = re.compile(rb"^(import|from) jax\b", re.MULTILINE)
_EXPECTS_THE_ERROR = re.compile(
    r"[\w.]*[rR]aises\w*\(.*(same mesh|error code state|should match|incompatible devices)", re.DOTALL
)
_PASS_ERRORS_ON = ("jax.", "builtins.", "contextlib.", "flax.", "numpy.", "tempfile.", "tqdm.", "warnings.")
_SWALLOWERS = ("suppress", "raises", "assertRaises", "assertRaisesRegex")


class Managers:
    def __init__(self, reader: EventReader, release: Version) -> None:
        self.reader, self.analysis, self.release = reader, reader.analysis, release

    def statement(self, statement: With, here: Here) -> Events:
        body = self.reader.block(statement.body, here)
        if any(_EXPECTS_THE_ERROR.match(here.module.text(item.context_expr)) for item in statement.items):
            return ()  # a test of the very error, which has to stay
        values = [self.analysis.value(here.expr(item.context_expr)) for item in statement.items]
        following, passed = self._following(statement, here)
        next_raise = next((each for each in following[:1] if self.reader.is_lone_raise(each, here)), None)
        is_checked = self.reader.contents.of(body) & (Holds.CHECK | Holds.UNKNOWN)
        is_raised_next = (
            is_checked and not next_raise and self.reader.skipped_raises.raises_first(following, here)
        )
        may_catch = any(map(self._is_unknown, passed))
        early = _early_context(values)
        for index, item in reversed(list(enumerate(statement.items))):
            expr, value = here.expr(item.context_expr), values[index]
            site = MeshBlock(
                here.module,
                (statement,),
                item,
                next_raise=next_raise,
                is_raised_next=bool(is_raised_next),
                may_catch=may_catch,
            )
            if early and index == early[1]:
                kind: ev.BlockKind = "context with argument" if _has_argument(values[early[0]]) else "mesh"
                site = replace(site, kind=kind, early_context=statement.items[early[0]])
            if early and index == early[0] and _has_argument(value):
                continue
            body = self._arguments(expr, here) + self._entered(expr, value, site, body)
        return body

    def _following(self, statement: With, here: Here) -> tuple[list[ast.stmt], list[Value]]:
        """What follows a block, or a `with` round it, and the managers that a raise would move into."""
        passed: list[Value] = []
        while True:
            values = [self.analysis.value(here.expr(item.context_expr)) for item in statement.items]
            changes_state = any(_name(v) in ("", *SET_MESH) or _role(v) == api.CONTEXT for v in values)
            if (passed and changes_state) or any(map(self._may_swallow, values)):
                return [], []
            passed += values
            block, parent = here.module.block_of(statement), here.module.parent(statement)
            if statement is not block[-1]:
                return block[block.index(statement) + 1 :], passed
            if not isinstance(parent, ast.With):
                return [], []
            statement = parent

    def _is_unknown(self, manager: Value) -> bool:
        for option in possibilities(manager):
            is_own = isinstance(option, Call) and wrapped_functions(self.analysis, option.func)
            if not (is_own or isinstance(option, Instance) or _name(option).startswith(_PASS_ERRORS_ON)):
                return True
        return False

    def other_meshes(self, entry: Expr) -> tuple[Mesh, ...]:
        """What a manager or a global call may enter, whoever calls the function that it stands in."""
        if function_of(entry.module, entry.node) is None:
            return ()
        framed, bare = self.analysis.value(entry), self.analysis.value(entry._replace(frame=None))
        given = self.analysis.call(entry).args if isinstance(entry.node, ast.Call) else ()
        meshes = [each for each in given if isinstance(each, Expr) and is_mesh(self.analysis.value(each))]
        if meshes:
            return tuple(mesh for each in meshes for mesh in self._options(each._replace(frame=None)))
        names = (entry.at(node) for node in ast.walk(entry.node) if isinstance(node, ast.Name))
        is_open = any(b.kind == "parameter" for name in names for b in self.analysis.bindings(name))
        return (Mesh(identity=bare),) if is_open and _name(framed) not in SET_MESH else ()

    def _may_swallow(self, manager: Value) -> bool:
        """Whether a raise that is moved into this manager's block may be caught by it."""
        match manager:
            case Instance():
                method = self.analysis.attribute(manager, "__exit__")
                results = (
                    r for f in wrapped_functions(self.analysis, method) for r in returns_of(f.node) or ()
                )
                return any(not isinstance(r, ast.Constant) or r.value for r in results)
            case Call(External(name) | Attribute(_, name)) if name.rpartition(".")[2] in _SWALLOWERS:
                return True
            case Call(func):
                nodes = (
                    n for f in wrapped_functions(self.analysis, func) for n in evaluated(*body_of(f.node))
                )
                return any(isinstance(node, ast.Try) and swallowed_by(node) for node in nodes)
        return False

    def _arguments(self, expr: Expr, here: Here) -> Events:
        arguments = expr.node.args if isinstance(expr.node, ast.Call) else []
        return tuple(event for argument in arguments for event in self.reader.expression(argument, here))

    def _entered(self, expr: Expr, value: Value, site: MeshBlock | None, body: Events) -> Events:
        """The events of `with expr: body`. `site` is where a context could be added."""
        inside = (ev.InBlock(site, body, others=self.other_meshes(expr)),) if site and body else body
        if site and isinstance(value, Call) and _role(value) == api.CONTEXT:
            return (self._context(value, site, body),)
        if opening := self._opening(expr, value):
            has_mesh = Holds.MESH in self.reader.contents.of(opening)
            return (ev.Scope(opening + (inside if has_mesh else body)),)
        if isinstance(value, OneOf):
            arms = [self._entered(expr, option, site, body) for option in value.values]
            if any(arm is not body for arm in arms):
                return self.reader.choice_by(expr, value, arms)
        if isinstance(value, Instance):
            return self._class_manager(expr, value, inside, body)
        if isinstance(value, Call) and value.name == "contextlib.suppress" and body:
            kinds = (last_word(kind.node) for kind in value.args if isinstance(kind, Expr))
            return (ev.Catch(body, frozenset(kinds)),)
        if _name(value) == EXIT_STACK:  # a helper may have filled it
            opening = self.reader.calls.call(expr) if isinstance(expr.node, ast.Call) else ()
            has_mesh = Holds.SWITCH in self.reader.contents.of(opening)
            return (ev.Scope(opening + (inside if has_mesh else body)),) if opening or body else ()
        events = self._generator_manager(value, inside, body) if isinstance(value, Call) else body
        if events is body and site and self._was_seen_entering(site):
            return (ev.Scope((ev.SetMesh(Mesh(identity=expr)), *inside)),)
        return events

    def _was_seen_entering(self, block: MeshBlock) -> bool:
        """Of several managers the last stands for the one that did: a context after it follows them all."""
        statement = block.statements[0]
        if not isinstance(statement, ast.With) or statement not in self.reader.evidence.entries:
            return False
        values = [self.analysis.value(Expr(block.module, item.context_expr)) for item in statement.items]
        unknown = [
            item for item, value in zip(statement.items, values, strict=True) if self._is_unknown(value)
        ]
        return unknown[-1:] == [block.item] and not any(_name(value) in SET_MESH for value in values)

    def _context(self, call: Call, site: MeshBlock, body: Events) -> ev.InBlock:
        given = call.argument(0, "mesh")
        kind: ev.BlockKind = "context with argument" if _has_argument(call) else "context"
        site = replace(site, kind=kind, early_context=None)
        meshes = meshes_of(self.analysis, given, self.release) if given else []
        several = Mesh(identity=tuple(meshes)) if len(meshes) > 1 else None
        return ev.InBlock(site, body, several or next(iter(meshes), None))

    def _opening(self, expr: Expr, value: Value, lasting: bool = False) -> Events:
        """What entering one of JAX's own managers does, or one of several."""
        arms = [self._opening_one(option, lasting) for option in possibilities(value)]
        return self.reader.choice_by(expr, value, arms)

    def _opening_one(self, value: Value, lasting: bool) -> Events:
        if not isinstance(value, Call):
            return ()
        if value.name in SET_MESH and (given := value.argument(0, "mesh")):
            if value.site and paths.is_mocked(self.analysis, *value.site[:2], value.name):
                return ()
            meshes = self._options(given)
            is_free = len(meshes) == 1 or paths.varies(self.analysis, given)
            arms = [(ev.SetMesh(mesh, lasting, meshes),) for mesh in meshes]
            return self.reader.choice(arms, None if is_free else paths.Question(self.analysis.value(given)))
        if _role(value) == api.CONTEXT:
            return (ev.NewState(),)
        if _role(value) == api.BEHAVIOR:
            chosen = {name: value.argument(None, name, "all") for name in api.CATEGORIES}
            return (ev.SetBehavior(tuple((name, self._is_on(on)) for name, on in chosen.items() if on)),)
        category = value.name.rpartition(f".{api.BEHAVIOR}_")[2]
        if category in api.CATEGORIES and value.args:
            return (ev.SetBehavior(((category, self._is_on(value.args[0])),)),)
        return ()

    def _options(self, mesh: Lazy) -> tuple[Mesh, ...]:
        return tuple(sorted(meshes_of(self.analysis, mesh, self.release), key=str))

    def assignment(self, target: Expr, value: Expr) -> Events:
        """Which of its meshes a variable or an attribute holds from here on; or one of JAX's options."""
        match target.node:
            case ast.Subscript(table, key) if last_word(table) == "environ":
                return self._from_environment(target, target.at(key), value)
        if "mesh" not in last_word(target.node).lower():
            return ()
        held = self.analysis.value(target)
        if isinstance(target.node, ast.Name):
            bindings = bindings_of(target.module, target.node.id, target.node)
            scope, frame = scope_of(target.module, target.node), target.frame
            if frame and scope.owner(target.node.id) is not scope:  # a global, as other functions see it
                frame = frame.function.closure
            held = one_of(self.analysis.bound_value(binding, frame) for binding in bindings)
        meshes, stored = self._options(held), self._options(value)
        is_settled = len(meshes) == 1 and meshes[0].identity is None
        if is_settled or meshes == stored or not any(mesh.names or mesh.sizes for mesh in meshes + stored):
            return ()
        return (ev.Store(meshes, stored[0] if len(stored) == 1 else None),)

    def _from_environment(self, expr: Expr, key: Lazy, behavior: Lazy) -> Events:
        """JAX reads its environment once, when it is imported."""
        category = str(self.analysis.constant(key)).removeprefix(api.OPTION_PREFIX.upper()).lower()
        if category not in api.CATEGORIES or _JAX_IMPORT.search(
            expr.module.code, 0, expr.module.start(expr.node)
        ):
            return ()
        return (ev.SetBehavior(((category, self._is_on(behavior)),), lasting=True),)

    def _is_on(self, behavior: Lazy) -> bool:
        return bool(self.analysis.constant(behavior) != "ignore")

    def _class_manager(self, expr: Expr, manager: Instance, inside: Events, body: Events) -> Events:
        enter, leave = (self._method(expr, manager, name) for name in ("__enter__", "__exit__"))
        bases = (
            Expr(cls.module, base) for cls in lineage(self.analysis, manager.cls) for base in cls.node.bases
        )
        if any(api.ROLES.get(self.analysis.name(base)) == api.CONTEXT for base in bases):
            enter += (ev.NewState(),)
        if not enter and not leave:
            return body
        held = self.reader.contents.of(enter + leave)
        takes_context = Holds.SWITCH in held and not held & (Holds.RAISE | Holds.CONTEXT)
        return (ev.Scope((*enter, ev.Finally(inside if takes_context else body, leave))),)

    def _method(self, expr: Expr, instance: Instance, name: str) -> Events:
        method = self.analysis.attribute(instance, name)
        if not isinstance(method, Partial) or not isinstance(method.call.func, Function):
            return ()
        return self.reader.calls.body(method.call.func, Call(method.call.func, (instance,), site=expr))

    def _generator_manager(self, call: Call, inside: Events, body: Events) -> Events:
        found = list(targets(self.analysis, call))
        function = found[0].call.func if len(found) == 1 else None
        if not isinstance(function, Function) or is_running(function, call.site):
            return body
        return self.around(self.analysis.frame(function, found[0].call), inside, body)

    def around(self, frame: Frame, inside: Events, body: Events) -> Events:
        """A generator that runs some events at its `yield`. `inside` are those as a block of their own."""
        self.reader.calls.followed.add(frame.function.node)
        if not (alone := self.reader.function(frame)):
            return body
        # A manager that raises after its `yield` needs the context in its own `with`. Any other
        # may have users who raise elsewhere, so it is left as it is.
        held = self.reader.contents.of(alone)
        takes_context = Holds.MESH in held and not held & (Holds.RAISE | Holds.CONTEXT)
        return (ev.Manager(self.reader.function(frame, (ev.Yield(inside if takes_context else body),))),)

    def decorator(self, layer: Layer, body: Events) -> Events | None:
        """A manager that is used as a decorator."""
        site = layer.call.site
        if site is None:
            return None
        inside = (ev.Call(body),)
        events = self._entered(site, layer.call, None, inside)
        return None if events == inside else events

    def by_hand(self, expr: Expr, call: Call) -> Events | None:
        """A global `set_mesh` or option, `stack.enter_context(...)`, or `manager.__enter__()`."""
        match call:
            case Call(External(name)) if name in SET_MESH:
                return self._opening(expr, call, lasting=True) if _is_global_call(expr) else ()
            case Call(Attribute(_, method), (manager,)) if method in ENTER_METHODS:
                return _with_site(expr, self._left_open(expr, self.analysis.value(manager)))
            case Call(Attribute(manager, "close" | "__exit__")) if _name(manager) in (EXIT_STACK, *SET_MESH):
                return (ev.Unwind(),)
            case Call(Attribute(manager, "__enter__")):
                return self._left_open(expr, manager)
            case Call(External("os.environ.setdefault"), (key, behavior)):
                return self._from_environment(expr, key, behavior)
            case Call(External("jax.config.update" | "jax._src.config.update"), (option, behavior)):
                category = str(self.analysis.constant(option)).removeprefix(api.OPTION_PREFIX)
                is_ours = category in api.CATEGORIES
                return (
                    (ev.SetBehavior(((category, self._is_on(behavior)),), lasting=True),) if is_ours else ()
                )
        return None

    def _left_open(self, expr: Expr, manager: Value) -> Events:
        """Entering a manager by hand. Of one of the project's, only its mesh and context are kept."""
        if opening := self._opening(expr, manager):
            return opening
        events = self._entered(expr, manager, None, ())
        meshes = [event for event in ev.nested(events, in_scopes=True) if isinstance(event, ev.SetMesh)]
        has_context = Holds.CONTEXT in self.reader.contents.of(events)
        mesh = meshes if len(meshes) < 2 else [ev.SetMesh(Mesh(identity=manager))]
        return (*mesh, *[ev.NewState()] * has_context)


def _early_context(managers: list[Value]) -> tuple[int, int] | None:
    """The positions of a context and of the mesh that is entered after it, with no context after that."""
    contexts = [index for index, value in enumerate(managers) if _role(value) == api.CONTEXT]
    meshes = [index for index, value in enumerate(managers) if _name(value) in SET_MESH]
    return (contexts[-1], meshes[-1]) if contexts and meshes and contexts[-1] < meshes[-1] else None


def _with_site(call: Expr, events: Events) -> Events:
    """A context can follow a mesh on to the same stack."""
    match call.module.parent(call.node), events:
        case ast.Expr(ast.Call(method)) as statement, (ev.SetMesh() as entry,):
            site = MeshBlock(call.module, (statement,), enter_method=call.module.text(method))
            return (replace(entry, site=site),)
    return events


def swallowed_by(statement: ast.Try | ast.TryStar) -> frozenset[str]:
    """The exceptions that its handlers catch without ending in a `raise`."""
    caught = [handler.type for handler in statement.handlers if not isinstance(handler.body[-1], ast.Raise)]
    kinds = (kind for each in caught for kind in (each.elts if isinstance(each, ast.Tuple) else [each]))
    return frozenset(last_word(kind) if kind else "BaseException" for kind in kinds)


def _name(value: Value) -> str:
    return value.name if isinstance(value, Call) else ""


def _role(value: Value) -> str | None:
    return api.ROLES.get(_name(value))


def _has_argument(value: Value) -> bool:
    return isinstance(value, Call) and bool(value.args or value.keywords)


def _is_global_call(expr: Expr) -> bool:
    """Whether the result of `set_mesh` is dropped, or kept without ever being entered."""
    if variable := variable_of(expr.module, expr.node):
        users = map(expr.module.parent, uses_of(variable))
        return not any(isinstance(user, ast.withitem | ast.Attribute | ast.Return) for user in users)
    return isinstance(expr.module.parent(expr.node), ast.Expr)
