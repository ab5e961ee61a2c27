"""Block shapes that the Pallas TPU lowering rejects."""

from jaxfix.codemods.rules.rule import Rule

_WORDS = ("BlockSpec", "pallas_call")

RULES = (
    Rule(
        "rank1-block-shape",
        "core",
        "block_shape.check:check_rank1",
        words=_WORDS,
        errors=r"requires that rank 1 block shapes|Failed to verify layout for Mosaic kernel operand",
        reads_crashes=True,
    ),
    Rule(
        "block-shape",
        "core",
        "block_shape.check:check_higher_ranks",
        words=_WORDS,
        errors=r"requires that the last two dimensions of your block shape",
        reads_crashes=True,
    ),
)
