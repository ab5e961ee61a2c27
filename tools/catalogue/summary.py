"""The names that one module binds, read from its source without running it."""

import ast
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tools.catalogue import signatures
from tools.catalogue.signatures import Function, last_word, text_in


class Binding(NamedTuple):
    target: str  # the dotted name it was imported from, or the name it was defined under
    is_import: bool = False
    signature: str = ""
    state: str = "+"  # `~` if using it warns, `-` if it raises
    message: str = ""  # JAX's own notice
    members: tuple[str, ...] = ()  # of an enumeration or a simple namespace


@dataclass
class Summary:
    bindings: dict[str, Binding] = field(default_factory=dict)
    stars: list[str] = field(default_factory=list)  # the modules of `from m import *`
    exported: list[str] | None = None  # `__all__`
    flags: list[str] = field(default_factory=list)  # the configuration options it defines
    is_complete: bool = True  # False if it makes names at run time
    state: str = "+"
    message: str = ""


def summarise(module: str, is_package: bool, source: bytes) -> Summary:
    reader = _Reader(module, module if is_package else module.rpartition(".")[0])
    reader.read(ast.parse(source).body, is_certain=True)
    summary = reader.summary
    # `__getattr__` is asked only for names that the module does not bind.
    summary.bindings = reader.deprecated | summary.bindings
    writes_globals = re.search(rb"globals\(\)\[" + (b"" if module.startswith("jax") else rb".*\] ="), source)
    if writes_globals or b"globals().update" in source or b"sys.modules[__name__] =" in source:
        summary.is_complete = False
    return summary


