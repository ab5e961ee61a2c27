"""Finds the visible paths that reach a check: up through its users to the top, then down again as events."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from jaxfix.codemods.analysis.calls import invocations
from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.flow import body_of, calls_in, returns_of
from jaxfix.codemods.analysis.meshes import SET_MESH
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.analysis.references import imports_of, references, uses_of_names
from jaxfix.codemods.analysis.scopes import FunctionNode, function_of
from jaxfix.codemods.analysis.skim import imported_on_the_way
from jaxfix.codemods.analysis.users import leading_to
from jaxfix.codemods.analysis.values import Call, Expr, Frame, Function
from jaxfix.codemods.analysis.versions import Version
from jaxfix.codemods.models.pytest import TestCall, is_test, test_calls
from jaxfix.codemods.rules.error_context_mesh import api
from jaxfix.codemods.rules.error_context_mesh import events as ev
from jaxfix.codemods.rules.error_context_mesh.events import Events, Evidence, Holds, MeshBlock, Place
from jaxfix.codemods.rules.error_context_mesh.state import Program
from jaxfix.codemods.rules.error_context_mesh.statements import EventReader

Start = tuple[Module, FunctionNode | None]  # None is the module's own code

_EXPOSES = re.compile(rb"set_error_if|vmap|shard_map|NamedSharding")  # with no mesh in sight
_ON_IMPORT = [word.encode() for word in (*api.WORDS, "set_mesh", api.OPTION_PREFIX.upper())]


def checking_modules(project: Project, also: Module) -> list[Module]:
    paths = [path for path in project.files_with(*api.WORDS) if path != also.path]
    return sorted([also, *filter(None, map(project.module, paths))], key=lambda module: module.path)


def find_programs(
    analysis: Analysis, modules: list[Module], release: Version, evidence: Evidence
) -> list[Program]:
    has_behavior = any(api.BEHAVIOR.encode() in module.code.lower() for module in modules)
    has_behavior = has_behavior or not all(_is_explained(analysis, place) for place in evidence.checks)
    reader = EventReader(analysis, release, evidence)
    reader.calls.implicit = (
        api.implicit_checks() if has_behavior and release >= api.IMPLICIT_CHECKS_SINCE else {}
    )
    starts = _starts(reader, modules)
    for module, function in starts:
        reader.skipped_raises.note(body_of(function) if function else module.tree.body)
    tests: dict[Module, list[Function]] = {}
    for module, function in sorted(starts, key=_position):
        if function and is_test(test := Function(module, function)):
            tests.setdefault(module, []).append(test)
    imports = _Imports(reader, {module.path for module, function in starts if function is None})
    paths_from: dict[Start, list[Events]] = {}
    for module, functions in tests.items():  # a test runner runs them all in one process
        session = tuple(event for test in functions for event in _test(reader, test))
        paths_from[module, functions[0].node] = [(*imports.before(module), *imports.own(module), *session)]
    called = reader.calls.followed - {test.node for functions in tests.values() for test in functions}
    reader.calls.followed.clear()
    starts.sort(key=lambda start: start[1] is None)
    for module, function in reversed(starts):  # likely callers first, so that few are read in vain
        if function is None:
            paths_from[module, None] = [imports.before(module) + reader.module(module, is_script=True)]
        elif function not in called and Function(module, function) not in tests.get(module, ()):
            bodies = filter(None, map(reader.function, _outside_calls(analysis, Function(module, function))))
            paths_from[module, function] = [
                (*imports.before(module), *imports.own(module), ev.Call(b)) for b in bodies
            ]
        called |= reader.calls.followed - {function}  # recursion does not make it a callee
        reader.calls.followed.clear()
    switch = ev.SetBehavior(tuple((category, True) for category in reader.hidden.switched_on), lasting=True)
    return [
        Program((switch, *events), release, is_script=start[1] is None)
        for start in sorted(paths_from, key=_position)
        for events in paths_from[start]
        if start[1] not in called and reader.contents.of(events) != Holds.NOTHING
    ]


def _is_explained(analysis: Analysis, seen: Place) -> bool:
    """Whether a statement that was seen to check is a check, a raise, or a call of the project's code."""
    calls = [Expr(seen.module, node) for node in calls_in(seen.node)]
    return any(analysis.call(call).name in api.ROLES or invocations(analysis, call) for call in calls)


