"""Letting the user edit a fix's result in their editor."""

from __future__ import annotations

import os
import shlex
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Any

from jaxfix.codemods.analysis.lexical import words_in
from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing.fix import Declined, Edit, Fix, apply_edits
from jaxfix.codemods.editing.merging import differences


def edited(project: Project, fix: Fix, keyboard: IO[Any]) -> Fix:
    """The fix as the user leaves it. Imports are still settled afterwards, so they are not shown."""
    edits: list[Edit] = []
    with tempfile.TemporaryDirectory(prefix="jaxfix-") as folder:
        for path in sorted({edit.path for edit in fix.edits}):
            code, draft = project.code(path), Path(folder, Path(path).stem + ".py")
            draft.write_bytes(apply_edits(code, (edit for edit in fix.edits if edit.path == path)))
            _run_editor(draft, keyboard)
            edits += differences(path, code, draft.read_bytes())
    if not edits:
        raise Declined("nothing would change", "not-edited")
    words = words_in(b" ".join(edit.text for edit in edits))
    dropped = {change.bound for change in fix.imports if change.drop}
    imports = tuple(change for change in fix.imports if change.bound in words | dropped)
    return fix._replace(edits=tuple(edits), imports=imports)


def _run_editor(draft: Path, keyboard: IO[Any]) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    try:
        status = subprocess.call(
            [*words_of(editor), draft], stdin=keyboard if keyboard.isatty() else subprocess.DEVNULL
        )
        draft.read_bytes().decode()
    except (OSError, ValueError) as error:
        raise Declined(f"{editor}: {error}", "not-edited") from None
    if status:
        raise Declined(f"{editor} ended with exit code {status}", "not-edited")


def words_of(command: str) -> list[str]:
    """On Windows a backslash escapes nothing, and a program's path often has spaces but no quotes."""
    if os.path.isfile(command):
        return [command]
    return shlex.split(command.replace("\\", "\\\\") if os.path.sep == "\\" else command)
