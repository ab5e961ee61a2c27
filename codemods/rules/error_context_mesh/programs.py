"""Finds the visible paths that reach a check: up through its users to the top, then down again as steps."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from jaxfix.codemods.analysis.flow import body_of
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.references import binding_of, references, uses_of_names
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.skim import skim_of
from jaxfix.codemods.analysis.values import Call, Frame, Function
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh import steps as s
from jaxfix.codemods.rules.error_context_mesh.evaluation import PassEvaluator
from jaxfix.codemods.rules.error_context_mesh.steps import CallPath, Holds, Place, Steps
from jaxfix.codemods.rules.error_context_mesh.tracing import Tracer
from jaxfix.codemods.rules.error_context_mesh.worlds import Program

Start = tuple[Module, FunctionNode | None]  # None is the module's own code

_WORDS = tuple(word.encode() for word in api.WORDS)
_ON_IMPORT = (*_WORDS, b"set_mesh", api.OPTION_PREFIX.upper().encode())


def checking_modules(project: Project, also: Module) -> list[Module]:
    paths = [path for path in project.files_with(*api.WORDS) if path != also.path]
    return sorted([also, *filter(None, map(project.module, paths))], key=lambda module: module.path)


def find_programs(
    analysis: PassEvaluator, modules: list[Module], release: Version, logged: CallPath
) -> list[Program]:
    """`logged` holds the calls that a log shows, which the source may not."""
    has_behavior = logged.failed or any(api.BEHAVIOR.encode() in module.code.lower() for module in modules)
    tracer = Tracer(analysis, release)
    tracer.calls.implicit = (
        api.implicit_checks() if has_behavior and release >= api.IMPLICIT_CHECKS_SINCE else {}
    )
    tracer.calls.logged = {caller.node: callee for caller, callee in logged.calls}
    tracer.hidden.logged = logged
    uses = [Place(*use[:2]) for module in modules for use in uses_of_names(analysis, module, api.ROLES)]
    starts = _users(
        analysis, uses + [caller for caller, _ in logged.calls] + list(filter(None, [logged.failed]))
    )
    for module, function in starts:
        tracer.hazards.note(body_of(function) if function else module.tree.body)
        if function:
            tracer.hidden.note(module, function)
    imports = _Imports(tracer, {module.path for module, function in starts if function is None})
    traced: dict[Start, list[Steps]] = {}
    called: set[FunctionNode] = set()
    starts.sort(key=lambda start: start[1] is None)
    for module, function in reversed(
        starts
    ):  # likely callers first, so that few functions are traced in vain
        if function is None:
            traced[module, None] = [imports.before(module) + tracer.module(module, is_script=True)]
        elif function not in called:
            bodies = filter(None, map(tracer.function, _outside_calls(analysis, Function(module, function))))
            traced[module, function] = [
                (*imports.before(module), *imports.own(module), s.Call(b)) for b in bodies
            ]
        called |= tracer.calls.followed - {function}  # recursion does not make it a callee
        tracer.calls.followed.clear()
    switch = s.SetBehavior(tuple((category, True) for category in tracer.hidden.switched_on), lasting=True)
    return [
        Program((switch, *steps), release, is_script=start[1] is None)
        for start in sorted(traced, key=_position)
        for steps in traced[start]
        if start[1] not in called and tracer.contents.of(steps) != Holds.NOTHING
    ]


def _outside_calls(analysis: PassEvaluator, function: Function) -> Iterator[Frame]:
    """A caller that is not visible may pass anything, or leave the defaults."""
    yield Frame(function, {})
    if function.node.args.defaults or any(function.node.args.kw_defaults):
        yield analysis.frame(function, Call(function))


def _position(start: Start) -> tuple[str, int]:
    return start[0].path, start[1].lineno if start[1] else 0


def _users(analysis: PassEvaluator, pending: list[Place]) -> list[Start]:
    """The functions and modules that hold some places, then those that mention them, and so on."""
    starts: dict[Start, None] = {}
    seen: set[ast.AST] = set()
    for use in pending:
        starts[use.module, function_of(use.module, use.node)] = None
        for holder in _holders(use):
            binding = None if holder in seen else binding_of(use.module, holder)
            seen.add(holder)
            pending += [Place(*found[:2]) for found in references(analysis, binding)] if binding else []
        outer = (node for node in use.module.ancestors(use.node) if isinstance(node, FunctionNode))
        starts.update(((use.module, node), None) for node in outer)
    return list(starts)


def _holders(use: Place) -> Iterator[ast.AST]:
    """The names through which others get at a use: the definitions round it, or a global assigned from it."""
    for node in use.module.ancestors(use.node):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield node
        elif isinstance(node, ast.Assign | ast.AnnAssign) and function_of(use.module, node) is None:
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (target for target in targets if isinstance(target, ast.Name))


def _holds_any(project: Project, path: str, words: tuple[bytes, ...]) -> bool:
    code = project.code(path)
    return any(word in code for word in words)


class _Imports:
    """What importing a module has done before any of its functions runs."""

    def __init__(self, tracer: Tracer, active: set[str]) -> None:
        self.tracer, self.project, self.active = tracer, tracer.analysis.project, active
        self._own: dict[Module, Steps] = {}
        self._before: dict[Module, Steps] = {}

    def own(self, module: Module) -> Steps:
        if module not in self._own:
            steps = self.tracer.module(module, is_script=False)
            self._own[module] = (s.Call(steps),) if self.tracer.contents.of(steps) else ()
        return self._own[module]

    def before(self, module: Module) -> Steps:
        if module not in self._before:
            paths = (path for path in self._in_order(module.path) if self._is_active(path))
            loaded = filter(None, map(self.project.module, paths))
            self._before[module] = tuple(step for other in loaded for step in self.own(other))
        return self._before[module]

    def _is_active(self, path: str) -> bool:
        return path in self.active or _holds_any(self.project, path, _ON_IMPORT)

    def _in_order(self, start: str) -> list[str]:
        """The files that one imports, directly or not, each after its own imports."""
        order: list[str] = []
        seen, stack = {start}, [(start, iter(skim_of(self.project, start).imported_files()))]
        while stack:
            path = next((found for found in stack[-1][1] if found not in seen), None)
            if path is None:
                order.append(stack.pop()[0])
            else:
                seen.add(path)
                stack.append((path, iter(skim_of(self.project, path).imported_files())))
        return order[:-1]
