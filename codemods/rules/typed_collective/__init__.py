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
            *(
                "jax.lax.pmax",
                "jax.lax.pmin",
                "jax.sharding.UnreducedKind.max",
                "jax.sharding.UnreducedKind.min",
            ),
        ),
        crosses_modules=True,
        errors=(
            r"cannot accept args with unreduced_kind=|only accepts inputs that are (varying|unreduced)"
            rf"|^(ImportError|AttributeError|DeprecationWarning): .*\b({_ONCE_PUBLIC}|reduced_vary_cast)\b"
        ),
        reads_crashes=True,
    ),
)
