"""Block shapes that the Pallas TPU lowering rejects."""

from jaxfix.codemods.checking.rule import Rule

BLOCK_SPEC = "jax.experimental.pallas.BlockSpec"
# Write-ups of the error use these, which JAX never had.
MISSPELLED = ("jax.experimental.pallas.tpu.BlockSpec", "jax.BlockSpec")
LIBRARY = "jax.experimental.pallas.ops.tpu."
SPELLINGS = (BLOCK_SPEC, "jax._src.pallas.core.BlockSpec", *MISSPELLED)

RULES = (
    Rule(
        "rank1-block-shape",
        "core",
        "rules.block_shape.check:check_rank1",
        words=("BlockSpec",),
        names=(BLOCK_SPEC,),
        stems=("BlockSpec",),
        wanted="rules.block_shape.filters:may_give_a_shape",
        errors=r"requires that rank 1 block shapes|Failed to verify layout for Mosaic kernel operand",
        crosses_modules=True,
        reads_crashes=True,
    ),
    Rule(
        "block-shape",
        "core",
        "rules.block_shape.check:check_higher_ranks",
        words=("BlockSpec", "pallas.ops"),
        names=(BLOCK_SPEC,),
        stems=("BlockSpec",),
        wanted="rules.block_shape.filters:may_give_a_size",
        errors=r"requires that the last two dimensions of your block shape",
        crosses_modules=True,
        reads_crashes=True,
    ),
)