def _starts(reader: EventReader, modules: list[Module]) -> list[Start]:
    """The code that leads to a raise, or to a check that it may put under a mesh or a map."""
    analysis = reader.analysis

    def users(names: Collection[str], among: Iterable[Module]) -> list[Place]:
        uses = (use[:2] for module in among for use in _uses(analysis, module, names))
        return [Place(*each) for each in leading_to(analysis, uses).values()]

    def units(places: Iterable[Place]) -> dict[Start, None]:
        return dict.fromkeys((place.module, function_of(*place)) for place in places)

    checking = users(api.names_of(api.CHECK), modules)
    raising = users([name for name, role in api.ROLES.items() if role != api.CHECK], modules)
    raising += reader.evidence.callers  # a stack shows its own way, and a library's frames have many others
    for mention in checking:
        reader.hidden.note(mention)
    reader.calls.near = {function for _, function in units(checking + raising) if function}
    entering = analysis.project.files_with("set_mesh", "use_mesh")
    on_a_mesh = units(
        users(SET_MESH, dict.fromkeys([*modules, *filter(None, map(analysis.project.module, entering))]))
    )
    has_fixtures = any(
        path.endswith("conftest.py") or b"setUp" in analysis.project.code(path) for path in entering
    )

    def is_exposed(module: Module, function: FunctionNode | None) -> bool:
        if function and is_test(Function(module, function)) and (has_fixtures or module.path in entering):
            return True
        text = module.text(function).encode() if function else module.code
        return (module, function) in on_a_mesh or bool(_EXPOSES.search(text))

    exposed = (start for start in units(checking) if is_exposed(*start))
    return list(dict.fromkeys([*exposed, *units(raising)]))


def _uses(analysis: Analysis, module: Module, names: Collection[str]) -> Iterator[Expr]:
    """Those in a module, and in the others that take a name from it in another spelling."""
    yield from uses_of_names(analysis, module, names)
    for binding in imports_of(analysis, module, names):
        if not binding.imported.endswith(f".{binding.name}"):
            yield from references(analysis, binding)


def _test(reader: EventReader, test: Function) -> Iterator[ev.Event]:
    """Each case of a test, inside its fixtures."""
    for case in test_calls(reader.analysis, test):
        events = _set_up_and_run(reader, case)
        for fixture in reversed(case.fixtures):
            if returns_of(fixture.function.node) is None:
                events = reader.managers.around(fixture, events, events)
            else:
                reader.calls.followed.add(fixture.function.node)
                events = ev.Call(reader.function(fixture)), *events
        yield from events


def _set_up_and_run(reader: EventReader, case: TestCall) -> Events:
    """A mesh that `setUp` hands to the test case is one block with the test and its `tearDown`."""
    before, after = (
        tuple(
            event
            for call in calls
            if isinstance(call.func, Function)
            for event in reader.calls.body(call.func, call)
        )
        for calls in (case.set_up, case.tear_down)
    )
    held = reader.contents.of(before)
    site = None if held & (Holds.USE | Holds.CONTEXT) else _last_entry(reader, before)
    is_switched = Holds.SWITCH in held and Holds.CONTEXT not in held and not site
    if case.decorated and case.decorated.site:
        test = reader.calls.through_targets(case.decorated.site, case.decorated)
    else:
        test = (ev.Call(reader.function(case.frame, is_switched=is_switched)),)
    run = (ev.Finally(test, after),)
    return (ev.Scope(before + ((ev.InBlock(site, run),) if site else run)),)


def _last_entry(reader: EventReader, events: Events) -> MeshBlock | None:
    """The statement that enters the mesh with which some events end, whichever way they go."""
    match [event for event in events if Holds.SWITCH in reader.contents.of((event,))]:
        case [*_, ev.SetMesh(site=site)]:
            return site
        case [*_, ev.Call(body)]:
            return _last_entry(reader, body)
    return None


def _outside_calls(analysis: Analysis, function: Function) -> Iterator[Frame]:
    """A caller that is not visible may pass anything, or leave the defaults."""
    yield Frame(function, {})
    if function.node.args.defaults or any(function.node.args.kw_defaults):
        yield analysis.frame(function, Call(function))


def _position(start: Start) -> tuple[str, int]:
    return start[0].path, start[1].lineno if start[1] else 0


class _Imports:
    """What importing a module has done before any of its functions runs."""

    def __init__(self, reader: EventReader, active: set[str]) -> None:
        self.reader, self.project, self.active = reader, reader.analysis.project, active
        self._own: dict[Module, Events] = {}
        self._before: dict[Module, Events] = {}

    def own(self, module: Module) -> Events:
        if module not in self._own:
            events = self.reader.module(module, is_script=False)
            self._own[module] = (ev.Call(events),) if self.reader.contents.of(events) else ()
        return self._own[module]

    def before(self, module: Module) -> Events:
        if module not in self._before:
            paths = (path for path in imported_on_the_way(self.project, module.path) if self._is_active(path))
            loaded = filter(None, map(self.project.module, paths))
            self._before[module] = tuple(event for other in loaded for event in self.own(other))
        return self._before[module]

    def _is_active(self, path: str) -> bool:
        return path in self.active or any(word in self.project.code(path) for word in _ON_IMPORT)
