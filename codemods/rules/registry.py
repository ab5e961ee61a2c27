"""Every rule there is."""

import importlib
import os

from jaxfix.codemods.rules.rule import Rule

_PACKAGES = (
    "nested_compute_on",
    "error_context_mesh",
    "typed_collective",
    "block_shape",
    "api_names",
    "api_structure",
)

RULES: dict[str, Rule] = {
    rule.name: rule
    for package in _PACKAGES
    if os.path.exists(os.path.join(os.path.dirname(__file__), package, "__init__.py"))
    for rule in getattr(importlib.import_module(f"{__package__}.{package}"), "RULES", ())
}
GROUPS = ("core", "upgrade")
