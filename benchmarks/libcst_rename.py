"""LibCST's own rename codemod, over the files named. Nothing is written."""

import sys
from pathlib import Path

from libcst.codemod import CodemodContext, transform_module
from libcst.codemod.commands.rename import RenameCommand

for name in sys.argv[1:]:
    command = RenameCommand(CodemodContext(), "jax.tree_map", "jax.tree_util.tree_map")
    transform_module(command, Path(name).read_text(encoding="utf-8"))
