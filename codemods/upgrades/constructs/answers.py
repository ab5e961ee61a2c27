"""From a use of a retired name to its finding: what every rule in this package shares."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from jaxfix.codemods import catalogue
from jaxfix.codemods.analysis.facts import Raised
from jaxfix.codemods.analysis.module import Module, root_of
from jaxfix.codemods.analysis.patches import patches_of
from jaxfix.codemods.analysis.reaching import reaching, uses_of
from jaxfix.codemods.analysis.references import imports_of, references, uses_of_names, variable_of
from jaxfix.codemods.analysis.scopes import Binding
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.analysis.versions import Version, format_version
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding, Severity
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined, Fix
from jaxfix.codemods.editing.import_removal import is_exported, is_in_unread_code
from jaxfix.codemods.upgrades.constructs.namings import Naming, namings

Link = tuple[Module, ast.AST, str]
OBSERVED = "observed"  # the reason code of a fix that a rerun may prove


class Remedy(NamedTuple):
    """What a rewrite did, as a sentence for the message. One with a reason code is unsafe."""

    text: str
    needs: Version | None = None
    reason: str = ""


class Outcome(NamedTuple):
    """A fix and the sentences on it, or else why there is none."""

    text: str
    fix: Fix | None = None
    reason: str = ""

    def finding(
        self,
        context: Context,
        module: Module,
        node: ast.AST,
        problem: str,
        related: Iterable[Link] = (),
        severity: Severity = "error",
    ) -> Finding:
        message = f"{problem} {self.text}"
        return context.finding(
            module, node, message, self.fix, related=related, reason=self.reason, severity=severity
        )

    def of_use(self, context: Context, use: Expr) -> Finding:
        """The finding for the use of a retired name."""
        name, related = context.analysis.name(use), _origin_of(use) if context.analysis.facts.is_log else []
        return self.finding(
            context, *use[:2], retirement_of(context, name), related, severity_of(context, name)
        )


Rewrite = Callable[[Context, FixBuilder, Expr], Remedy]


class Retirement(NamedTuple):
    """Names that go away, and how one use of them is rewritten. `rewrite` may raise `Declined`."""

    names: Collection[str]
    rewrite: Rewrite
    advice: str  # what to do by hand
    successor: Callable[[str], str] = lambda _: ""  # what an alias, re-export or mock target becomes


def is_stale(context: Context, name: str) -> bool:
    """Whether a name that JAX once had fails or warns on the target."""
    life, target = catalogue.life(name, context.settings.target), context.settings.target
    return life is not None and life.first <= target and catalogue.state(name, target) in ("warns", "missing")


def retirement_of(context: Context, name: str) -> str:
    life, target = catalogue.life(name, context.settings.target), context.settings.target
    if life and life.removed and life.removed <= target:
        return f"{name} was removed in JAX {format_version(life.removed)}, so using it fails."
    since = f" since JAX {format_version(life.deprecated)}" if life and life.deprecated else ""
    return f"{name} is deprecated{since}, so using it warns."


def severity_of(context: Context, name: str) -> Severity:
    return "warning" if catalogue.state(name, context.settings.target) == "warns" else "error"


def since(name: str) -> Version | None:
    life = catalogue.life(name)
    return life.first if life else None


def require(context: Context, name: str) -> str:
    """A name that a fix is about to write."""
    if catalogue.exists(name, context.settings.target) is False:
        raise Declined(f"JAX {format_version(context.settings.target)} has no {name}", "successor-missing")
    return name


def raised_at(context: Context, module: Module, error: str) -> dict[ast.expr, str]:
    """The expressions at which a run or a log met an error or warning, each with its text."""
    found = context.analysis.facts.of(Raised, module)
    own = ((fact, raised.text) for fact, raised in found if fact.site.path == module.path)
    return {node: text for fact, text in own if re.search(error, text) for node in fact.site.nodes(module)}


def nodes_at(module: Module, offsets: Iterable[int]) -> list[ast.AST]:
    """The nodes that span the lines of some offsets, within their statements."""
    found: dict[ast.AST, None] = {}
    for line in sorted(set(map(module.line_of, offsets))):
        statement = module.statement_at(line)
        nodes = (node for node in ast.walk(statement) if isinstance(node, ast.expr)) if statement else ()
        found.update((node, None) for node in nodes if node.lineno <= line <= (node.end_lineno or 0))
    return list(found)


def attempt(
    context: Context, rewrite: Callable[[FixBuilder], Remedy], advice: str, builder: FixBuilder | None = None
) -> Outcome:
    builder = builder or context.builder()
    try:
        remedy = rewrite(builder)
        if remedy.needs and remedy.needs > context.settings.minimum:
            needs, minimum = format_version(remedy.needs), format_version(context.settings.minimum)
            raise Declined(
                f"the new spelling needs JAX {needs}, and the code must also run on {minimum}",
                "needs-newer-jax",
            )
        fix = builder.build("unsafe" if remedy.reason else "safe", needs=remedy.needs)
        return Outcome(remedy.text, fix.observed() if remedy.reason == OBSERVED else fix, remedy.reason)
    except Declined as why:
        return Outcome(f"Not fixed: {why}. {advice}", None, why.reason)


def answer(
    context: Context,
    module: Module,
    node: ast.AST,
    problem: str,
    rewrite: Callable[[FixBuilder], Remedy],
    advice: str,
    related: Iterable[Link] = (),
    severity: Severity = "error",
) -> Finding:
    return attempt(context, rewrite, advice).finding(context, module, node, problem, related, severity)


def check_retirement(context: Context, module: Module, retirement: Retirement) -> Iterator[Finding]:
    """A finding for each use of a name that is stale on the target, and for what is left of its imports."""
    names = [name for name in retirement.names if is_stale(context, name)]
    for use in live_uses(context, module, names):
        if not alias_made_by(use):
            yield use_finding(context, use, retirement)
    yield from check_leftovers(context, module, retirement._replace(names=names))


def live_uses(context: Context, module: Module, names: Collection[str]) -> list[Expr]:
    uses = uses_of_names(context.analysis, module, names)
    return [use for use in uses if not context.is_guarded(module, use.node) and not _is_shim(context, use)]


def _is_shim(context: Context, use: Expr) -> bool:
    """Whether the name comes from an import or alias that its author has guarded."""
    sources = context.analysis.bindings(use)
    return bool(sources) and all(context.is_guarded(source.module, source.node) for source in sources)


def alias_made_by(use: Expr) -> Binding | None:
    """The variable of `alias = old_name`. Its uses are found, and rewritten, as uses of the old name."""
    return variable_of(use.module, use.node)


def _origin_of(use: Expr) -> list[Link]:
    """The import behind a use, where a log puts the error."""
    root = root_of(use.node)
    found = reaching(use.module, root.id, root) if isinstance(root, ast.Name) else []
    is_plain = len(found) != 1 or getattr(found[0].node, "name", "jax") == "jax"
    return [] if is_plain or found[0].kind != "import" else [(use.module, found[0].node, "imported here")]


def use_finding(context: Context, use: Expr, retirement: Retirement) -> Finding:
    name = context.analysis.name(use)
    patched = _patched_import(context, use)
    if patched and (successor := retirement.successor(name)):
        rewrite = partial(_rewrite_under_old_name, context, patched, retirement, successor)
        outcome = attempt(context, rewrite, retirement.advice, _NameKeeper(context, patched))
    else:
        outcome = attempt(
            context, lambda builder: retirement.rewrite(context, builder, use), retirement.advice
        )
        if patched and outcome.fix:
            text = f"{outcome.text} A test patches this import, and must follow."
            outcome = Outcome(text, outcome.fix._replace(grade="unsafe"), "patched-by-test")
    return outcome.of_use(context, use)


def _patched_import(context: Context, use: Expr) -> Binding | None:
    match reaching(use.module, use.node.id, use.node) if isinstance(use.node, ast.Name) else []:
        case [Binding(kind="import") as binding] if any(patches_of(context.project, binding)):
            return binding
    return None


class _NameKeeper(FixBuilder):
    """Leaves the uses of one import spelled as they are."""

    def __init__(self, context: Context, binding: Binding) -> None:
        super().__init__(context.project, context.settings.line_length, context.settings.indent_width)
        self.kept = uses_of(binding)

    def rename(self, module: Module, node: ast.expr, dotted: str) -> None:
        if node not in self.kept:
            super().rename(module, node, dotted)


def _rewrite_under_old_name(
    context: Context, binding: Binding, retirement: Retirement, successor: str, builder: FixBuilder
) -> Remedy:
    remedies = [retirement.rewrite(context, builder, Expr(binding.module, use)) for use in uses_of(binding)]
    assert isinstance(binding.node, ast.alias)
    builder.move_import(binding.module, binding.node, *successor.rsplit(".", 1))
    worst = max(remedies, key=lambda remedy: remedy.reason)
    return worst._replace(text=f"{worst.text} The import keeps its name, which a test patches.")


def check_leftovers(context: Context, module: Module, retirement: Retirement) -> Iterator[Finding]:
    """Findings for aliases, re-exports, unused imports and mock targets."""
    analysis = context.analysis
    aliases = filter(None, map(alias_made_by, live_uses(context, module, retirement.names)))
    for binding in [*imports_of(analysis, module, retirement.names), *aliases]:
        if not context.is_guarded(module, binding.node):
            yield from _binding_finding(context, binding, retirement)
    for name in retirement.names:
        for string in (n for n in module.occurrences(name.rpartition(".")[2]) if isinstance(n, ast.Constant)):
            naming = next((found for found in namings(context, module, string) if found.name == name), None)
            if naming and not context.is_guarded(module, string):
                yield _string_finding(context, Expr(module, string), naming, retirement)


def _binding_finding(context: Context, binding: Binding, retirement: Retirement) -> Iterator[Finding]:
    module, name = binding.module, context.analysis.name(context.analysis.bound_value(binding))
    users = references(context.analysis, binding)
    if binding.kind == "import" and users and all(user.module is module for user in users):
        return  # it goes with its last use

    def rewrite(builder: FixBuilder) -> Remedy:
        if users:
            raise Declined(
                f"it can change only after its uses have, such as {context.where(*users[0][:2])}",
                "still-used",
            )
        return _retire_binding(context, builder, binding, retirement.successor(name))

    related = [(user.module, user.node, "used here") for user in users]
    problem, severity = retirement_of(context, name), severity_of(context, name)
    yield answer(context, module, binding.node, problem, rewrite, retirement.advice, related, severity)


def _retire_binding(context: Context, builder: FixBuilder, binding: Binding, successor: str) -> Remedy:
    module, node = binding.module, binding.node
    is_public = is_listed = any(isinstance(other, ast.Constant) for other in module.occurrences(binding.name))
    if isinstance(node, ast.alias):
        is_public = is_exported(context.analysis, binding) or module.path.endswith("__init__.py")
    if successor and (is_public or binding.value):
        if isinstance(node, ast.alias):
            builder.move_import(module, node, *successor.rsplit(".", 1))
        elif binding.value:
            builder.rename(module, binding.value, successor)
        text = (
            f"The fix binds the name to {successor}; callers outside the project must follow its signature."
        )
        return Remedy(text, since(successor))
    if is_in_unread_code(binding):
        raise Declined("a magic, or code that does not parse, still uses it", "still-used")
    if is_public and is_listed:
        raise Declined("the module exports it, and nothing can stand in under that name", "exported")
    if isinstance(node, ast.alias):
        builder.drop_import(module, node)
    else:
        builder.remove_statement(module, module.statement(node))
    return Remedy("Nothing in the project uses this name for it, so the fix removes it.")


def _string_finding(context: Context, string: Expr, naming: Naming, retirement: Retirement) -> Finding:
    module, name, successor = string.module, naming.name, retirement.successor(naming.name)

    def rewrite(builder: FixBuilder) -> Remedy:
        if not successor or naming.is_read:
            raise Declined(
                "it is named in a string, and no other function can simply take its place", "named-in-string"
            )
        owner, _, word = successor.rpartition(".")
        text = builder.string(module, string.node, word if naming.owner else successor)
        builder.replace(module, string.node, text)
        if naming.owner:
            builder.rename(module, naming.owner, f"{owner}:")
        return Remedy(f"The fix makes {successor} the target.", since(successor))

    problem, severity = retirement_of(context, name), severity_of(context, name)
    return answer(context, module, string.node, problem, rewrite, retirement.advice, severity=severity)
