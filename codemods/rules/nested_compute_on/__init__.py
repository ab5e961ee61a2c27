"""A `compute_on` region that is entered while another is being traced."""

from jaxfix.codemods.checking.rule import Rule

ERROR = r"Nesting `?compute_on`? with different compute types"
RULES = (
    Rule(
        "nested-compute-on",
        "core",
        "rules.nested_compute_on.check:check",
        words=("compute_on(",),  # a pasted fragment may lack its import
        names=("jax.experimental.compute_on", "jax._src.compute_on", "jax.compute_on"),
        stems=("compute_on",),
        crosses_modules=True,
        errors=ERROR,
        reads_crashes=True,
    ),
)
