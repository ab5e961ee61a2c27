"""Timing one command."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

TOOLS = Path(sys.executable).parent
CACHED = [str(TOOLS / "jaxfix"), "--check", "--target-jax", "0.12.1"]
JAXFIX = [*CACHED, "--no-cache"]


class Cost(NamedTuple):
    cpu: float  # user and system seconds, with all child processes
    wall: float
    megabytes: float  # the peak of the largest process


def measure(command: Sequence[str | Path], folder: Path, runs: int, worst_status: int = 1) -> Cost:
    """The least of several runs. The operating system's file cache is warm."""
    costs = []
    for _ in range(runs):
        started = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if not 0 <= process.returncode <= worst_status:
            raise SystemExit(f"{command[0]} failed in {folder} with exit code {process.returncode}")
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
        costs.append(Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, peak))
    return Cost(*map(min, zip(*costs, strict=True)))
