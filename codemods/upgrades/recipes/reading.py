"""Reading a file of recipes, and saying what is wrong with a bad one."""

from __future__ import annotations

import ast
import builtins
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from jaxfix.codemods.analysis.versions import Version, parse_version
from jaxfix.codemods.upgrades.recipes import patterns as syntax
from jaxfix.codemods.upgrades.recipes.patterns import Pattern

FORMAT = 1

_VALUE_TEST = (
    r"(not )?(given|positional|(named|asked) .+|((holds|of|captures) )*"
    r"(constant|array|numpy-array|list|tuple|dict|str|number|relative-path|iterator|ragged|pytree"
    r"|(ndim|length) \d+|(==|in|matches|dtype|shape|is|instance|defines|result|from|through) .+))"
)
_USE_TEST = (
    r"(not )?(statement|with|decorator|called|unpacked|subscripted|compared|annotation|subclassed|key"
    r"|isinstance|assigned|kept|indexed|written|traced|\.[\w*]+|(passed|under) \S+)"
)
_RELEASES = ("since", "warns", "until", "needs")
_FLAGS = ("silent", "harmless", "unsafe")
_IF_UNKNOWN = ("skip", "report", "unsafe", "fix")

Conditions = tuple[str, ...]  # all must hold


class RecipeError(Exception):
    """Its message names the file and the entry."""


class Recipe(NamedTuple):
    rule: str
    before: tuple[Pattern, ...]
    after: str | None = None
    arguments: tuple[tuple[str, str], ...] = ()  # each `after.NAME`
    to: str = ""
    helper: str = ""
    each: str = ""
    when: tuple[tuple[str, Conditions], ...] = ()
    use: Conditions = ()
    safe_if: Conditions = ()
    if_unknown: str = "skip"
    if_crossed: str = ""
    harmless: bool = False
    error: str = ""
    since: Version | None = None
    warns: Version | None = None
    until: Version | None = None
    needs: Version | None = None
    silent: bool = False
    option: str = ""
    message: str = ""
    note: str = ""
    advice: str = ""
    unsafe: bool = False
    reason: str = ""
    filter: str = ""
    filter_value: str = ""
    example: str = ""
    ran_on: str = ""
    must_raise: bool = False  # only its `error`, in a run or a log, has put it in force

    @property
    def has_rewrite(self) -> bool:
        return self.after is not None or bool(self.arguments or self.to or self.helper)

    @property
    def names(self) -> list[str]:
        """The dotted names that it writes."""
        variables = self.before[0].variables | {"x", *re.findall(r"(?m)^def (\w+)", self.helper)}
        templates = [self.after or "", *(syntax.split_keyword(text)[1] for _, text in self.arguments)]
        found = (syntax.dotted_names(syntax.parse_template(text), variables) for text in templates)
        helped = re.findall(r"(?<![\w.])jax(?:\.\w+)+", self.helper.rpartition('"""')[2])
        return [*filter(None, [self.to]), *(name for names in found for name in names.values()), *helped]


def parse(text: str, source: str, *, checks: bool = True) -> list[Recipe]:
    """`source` names the file in errors. Without `checks`, templates and conditions are taken on trust."""
    import tomllib

    try:
        tables = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RecipeError(f"{source}: not valid TOML: {error}") from None
    if (version := tables.pop("format", None)) != FORMAT:
        problem = "it has no format" if version is None else f"format {version!r} is not known"
        raise RecipeError(f"{source}: {problem}; this jaxfix reads `format = {FORMAT}`")
    defaults, recipes = tables.pop("defaults", {}), []
    for rule, entries in tables.items():
        if not isinstance(entries, list) or not all(isinstance(e, dict) for e in [defaults, *entries]):
            raise RecipeError(f"{source}: {rule}: write each recipe under [[{rule}]], and [defaults] once")
        for number, entry in enumerate(entries, 1):
            try:
                recipes.append(_recipe(rule, defaults | entry))
                if checks and (fault := next(_faults(recipes[-1]), "")):
                    raise ValueError(fault)
            except (ValueError, SyntaxError, re.error, RecursionError, MemoryError) as error:
                cause = (
                    f"{error.msg} in {(error.text or '').strip()!r}" if type(error) is SyntaxError else error
                )
                raise RecipeError(f"{source}: [[{rule}]], entry {number}: {cause}") from None
    return recipes


