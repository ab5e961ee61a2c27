"""Upgrades that the catalogue drives: names and parameters that JAX has moved, changed or dropped."""

from jaxfix.codemods.rules.rule import Rule

_NAME_ERRORS = (
    r"^(AttributeError|ImportError|ModuleNotFoundError): .*\b(jax|jaxlib|'Config'|config option|pl\.|pltpu\.)"
    r"|^AttributeError: .*(deprecated|removed)|Warning: .*(deprecated|renamed|removed|moved)"
)
_PARAMETER_ERRORS = (
    r"^TypeError: .*(keyword argument|positional argument|positional-only|argument to)"
    r"|(Warning|TypeError|ValueError): .*(deprecated|renamed|removed)"
)

RULES = (
    Rule(
        "moved-name",
        "upgrade",
        "api_names.names:moved",
        wanted="api_names.filters:names",
        errors=_NAME_ERRORS,
    ),
    Rule(
        "removed-name",
        "upgrade",
        "api_names.names:removed",
        wanted="api_names.filters:names",
        errors=_NAME_ERRORS,
    ),
    Rule(
        "changed-parameter",
        "upgrade",
        "api_names.parameters:check",
        wanted="api_names.filters:parameters",
        errors=_PARAMETER_ERRORS,
    ),
    Rule("changed-meaning", "upgrade", "api_names.meanings:check", wanted="api_names.filters:meanings"),
)
