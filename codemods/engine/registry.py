"""Every rule there is."""

from jaxfix.codemods.checking.rule import Rule
from jaxfix.codemods.rules import (
    block_shape,
    error_context_mesh,
    nested_compute_on,
    typed_collective,
)
from jaxfix.codemods.upgrades import PINS, constructs, names, stack

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        *nested_compute_on.RULES,
        *error_context_mesh.RULES,
        *typed_collective.RULES,
        *block_shape.RULES,
        *names.RULES,
        *constructs.RULES,
        *stack.RULES,
        PINS,
    )
}
GROUPS = ("core", "upgrade", "stack")
