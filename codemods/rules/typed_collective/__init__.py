"""Low-level collectives, and collectives that are given the wrong kind of pending reduction."""

from jaxfix.codemods.rules.rule import Rule

_ONCE_PUBLIC = "pvary|preduced|all_gather_invariant|all_gather_reduced|unreduced_psum|unreduced_psum_scatter"

RULES = (
    Rule(
        "typed-collective",
        "core",
        "typed_collective.check:check",
        names=(
            "jax._src.lax.parallel",
            "jax._src.core.pvary",
            "jax._src.core.reduced_vary_cast",
            *(f"jax.lax.{name}" for name in _ONCE_PUBLIC.split("|")),
        ),
        crosses_modules=True,
    ),
)