def _recipe(rule: str, entry: dict[str, Any]) -> Recipe:
    fields: dict[str, Any] = {}
    for key, value in entry.items():
        if key not in Recipe._fields or key in ("rule", "arguments", "must_raise"):
            raise ValueError(f"unknown field {key!r}")
        if key in ("before", "use", "safe_if"):
            fields[key] = _texts(key, value)
        elif key == "when":
            fields[key] = tuple(
                (name, _texts(key, tests)) for name, tests in _typed(key, value, dict).items()
            )
        elif key == "after" and isinstance(value, dict):
            fields["arguments"] = tuple((name, _typed(key, text, str)) for name, text in value.items())
        elif key in _RELEASES:
            fields[key] = parse_version(_typed(key, value, str))
        else:
            fields[key] = _typed(key, value, bool if key in _FLAGS else str)
    if not fields.get("before"):
        raise ValueError("it has no `before`")
    found = (syntax.patterns(text.strip(), entry.get("when", ())) for text in fields.pop("before"))
    return Recipe(rule, tuple(pattern for patterns in found for pattern in patterns), **fields)


def _typed(key: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        wanted = {str: "text in quotes", bool: "true or false", dict: "a table"}[kind]
        raise ValueError(f"{key}: expected {wanted}, not {value!r}")
    return value


def _texts(key: str, value: Any) -> tuple[str, ...]:
    return tuple(_typed(key, item, str) for item in (value if isinstance(value, list) else [value]))


def _faults(recipe: Recipe) -> Iterator[str]:
    used = {name for name, _ in recipe.when + recipe.arguments} | ({recipe.each} - {""})
    for pattern in recipe.before:
        yield from (f"{name} is not a variable of `before`" for name in sorted(used - pattern.variables))
        if pattern.receiver in dict(recipe.arguments):
            yield f"after.{pattern.receiver}: only an argument can be replaced"
        for name in recipe._replace(before=(pattern,)).names:
            if "." not in name and not hasattr(builtins, name):
                yield f"{name} is neither a variable of `before` nor a dotted name"
        if (recipe.to or (recipe.helper and recipe.after is None)) and not pattern.name:
            yield "`to` and `helper` replace a name, and `before` starts from a variable"
    yield from _template_faults(recipe)
    tests = [(_VALUE_TEST, test) for _, conditions in recipe.when for test in conditions]
    for grammar, condition in tests + [(_USE_TEST, test) for test in recipe.use + recipe.safe_if]:
        for test in condition.split(" | "):
            if not re.fullmatch(grammar, test):
                yield f"unknown condition {test!r}"
            word, _, operand = re.sub(r"^((not|holds|of|captures) )*", "", test).partition(" ")
            if word in ("matches", "named", "under"):
                re.compile(operand)
            elif word in ("==", "in", "shape"):
                value = ast.literal_eval(operand)
                if word != "==" and not isinstance(value, tuple):
                    yield f"{test!r} needs a tuple"
    re.compile(recipe.filter.encode())
    re.compile(recipe.filter_value.encode())
    re.compile(recipe.error)
    if recipe.filter_value and not (recipe.when and all(map(_is_one_step, recipe.before))):
        yield "`filter_value` needs a `when`, and a `before` that is one call or one attribute"
    if not {recipe.if_unknown, recipe.if_crossed or "skip"} <= {*_IF_UNKNOWN}:
        yield f"if_unknown, like if_crossed, is one of {', '.join(_IF_UNKNOWN)}"


def _template_faults(recipe: Recipe) -> Iterator[str]:
    if recipe.to and (recipe.after is not None or not all(map(str.isidentifier, recipe.to.split(".")))):
        yield "`to` is a dotted name, and does not go with a whole `after`"
    if recipe.helper and not (
        re.match(r'(?s)(@\S+\n)?def \w+\(.*""".+"""', recipe.helper) and ast.parse(recipe.helper)
    ):
        yield "`helper` is one function with a docstring"
    values = [syntax.split_keyword(text)[1] for _, text in recipe.arguments]
    for template in filter(None, values if recipe.before[0].targets else [recipe.after, *values]):
        if [type(statement) for statement in syntax.parse_template(template).body] != [ast.Expr]:
            yield f"{template!r} is not one expression"
    wraps = [name for name, text in recipe.arguments if text and syntax.split_keyword(text)[0] in ("", name)]
    if wraps and not (recipe.to or recipe.helper or recipe.when or recipe.use):
        yield f"its result would match again: add a condition, such as when.{wraps[0]}"


def _is_one_step(pattern: syntax.Pattern) -> bool:
    rest = pattern.steps[bool(pattern.receiver) :]
    return bool(pattern.word) and len(rest) == len(pattern.calls) <= 1