class _Reader:
    def __init__(self, module: str, package: str) -> None:
        self.module, self.package = module, package
        self.summary = Summary()
        self.bindings = self.summary.bindings
        self.deprecated: dict[str, Binding] = {}

    def read(self, block: list[ast.stmt], is_certain: bool = False) -> None:
        for statement in block:
            if is_certain and (notice := signatures.notice(statement)):
                self.summary.state, self.summary.message = notice
            self._statement(statement)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Import(names):
                for alias in names:
                    target = alias.name if alias.asname else alias.name.partition(".")[0]
                    self.bindings[alias.asname or target] = Binding(target, is_import=True)
            case ast.ImportFrom():
                self._import_from(statement)
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                self._definition(statement)
            case ast.Assign(targets, value):
                for target_node in targets:
                    self._assign(target_node, value)
                self._note_flag(value)
            case ast.AnnAssign(value=ast.expr() as value):
                self._assign(statement.target, value)
                self._note_flag(value)
            case ast.Expr(value):
                self._note_flag(value)
            case ast.Delete(targets):
                for target_node in targets:
                    self.bindings.pop(ast.unparse(target_node), None)
            case ast.If(test, body, orelse):
                is_skipped = last_word(test) == "TYPE_CHECKING" or "__main__" in text_in(test)
                self.read(orelse if is_skipped else orelse + body)
            case ast.Try(body, handlers, orelse, finalbody):
                self.read([s for handler in handlers for s in handler.body] + body + orelse + finalbody)
            case ast.With() | ast.For():
                self.read(statement.body)
            case _ if type(statement).__name__ == "TypeAlias":
                self._assign(statement.name, statement.value)

    def _import_from(self, statement: ast.ImportFrom) -> None:
        base = self.package.rsplit(".", statement.level - 1)[0] if statement.level else ""
        source = ".".join(filter(None, [base, statement.module]))
        for alias in statement.names:
            if alias.name == "*":
                self.summary.stars.append(source)
            else:
                self.bindings[alias.asname or alias.name] = Binding(f"{source}.{alias.name}", is_import=True)

    def _definition(self, definition: Function | ast.ClassDef) -> None:
        if definition.name == "__getattr__":
            self._module_getattr(definition)
        state, message = signatures.own_notice(definition) or ("+", "")
        self.bindings[definition.name] = Binding(
            f"{self.module}.{definition.name}",
            signature=signatures.signature(definition, is_linen=self.module.startswith("flax.linen.")),
            state=state,
            message=message,
            members=_members(definition) if isinstance(definition, ast.ClassDef) else (),
        )

    def _module_getattr(self, definition: Function | ast.ClassDef) -> None:
        """Its names are known if it only compares the name with strings."""
        tests = [ast.unparse(node.test) for node in ast.walk(definition) if isinstance(node, ast.If)]
        found = [re.fullmatch(r"name == '(\w+)'|name not in globals\(\)", test) for test in tests]
        is_plain = bool(found) and all(found) and not self.module.startswith("jax")
        self.summary.is_complete &= is_plain
        for name in (match[1] for match in found if is_plain and match and match[1]):
            self.deprecated[name] = Binding(f"{self.module}.{name}", state="~")

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(elements), _:
                for element in elements:
                    self._assign(element, ast.Constant(...))
                if last_word(value) == "attach":  # submodules that load on first use
                    self._attach(value)
            case ast.Name("_deprecations"), ast.Dict(keys, entries):
                for key, entry in zip(keys, entries, strict=True):
                    self._deprecate(key, entry)
            case ast.Subscript(ast.Name("_deprecations"), key), _:
                self._deprecate(key, value)
            case ast.Name("__all__"), ast.List(elements) | ast.Tuple(elements):
                self.summary.exported = [text_in(element) for element in elements]
            case ast.Name(name), _:
                self.bindings[name] = self._value(name, value)

    def _attach(self, call: ast.expr) -> None:
        match call:
            case ast.Call(args=[ast.Constant(str(package)), ast.List(names)]):
                for name in map(text_in, names):
                    self.bindings[name] = Binding(f"{package}.{name}", is_import=True)

    def _deprecate(self, key: ast.expr | None, entry: ast.expr) -> None:
        match key, entry:
            case ast.Constant(str(name)), ast.Tuple([message, value]):
                state = "-" if isinstance(value, ast.Constant) and value.value is None else "~"
                self.deprecated[name] = self._value(name, value)._replace(
                    state=state, message=text_in(message)
                )
            case None, _:
                pass  # `**other._deprecations` goes with a star import, which brings those names
            case _:
                self.summary.is_complete = False

    def _value(self, name: str, value: ast.expr) -> Binding:
        match value:
            case ast.Name(other) if other in self.bindings:
                return self.bindings[other]
            case ast.Attribute(owner, attribute) if (base := self._value("", owner)).is_import:
                return Binding(f"{base.target}.{attribute}", is_import=True)
            case ast.Call(args=[], keywords=keywords) if last_word(value) == "SimpleNamespace":
                return Binding(f"{self.module}.{name}", members=tuple(k.arg for k in keywords if k.arg))
            case ast.Call(args=[ast.Name(other)]) if other == name and name in self.bindings:
                if signatures.TRANSPARENT.fullmatch(last_word(value)):  # a decorator, applied by hand
                    return self.bindings[name]
        return Binding(f"{self.module}.{name}")

    def _note_flag(self, value: ast.expr) -> None:
        if (
            isinstance(value, ast.Call)
            and last_word(value) == "setattr"
            and last_word(value.args[0]) == "Config"
        ):
            self.summary.flags.append(text_in(value.args[1]))
        elif isinstance(value, ast.Call) and last_word(value) not in ("update", "compile"):
            names = value.args[:1] + [keyword.value for keyword in value.keywords if keyword.arg == "name"]
            texts = (node.value for node in names if isinstance(node, ast.Constant))
            self.summary.flags += [
                t for t in texts if isinstance(t, str) and t.startswith(("jax_", "jax2tf_"))
            ]


def _members(definition: ast.ClassDef) -> tuple[str, ...]:
    """The attributes of an enumeration or of the configuration class."""
    if not signatures.is_enum(definition) and definition.name != "Config":
        return ()
    names = [statement.name for statement in definition.body if isinstance(statement, Function)]
    if definition.keywords or (definition.name != "Config" and "__getattr__" in names):
        return ()
    for node in ast.walk(definition):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.append(node.attr)
    for statement in definition.body:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            names += map(last_word, getattr(statement, "targets", None) or [statement.target])
    return tuple(name for name in names if name and not name.startswith("__"))
