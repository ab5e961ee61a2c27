"""Every rule there is."""

from jaxfix.codemods.rules import (
    api_names,
    api_structure,
    block_shape,
    error_context_mesh,
    nested_compute_on,
    typed_collective,
)
from jaxfix.codemods.rules.rule import Rule

RULES: dict[str, Rule] = {
    rule.name: rule
    for rule in (
        *nested_compute_on.RULES,
        *error_context_mesh.RULES,
        *typed_collective.RULES,
        *block_shape.RULES,
        *api_names.RULES,
        *api_structure.RULES,
    )
}
GROUPS = ("core", "upgrade")
