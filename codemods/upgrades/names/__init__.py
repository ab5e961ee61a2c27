"""Upgrades that the catalogue drives: names and parameters that JAX has moved, changed or dropped."""

from jaxfix.codemods.checking.rule import Rule

_NAME_ERRORS = (
    r"^(AttributeError|ImportError|ModuleNotFoundError): .*\b(jax|jaxlib|'Config'|config option|pl\.|pltpu\.)"
    r"|^AttributeError: .*(deprecated|removed)|Warning: .*(deprecated|renamed|removed|moved)"
)
_PARAMETER_ERRORS = (
    r"^TypeError: .*(keyword argument|positional argument|positional-only|argument to)"
    r"|(Warning|TypeError|ValueError): .*(deprecated|renamed|removed)"
)

RULES = (
    Rule("moved-name", "upgrade", "", errors=_NAME_ERRORS, has_recipes=True),
    Rule("removed-name", "upgrade", "", errors=_NAME_ERRORS, has_recipes=True),
    Rule("changed-parameter", "upgrade", "", errors=_PARAMETER_ERRORS, has_recipes=True),
    Rule("changed-meaning", "upgrade", "", has_recipes=True),
    Rule("project-recipe", "upgrade", "", has_recipes=True),
)
