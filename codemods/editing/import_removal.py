"""Taking out the imports that fixes have dropped or left unused."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection, Iterator

from jaxfix.codemods.analysis.core import Analysis
from jaxfix.codemods.analysis.lexical import word_offsets
from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.patches import patches_of
from jaxfix.codemods.analysis.reaching import dominates
from jaxfix.codemods.analysis.references import binding_of, outside_uses
from jaxfix.codemods.analysis.scopes import Binding, bindings_of, top_scope
from jaxfix.codemods.editing import syntax
from jaxfix.codemods.editing.fix import Edit

_KEPT_ON_PURPOSE = re.compile(r"#.*(F401|unused-import)")


def unused_imports(analysis: Analysis, module: Module, words: Collection[str]) -> list[ast.alias]:
    """The imports that nothing needs any more, among those that deleted text spelled."""
    aliases = {node: None for word in sorted(words) for node in module.occurrences(word)}
    unused: dict[ast.alias, Binding] = {}
    for alias in (node for node in aliases if isinstance(node, ast.alias)):
        binding = binding_of(module, alias)
        was_used = binding and (alias.asname or alias.name.rpartition(".")[2]) in words
        if binding and was_used and not _is_read(binding, alias) and not is_exported(analysis, binding):
            unused[alias] = binding
    # A function that loses `import a.b`, and still reads `a`, falls back on the module's `import a`.
    inherited = {binding.name for binding in unused.values() if binding.scope.parent and _reads(binding)}
    return [alias for alias, binding in unused.items() if binding.scope.parent or alias.name not in inherited]


def is_exported(analysis: Analysis, binding: Binding) -> bool:
    """Whether others rely on a module's import: by `__all__`, `import a as a`, a noqa, or by using it."""
    module, alias = binding.module, binding.node
    if binding.scope.parent or not isinstance(alias, ast.alias) or ("." in alias.name and not alias.asname):
        return False
    line = module.code[module.line_starts[alias.lineno - 1] : module.line_starts[alias.lineno]].decode()
    if alias.asname == alias.name or _KEPT_ON_PURPOSE.search(line) or is_in_unread_code(binding):
        return True
    strings = (node for node in module.occurrences(binding.name) if isinstance(node, ast.Constant))
    if any(
        node.value == binding.name and "__all__" in module.text(module.statement(node)) for node in strings
    ):
        return True
    return any(outside_uses(analysis, binding)) or any(patches_of(analysis.project, binding))


def is_in_unread_code(binding: Binding) -> bool:
    """Whether a magic, or a cell or example that does not parse, spells a name."""
    code, hidden = binding.module.code, binding.module.hidden
    return any(start <= at < end for start, end in hidden for at in word_offsets(code, binding.name))


def _reads(binding: Binding) -> list[ast.Name]:
    module = binding.module
    names = (node for node in module.occurrences(binding.name) if isinstance(node, ast.Name))
    return [node for node in names if binding in bindings_of(module, binding.name, node)]


def _is_read(binding: Binding, alias: ast.alias) -> bool:
    module, path = binding.module, [] if alias.asname else alias.name.split(".")[1:]
    if is_in_unread_code(binding):
        return True
    spelt = re.escape(".".join([binding.name, *path]))
    if re.search(rf"(?m)(?:#\s*type:|^\s*(?:>>>|\.\.\.) ).*(?<![\w.]){spelt}\b".encode(), module.code):
        return True  # by a type comment or a doctest
    is_member = isinstance(binding.scope.node, ast.ClassDef)  # and so may be read as `self.name`
    if is_member and any(isinstance(node, ast.Attribute) for node in module.occurrences(binding.name)):
        return True
    for read in _reads(binding):
        attributes = [
            getattr(node, "attr", None) for _, node in zip(path, module.ancestors(read), strict=False)
        ]
        if attributes == path:
            return True
    return False


def removals(module: Module, aliases: Collection[ast.alias]) -> Iterator[Edit]:
    """Edits for the first statement that holds any of the aliases. Neighbours would affect each other."""
    statement = module.statement(min(aliases, key=module.start))
    names: list[ast.alias] = getattr(statement, "names", [])
    unwanted = {index for index, alias in enumerate(names) if alias in aliases}
    for index in sorted(unwanted):
        if top := _top_package_to_keep(module, names[index], aliases):
            yield Edit(module.path, *module.span(names[index]), top.encode())
            unwanted.remove(index)
    if len(unwanted) == len(names):
        is_alone = len(module.block_of(statement)) == 1
        start, end, text = syntax.statement_removal(module, statement, leaves_block_empty=is_alone)
        yield Edit(module.path, start, end, text.encode())
    else:
        for start, end in syntax.removal_spans(module, [module.span(alias) for alias in names], unwanted):
            yield Edit(module.path, start, end, b"")


def _top_package_to_keep(module: Module, alias: ast.alias, leaving: Collection[ast.alias]) -> str:
    """`import a.b` also binds `a`, which may still be needed."""
    binding = binding_of(module, alias)
    if binding is None or alias.asname or "." not in alias.name or not _reads(binding):
        return ""
    block = module.block_of(binding.statement)
    first_read = module.start(_reads(binding)[0])
    others = (other for other in binding.scope.table.get(binding.name, ()) if other.node not in leaving)
    is_covered = any(other.statement in block and module.start(other.node) < first_read for other in others)
    return "" if is_covered or _is_imported_at_the_top(binding, leaving) else binding.name


def _is_imported_at_the_top(local: Binding, leaving: Collection[ast.alias]) -> bool:
    """Whether a function's name would mean the same package if the function did not import it."""
    name, scope, top = local.name, local.scope, top_scope(local.module)
    is_only_binding = all(other.node in leaving for other in scope.table.get(name, ()))
    if isinstance(scope.node, ast.ClassDef) or not scope.parent or not is_only_binding:
        return False
    if "nonlocal" in local.module.text(scope.node) or scope.parent.owner(name) is not top:
        return False
    outer = top.table[name]
    return all(other.imported == name for other in outer) and any(
        other.scope is top and other.node not in leaving and dominates(other, scope.node) for other in outer
    )
