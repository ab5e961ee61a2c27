"""Which files are worth parsing."""

import re

from jaxfix.codemods.analysis.skim import Skim
from jaxfix.codemods.rules.settings import Settings

# Neither a spec that only names a memory space, nor an annotation.
_WITH_A_SHAPE = re.compile(rb"BlockSpec\b(?!\(\s*memory_space=[\w.]+,?\s*\)|\s*[\]|:=])")


def may_give_a_shape(skim: Skim, settings: Settings) -> bool:
    return not skim.contains("BlockSpec") or bool(_WITH_A_SHAPE.search(skim.code))
