"""The libraries round JAX: one rule for each. Only a few changes to Flax need code."""

from jaxfix.codemods.checking.rule import Rule


def _rule(library: str, errors: str = "", check: str = "", wanted: str = "") -> Rule:
    lost = rf"^(AttributeError|ImportError|ModuleNotFoundError|\w+Warning): .*\b(?i:{library})\b"
    errors = "|".join(filter(None, [lost, r"^TypeError: .*(keyword|positional).* argument", errors]))
    return Rule(f"{library}-api", "stack", check, wanted=wanted, errors=errors, has_recipes=True)


RULES = (
    _rule(
        "flax",
        r"path should be absolute|'unfreeze'|dict.copy\(\)|not a mapping|to unpack|EarlyStopping|same rank"
        r"|initialize_carry|required argument `(wrt|grads)`|Found data|to static attribute",
        "upgrades.stack.flax:check",
        "upgrades.stack.filters:flax",
    ),
    _rule("optax"),
    _rule("chex"),
    _rule("haiku", "split_rng"),
    _rule("orbax", "path should be absolute"),
    _rule("equinox"),
    _rule("numpy", "Unable to avoid copy|was removed (from the ndarray|in the NumPy)"),
)
