"""Code for other JAX releases: version tests, `hasattr` probes and `except ImportError` arms."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.folding import compare
from jaxfix.codemods.analysis.module import Module, last_word
from jaxfix.codemods.analysis.values import Call, Expr, possibilities
from jaxfix.codemods.analysis.versions import Version, parse_version

Exists = Callable[[str], bool | None]

_NARROW_ERRORS = frozenset({"ImportError", "ModuleNotFoundError", "AttributeError", "TypeError"})
_PROBED_ERRORS = _NARROW_ERRORS | {"Exception", "BaseException", ""}
_VERSION_WORD = re.compile(r"(?i)jax(lib)?_?(extension_)?version|version.*['\"]jax(lib)?['\"]")
_ABSENCE = frozenset({"ImportError", "ModuleNotFoundError", "AttributeError", "DeprecationWarning"})
_EXPECTS_ERRORS = re.compile(r"raises|warns|assert(Raises|Warns)(Regex)?")
_SKIPS_IF = {"skipIf": True, "skipif": True, "skipUnless": False}
_DEEPEST_TEST = 4
_GIVES_BACK_DATA = re.compile(r"tree|\.lax\.|device_(get|put)|eval_shape|block_until_ready")


class Guards:
    """`exists` says whether the target release has a dotted name, or None if that is not known.

    A `try` can be a guard only if it catches one of `errors`. `packages` are those of the library.
    """

    def __init__(
        self,
        analysis: Analysis,
        target: Version,
        exists: Exists,
        errors: frozenset[str] = _PROBED_ERRORS,
        packages: tuple[str, ...] = ("jax", "jaxlib"),
    ) -> None:
        self.analysis, self.target, self.errors, self.packages = analysis, target, errors, packages
        self._exists = exists

    def exists(self, name: str) -> bool | None:
        return self._exists(name) if self._is_ours(name) else None

    def _is_ours(self, name: str) -> bool:
        return name.partition(".")[0] in self.packages

    def spares(self, module: Module, node: ast.AST) -> bool:
        """Whether a node stands where the author has dealt with releases, and may not run on the target."""
        for parent in module.ancestors(node):
            if self._is_guarded(module, parent, node):
                return True
            node = parent
        return False

    def _is_guarded(self, module: Module, parent: ast.AST, child: ast.AST) -> bool:
        match parent:
            case ast.If(test) | ast.IfExp(test) if child is not test and self._is_probe(Expr(module, test)):
                in_body = child is parent.body or (isinstance(parent.body, list) and child in parent.body)
                if self._holds(Expr(module, test)) is not in_body:
                    return True
            case ast.BoolOp(operator, operands):
                tests = [Expr(module, operand) for operand in operands[: operands.index(child)]]  # type: ignore[arg-type]
                goes_on = isinstance(operator, ast.And)
                return any(self._is_probe(test) and self._holds(test) is not goes_on for test in tests)
            case ast.Call(ast.Name("getattr"), [_, _, default]) if child is default:
                return self._is_probe(Expr(module, parent))
            case ast.Try() if self._is_shim_arm(module, parent, child):
                return True
            case ast.With(_, body) if child in body and _expects_absence(parent):
                if not self._makes_jax_optional(module, body):
                    return True
            case ast.FunctionDef() | ast.ClassDef() if self._is_skipped(module, parent):
                return True
        return isinstance(child, ast.stmt) and self._follows_an_exit(module, child)

    def _is_shim_arm(self, module: Module, attempt: ast.Try, child: ast.AST) -> bool:
        """`try: import jax / except ImportError: jax = None` only makes JAX optional, so it is none."""
        handlers = [handler for handler in attempt.handlers if _caught(handler) & self.errors]
        if isinstance(child, ast.ExceptHandler):
            is_fallback = child in handlers and self._uses_jax(module, attempt.body)
            is_broken = self._fails(module, child.body) and self._fails(module, attempt.body)
            return is_fallback and _is_probing(child, attempt) and not is_broken
        if child in attempt.orelse:
            return self._is_shim_arm(module, attempt, attempt.body[0]) and self._fails(module, attempt.body)
        if child not in attempt.body:
            return False
        if any(isinstance(node, ast.Call) for node in ast.walk(child)):  # real work fails in many ways
            handlers = [handler for handler in handlers if _caught(handler) & _NARROW_ERRORS]
        return any(
            _is_probing(handler, attempt)
            and (self._offers_another(module, handler) or self._does_without(module, attempt, handler))
            for handler in handlers
        )

    def _does_without(self, module: Module, attempt: ast.Try, handler: ast.ExceptHandler) -> bool:
        """The file needs JAX anyway, and carries on if one import from it fails."""
        is_import = all(isinstance(statement, ast.Import | ast.ImportFrom) for statement in attempt.body[:1])
        is_survived = not isinstance(handler.body[-1], ast.Raise) and self._fails(module, attempt.body[:1])
        return is_import and is_survived and not self._makes_jax_optional(module, attempt.body)

    def _makes_jax_optional(self, module: Module, block: list[ast.stmt]) -> bool:
        imports = [name for statement in block for name in _imported(statement) if self._is_ours(name)]
        is_needed = any(
            self._is_ours(name) for statement in module.tree.body for name in _imported(statement)
        )
        return self.packages[0] in imports or (bool(imports) and not is_needed)

    def _fails(self, module: Module, block: list[ast.stmt]) -> bool:
        """Whether a block imports, or simply reads, a name that the target lacks."""
        names = [name for statement in block for name in _imported(statement)]
        values = (statement.value for statement in block if isinstance(statement, ast.Assign | ast.Expr))
        names += [self.analysis.name(Expr(module, v)) for v in values if isinstance(v, ast.Attribute)]
        return any(self.exists(name) is False for name in names)

    def _is_skipped(self, module: Module, test: ast.FunctionDef | ast.ClassDef) -> bool:
        for decorator in test.decorator_list:
            match decorator:
                case ast.Call(function, [condition, *_]) if last_word(function) in _SKIPS_IF:
                    asked = Expr(module, condition)
                    if self._is_probe(asked) and self._holds(asked) is _SKIPS_IF[last_word(function)]:
                        return True
        return False

    def _offers_another(self, module: Module, handler: ast.ExceptHandler) -> bool:
        if "AttributeError" in _caught(handler) or self._uses_jax(module, handler.body):
            return True
        return any(
            isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef | ast.Try)
            or (isinstance(statement, ast.Assign) and not isinstance(statement.value, ast.Constant))
            for statement in handler.body
        )

    def _uses_jax(self, module: Module, statements: list[ast.stmt]) -> bool:
        return any(
            (isinstance(node, ast.ImportFrom) and self._is_ours(node.module or ""))
            or (isinstance(node, ast.alias) and self._is_ours(node.name))
            or (
                isinstance(node, ast.Name)
                and _is_read(node)
                and self._is_ours(self.analysis.name(Expr(module, node)))
            )
            for statement in statements
            for node in ast.walk(statement)
        )

    def _follows_an_exit(self, module: Module, statement: ast.stmt) -> bool:
        """After `if hasattr(jax, "new"): return ...`, the rest of the function is the fallback."""
        if isinstance(module.parent(statement), ast.Module | ast.ClassDef):
            return False
        for earlier in module.block_of(statement):
            if earlier is statement:
                break
            if isinstance(earlier, ast.Try) and isinstance(earlier.body[-1], ast.Return):
                caught = {name for handler in earlier.handlers for name in _caught(handler)} & self.errors
                if caught & {"ImportError", "AttributeError"} and self._uses_jax(module, earlier.body):
                    return True
            elif isinstance(earlier, ast.If) and _leaves(earlier.body[-1]):
                test = Expr(module, earlier.test)
                # Mostly a `raise` turns old releases away, and what follows is for the target.
                least = (True, None) if isinstance(earlier.body[-1], ast.Return) else (True,)
                if self._is_probe(test) and self._holds(test) in least:
                    return True
        return False

    def _is_probe(self, test: Expr, depth: int = _DEEPEST_TEST) -> bool:
        return any(self._asks_about_jax(part, depth) for part in _parts(test))

    def _asks_about_jax(self, expr: Expr, depth: int) -> bool:
        node, name_of = expr.node, self.analysis.name
        if isinstance(node, ast.Call):
            function = last_word(node.func)
            if function in ("hasattr", "getattr", "dir", "signature", "getfullargspec") and node.args:
                owner = expr.at(node.args[0])
                return self._is_ours(name_of(owner)) or (function == "hasattr" and self._is_our_object(owner))
            return (
                bool(re.search("(?i)version|find_spec", function)) and self.packages[0] in expr.text.lower()
            )
        word = last_word(node)
        if "version" in word.lower() and (_VERSION_WORD.search(word) or self._is_ours(name_of(expr))):
            return True
        # Only names that look like flags are followed into other modules, which would have to be parsed.
        if (
            not depth
            or not word
            or not (word.isupper() or re.search("(?i)jax|^_?(has|is|use|new|old)_", word))
        ):
            return bool(depth and word) and self._is_local_probe(expr, depth)
        definition = self.analysis.definition(expr)
        return definition != expr and self._is_probe(definition, depth - 1)

    def _is_our_object(self, expr: Expr) -> bool:
        """The library chose its class, so only the release decides which attributes it has."""
        return all(
            isinstance(made, Call) and self._is_ours(made.name) and not _GIVES_BACK_DATA.search(made.name)
            for made in possibilities(self.analysis.for_a_guess().value(expr))
        )

    def _is_local_probe(self, expr: Expr, depth: int) -> bool:
        bindings = self.analysis.bindings(expr) if isinstance(expr.node, ast.Name) else []
        values = [binding.value for binding in bindings if binding.value and binding.module is expr.module]
        return any(
            re.search("version|attr|signature", expr.module.text(value))
            and self._is_probe(expr.at(value), depth - 1)
            for value in values
        )

    def _holds(self, test: Expr) -> bool | None:
        test = self.analysis.definition(test)
        match test.node:
            case ast.UnaryOp(ast.Not(), operand):
                holds = self._holds(test.at(operand))
                return None if holds is None else not holds
            case ast.Call(ast.Name("hasattr"), [owner, ast.Constant(str(attribute))]):
                if self._is_our_object(test.at(owner)):
                    return (
                        True  # the catalogue holds no attributes of objects, and most probes seek a new one
                    )
                return self.exists(f"{self.analysis.name(test.at(owner))}.{attribute}")
            case ast.Compare(ast.Call(parser, [left]), [operator], [ast.Call(same, [right])]) if (
                last_word(parser) == last_word(same) != "tuple"
                and self.analysis.name(test.at(left)) == f"{self.packages[0]}.__version__"
            ):
                with suppress(ValueError):
                    release = parse_version(str(self.analysis.constant(test.at(right))))
                    return compare(type(operator), self.target, release)
            case ast.Compare(left, [operator], [right]):
                release = self.analysis.constant(test.at(right))
                is_version = self.analysis.name(test.at(left)) in (
                    "jax.__version_info__",
                    "jax.version.__version_info__",
                )
                return compare(type(operator), self.target, release) if is_version else None
        return None


def _parts(test: Expr) -> Iterator[Expr]:
    return (
        test.at(node) for node in ast.walk(test.node) if isinstance(node, ast.Call | ast.Name | ast.Attribute)
    )


def _imported(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.ImportFrom) and not statement.level:
        return [f"{statement.module}.{alias.name}".removesuffix(".*") for alias in statement.names]
    return [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []


def _expects_absence(block: ast.With) -> bool:
    """`suppress(ImportError)`, or a test that a name fails or warns. One that calls something tests that."""
    for item in block.items:
        match item.context_expr:
            case ast.Call(function, kinds) if not _ABSENCE.isdisjoint(map(last_word, kinds)):
                calls = any(isinstance(n, ast.Call) for statement in block.body for n in ast.walk(statement))
                word = last_word(function)
                return word == "suppress" or (bool(_EXPECTS_ERRORS.fullmatch(word)) and not calls)
    return False


def _leaves(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(function)):
            return last_word(function) in ("skip", "skipTest")
    return isinstance(statement, ast.Return | ast.Raise)


def _is_read(node: ast.Name) -> bool:
    return isinstance(node.ctx, ast.Load)


def _caught(handler: ast.ExceptHandler) -> set[str]:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
    return {last_word(kind) if kind else "" for kind in kinds}


def _is_probing(handler: ast.ExceptHandler, attempt: ast.Try) -> bool:
    """A broad `except` round real work is error handling, and no probe."""
    is_narrow = bool(_caught(handler) & {"ImportError", "ModuleNotFoundError"})
    is_short = len(attempt.body) <= 2 and not isinstance(handler.body[-1], ast.Raise)
    return is_narrow or is_short
