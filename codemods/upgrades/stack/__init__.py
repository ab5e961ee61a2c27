"""The libraries round JAX: one rule for each. Only a few changes need code."""

from jaxfix.codemods.checking.rule import Rule


def _rule(library: str, errors: str = "", check: str = "", wanted: str = "") -> Rule:
    lost = rf"^(AttributeError|ImportError|ModuleNotFoundError|\w+Warning): .*\b(?i:{library})\b"
    errors = "|".join(filter(None, [lost, r"^TypeError: .*(keyword|positional).* argument", errors]))
    return Rule(f"{library}-api", "stack", check, wanted=wanted, errors=errors, has_recipes=True)


RULES = (
    _rule(
        "flax",
        r"not a mapping|to unpack|same rank|initialize_carry|required argument `(wrt|grads)`|Found data"
        r"|to static attribute",
        "upgrades.stack.flax:check",
        "upgrades.stack.filters:flax",
    ),
    _rule("optax"),
    _rule("chex"),
    _rule("haiku", "split_rng"),
    _rule("orbax"),
    _rule("equinox"),
    _rule("numpy", "Unable to avoid copy|was removed (from the ndarray|in the NumPy)"),
    Rule(
        "dataclass-default",
        "stack",
        "upgrades.stack.defaults:check",
        wanted="upgrades.stack.filters:defaults",
        errors=r"mutable default <class '.*(Array|ndarray)",
    ),
)
