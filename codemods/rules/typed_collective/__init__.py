"""Low-level collectives, and collectives that are given the wrong kind of pending reduction."""

from jaxfix.codemods.checking.rule import Rule

_FUNCTIONS = (
    *("all_gather_reduced", "all_gather_invariant", "_all_gather_invariant", "psum_invariant"),
    *("unreduced_psum", "unreduced_psum_scatter", "unreduced_pmax", "unreduced_pmin"),
    *("preduced", "pvary", "vary_unreduced_cast", "reduced_vary_cast"),
)
RULES = (
    Rule(
        "typed-collective",
        "core",
        "rules.typed_collective.check:check",
        words=("reduced", "pvary", "_invariant"),  # for fragments, which have no imports
        names=(
            *("jax._src.lax.parallel", "jax.core.pvary", *(f"jax._src.core.{name}" for name in _FUNCTIONS)),
            *(f"jax.lax.{name}" for name in (*_FUNCTIONS, "parallel", "all_gather", "pmax", "pmin")),
            *("jax.sharding.UnreducedKind.max", "jax.sharding.UnreducedKind.min"),
        ),
        wanted="rules.typed_collective.file_filter:wanted",
        stems=("reduced", "pvary", "_invariant", "pmax", "pmin"),
        crosses_modules=True,
        errors=(
            r"cannot accept args with unreduced_kind=|only accepts inputs that are (varying|(un)?reduced)"
            r"| is a \w+ ?-> ?\w+ collective\.|^TypeError: .*\bunreduced_kind\b"
            r"|No module named 'jax\.lax\.parallel'|'jax\.lax' has no attribute 'parallel'"
            rf"|^(ImportError|AttributeError|DeprecationWarning): .*\b({'|'.join(_FUNCTIONS)})\b"
        ),
        reads_crashes=True,
    ),
)
