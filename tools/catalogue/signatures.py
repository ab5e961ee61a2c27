"""What a definition's source says of its parameters, and of its own deprecation."""

import ast
import re

Function = ast.FunctionDef | ast.AsyncFunctionDef

# Decorators that leave the way a function is called as it is written.
TRANSPARENT = re.compile(
    r"_?(export|set_module|wraps|implements|jit|pjit|custom_jvp|custom_vjp|api_boundary|contextmanager|cache"
    r"|lru_cache|weakref_lru_cache|memoize|binary_ufunc|unary_ufunc|annotate_function|deprecated|dataclass"
    r"|register_pytree_node_class|register_dataclass|total_ordering|final|default_matmul_precision"
    r"|api_hook|warn_on_positional_kwargs|allow_deprecated_jit_signature)"
)
NOTICE = re.compile(r"deprecated|been renamed|removed|no longer|not supported. Use", re.IGNORECASE)


def last_word(node: ast.expr) -> str:
    """`jit` for `jax.jit`, `jit(inline=True)` and `partial(jit, ...)`."""
    if isinstance(node, ast.Call):
        word = last_word(node.func)
        return last_word(node.args[0]) if word == "partial" and node.args else word
    if isinstance(node, ast.Subscript):
        return last_word(node.value)
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def text_in(node: ast.AST) -> str:
    strings = (n for n in ast.walk(node) if isinstance(n, ast.Constant) and isinstance(n.value, str))
    return "".join(str(n.value) for n in sorted(strings, key=lambda n: (n.lineno, n.col_offset)))


def notice(statement: ast.stmt) -> tuple[str, str] | None:
    """`("~", message)` if the statement warns of a deprecation, `("-", message)` if it raises for one."""
    if isinstance(statement, ast.Raise) and NOTICE.search(message := text_in(statement)):
        return "-", message
    is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
    if is_call and last_word(statement.value) == "warn":
        message = text_in(statement)
        if NOTICE.search(message) or "Deprecat" in ast.dump(statement):
            return "~", message
    return None


def own_notice(definition: Function | ast.ClassDef) -> tuple[str, str] | None:
    """The notice that every call gives."""
    for decorator in definition.decorator_list:
        if last_word(decorator) == "deprecated":
            return "~", text_in(decorator)
    if isinstance(definition, ast.ClassDef):
        methods = (_method(definition, name) for name in ("__init__", "__new__", "__post_init__"))
        return next(filter(None, map(own_notice, filter(None, methods))), None)
    for statement in definition.body:
        if found := notice(statement):
            return found
        if isinstance(statement, ast.If | ast.Try | ast.For | ast.With | ast.Match):
            break
    return None


def signature(definition: Function | ast.ClassDef, is_linen: bool = False) -> str:
    """As `(a,/,b=,*,~c=,**)`, or empty if the source does not tell."""
    if not all(TRANSPARENT.fullmatch(last_word(decorator)) for decorator in definition.decorator_list):
        return ""
    if not isinstance(definition, ast.ClassDef):
        is_ufunc = any(last_word(decorator).endswith("_ufunc") for decorator in definition.decorator_list)
        return _spell(_parameters(definition) + (["*", "out=", "where="] if is_ufunc else []))
    if any(keyword.arg == "metaclass" for keyword in definition.keywords) or is_enum(definition):
        return ""
    if method := _method(definition, "__init__") or _method(definition, "__new__"):
        parameters = _parameters(method)[1:]
        return _spell(parameters[1:] if parameters[:1] == ["/"] else parameters)
    return _spell(fields) if (fields := _fields(definition, is_linen)) else ""


def is_enum(definition: ast.ClassDef) -> bool:
    return any(last_word(base).endswith("Enum") for base in definition.bases)


def _spell(parameters: list[str]) -> str:
    return f"({','.join(parameters)})"


def _method(definition: ast.ClassDef, name: str) -> Function | None:
    return next((s for s in reversed(definition.body) if isinstance(s, Function) and s.name == name), None)


def _parameters(function: Function) -> list[str]:
    arguments, marks = function.args, _marks(function)

    def spell(parameter: ast.arg, default: ast.expr | None) -> str:
        is_placeholder = default is not None and last_word(default) == "DeprecatedArg"
        mark = marks.get(parameter.arg, "~" if is_placeholder else "")
        return f"{mark}{parameter.arg}=" if default else parameter.arg

    positional = arguments.posonlyargs + arguments.args
    defaults = [None] * (len(positional) - len(arguments.defaults)) + arguments.defaults
    spelled = list(map(spell, positional, defaults))
    if arguments.posonlyargs:
        spelled.insert(len(arguments.posonlyargs), "/")
    if arguments.vararg or arguments.kwonlyargs:
        # Some `*args` are there only to warn of parameters that have become keyword-only.
        spelled.append("*args" if arguments.vararg and arguments.vararg.arg not in marks else "*")
    spelled += map(spell, arguments.kwonlyargs, arguments.kw_defaults)
    return [*spelled, "**"] if arguments.kwarg else spelled


def _marks(function: Function) -> dict[str, str]:
    """The parameters that warn or raise merely for being given."""
    marks = {}
    for statement in function.body:
        if isinstance(statement, ast.If) and (found := next(filter(None, map(notice, statement.body)), None)):
            is_vararg = function.args.vararg and ast.unparse(statement.test) == function.args.vararg.arg
            marks |= dict.fromkeys(
                [ast.unparse(statement.test)] if is_vararg else _given(statement.test), found[0]
            )
    return marks


def _given(test: ast.expr) -> list[str]:
    if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.Or):
        return [name for value in test.values for name in _given(value)]
    match = re.fullmatch(r"(\w+) is not [\w.]+|not isinstance\((\w+), \S*Deprecated\w*\)", ast.unparse(test))
    return [match[1] or match[2]] if match else []


def _fields(definition: ast.ClassDef, is_linen: bool) -> list[str]:
    """The parameters of a dataclass, named tuple or linen module that inherits none."""
    bases = {last_word(base) for base in definition.bases} - {"Generic", "CompilerParams"}
    decorators = [ast.unparse(d) for d in definition.decorator_list if last_word(d) == "dataclass"]
    is_module = is_linen and bases == {"Module"}
    if not is_module and bases != (set() if decorators else {"NamedTuple"}):
        return []
    positional: list[str] = []
    named: list[str] = []
    fields = named if "kw_only=True" in "".join(decorators) else positional
    for statement in definition.body:
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name):
            kind = last_word(statement.annotation)
            if kind == "KW_ONLY":
                fields = named
            elif kind != "ClassVar" and "init=False" not in ast.unparse(statement):
                field = statement.target.id + "=" * (statement.value is not None)
                (named if "kw_only=True" in ast.unparse(statement) else fields).append(field)
    positional += ["parent=", "name="] * is_module
    return [*positional, "*", *named] if named else positional
