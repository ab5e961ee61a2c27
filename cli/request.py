"""The options that only the command line can give, and which of them go together."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple

from jaxfix.codemods.engine.errors import UsageError

Mode = Literal["write", "dry-run", "check"]

STDIN = "-"
_EXCLUSIVE = (
    ("dry-run", "check", "interactive", "undo"),
    ("dry-run", "check", "verify", "undo"),
    ("from-error", "undo"),
    ("shard", "undo"),
    ("run", "verify", "undo"),
    ("run", "from-error"),
    ("run", "shard"),
    ("write-baseline", "dry-run", "interactive", "verify", "undo"),
    ("write-baseline", "shard"),
    ("formatter", "undo"),
)


class Request(NamedTuple):
    paths: tuple[str, ...] = ()
    dry_run: bool = False
    check: bool = False
    interactive: bool = False
    undo: bool = False
    verify: str | None = None
    run: str | None = None
    run_timeout: float | None = None
    run_devices: int | None = None
    from_error: str | None = None
    shard: tuple[int, int] | None = None
    stdin_filename: str | None = None
    no_cache: bool = False
    formatter: str | None = None
    write_baseline: str | None = None
    exit_zero: bool = False

    @property
    def mode(self) -> Mode:
        if self.check or self.write_baseline:
            return "check"
        return "dry-run" if self.dry_run else "write"

    @property
    def is_filter(self) -> bool:
        """Whether the source comes from stdin, and its result goes to stdout."""
        return STDIN in self.paths

    def validate(self) -> None:
        given = {key.replace("_", "-") for key, value in self._asdict().items() if value not in (None, False)}
        for options in _EXCLUSIVE:
            if len(both := [f"--{option}" for option in options if option in given]) > 1:
                raise UsageError(f"{both[0]} cannot be used with {both[1]}")
        limits = sorted(given & {"run-timeout", "run-devices"})
        if limits and not (self.run or self.verify):
            raise UsageError(f"--{limits[0]} needs --run or --verify")
        if self.undo and self.paths:
            raise UsageError("--undo takes no paths: it restores the whole of the last run")
        if self.write_baseline and (self.write_baseline == STDIN or os.path.isdir(self.write_baseline)):
            raise UsageError(f"--write-baseline: expected a file's name, not {self.write_baseline!r}")
        needs_files = sorted(given & {"interactive", "verify", "run", "from-error", "shard"})
        if self.is_filter and (needs_files or len(self.paths) > 1):
            other = f"--{needs_files[0]}" if needs_files else "other paths"
            raise UsageError(f"- (stdin) cannot be used with {other}")
        if self.stdin_filename and not self.is_filter:
            raise UsageError("--stdin-filename needs - as the path")
        if self.stdin_filename and os.path.isdir(self.stdin_filename):
            raise UsageError(f"--stdin-filename: {self.stdin_filename} is a folder")
