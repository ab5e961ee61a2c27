"""Put one fault at a time into a public project, run jaxfix, and let real JAX judge the result."""

import argparse
import difflib
import json
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from checks import ENVIRONMENT, JAX, confirm, defect, outcome
from trees import Fault, build, faults, sources

VERDICTS = ("fixed", "reported", "silent", "wrong")
TIMEOUT = 900  # seconds, by the clock, for one run of jaxfix


class Result(NamedTuple):
    verdict: str
    note: str = ""
    diff: str = ""


class NoReport(Exception):
    """jaxfix hung, crashed or refused its arguments."""


def findings(command: list[str], fault: Fault, tree: Path) -> list[dict[str, Any]]:
    """Run jaxfix in the tree, and return what is left of the fault's rule (rank 1 blocks included)."""
    flags = ["--select", "core", "--target-jax", JAX, "--tpu", "v5e", "--jobs", "1", "--format", "json"]
    private = {"JAXFIX_CACHE_DIR": str(tree.parent / "cache")}  # of no use once the tree is gone
    try:
        ran = subprocess.run(
            [*command, *flags],
            cwd=tree,
            env=ENVIRONMENT | private,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
        )
        report = json.loads(ran.stdout)
    except subprocess.TimeoutExpired:
        raise NoReport(f"jaxfix did not end in {TIMEOUT} s") from None
    except json.JSONDecodeError:
        raise NoReport(f"jaxfix gave no report: {ran.stderr.strip()[-300:]}") from None
    return [finding for finding in report["findings"] if finding["rule"].endswith(fault.rule)]


def diff(before: dict[str, bytes], after: dict[str, bytes]) -> str:
    lines: list[str] = []
    for name in sorted(before.keys() | after.keys()):
        if before.get(name) != after.get(name):
            old, new = (files.get(name, b"").decode().splitlines(keepends=True) for files in (before, after))
            lines += difflib.unified_diff(old, new, name, name)
    return "".join(lines)


def judge(fault: Fault, jaxfix: list[str], observed: bool, scratch: Path) -> Result:
    tree = build(fault, scratch / "faulty")
    before = sources(tree)
    try:
        left = findings([*jaxfix, "--run", shlex.join(fault.command)] if observed else jaxfix, fault, tree)
        note = ""
    except NoReport as error:
        left, note = [], str(error)
    if changes := diff(before, sources(tree)):
        rewritten = outcome(fault, tree)
        if not (problem := defect(fault, rewritten)):
            return Result("fixed", diff=changes)
        if not (left and rewritten.fails_with(fault.error)):  # else it mended a part, and reports the rest
            return Result("wrong", problem, changes)
    if left:
        # A false alarm that the repaired code raises too is no report of this fault.
        alarms = findings([*jaxfix, "--check"], fault, build(fault, scratch / "repaired", repaired=True))
        new = Counter(finding["path"] for finding in left) - Counter(finding["path"] for finding in alarms)
        for finding in left:
            if finding["path"] in new:
                place = f"{finding['path']}:{finding['line']}"
                return Result(
                    "reported", f"{place} [{finding['fix'] or 'no'} fix] {finding['message']}", changes
                )
        note = "the repaired code gets the same findings"
    return Result("wrong" if changes else "silent", note, changes)


def measure(chosen: list[Fault], options: argparse.Namespace) -> None:
    counts: dict[str, Counter[str]] = {}
    for fault in chosen:
        with tempfile.TemporaryDirectory() as scratch:
            result = judge(fault, options.jaxfix, options.run, Path(scratch))
        counts.setdefault(fault.rule, Counter())[result.verdict] += 1
        if not options.totals:
            note = result.note if options.verbose else result.note.partition("\n")[0][:150]
            print(f"{result.verdict:9}{fault.rule}/{fault.name}  {note}".rstrip(), flush=True)
            if options.verbose:
                print(result.diff, end="")
    counts["all"] = sum(counts.values(), Counter())
    print(f"\n{'with --run' if options.run else 'plain':20}" + "".join(f"{name:>10}" for name in VERDICTS))
    for rule, count in counts.items():
        print(f"{rule:20}" + "".join(f"{count[name]:10}" for name in VERDICTS))


def confirm_all(chosen: list[Fault]) -> bool:
    confirmed = 0
    for fault in chosen:
        if problem := confirm(fault):
            print(f"{fault.rule}/{fault.name}: {problem}", flush=True)
        else:
            confirmed += 1
    print(f"{confirmed} of {len(chosen)} confirmed under JAX {JAX}")
    return confirmed == len(chosen)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("filters", nargs="*", metavar="FILTER", help="only the faults whose RULE/NAME holds one of these")
    option("--jaxfix", type=shlex.split, default=[sys.executable, "-m", "jaxfix"], metavar="CMD")
    option("--part", choices=("seen", "unseen", "all"), default="seen")
    option("--run", action="store_true", help="give jaxfix each fault's driver, with its --run")
    option("--confirm", action="store_true", help="check the faults under JAX, without jaxfix")
    option("--write", type=Path, metavar="FOLDER", help="only write the faulty trees there")
    option("--totals", action="store_true", help="print no line for each fault")
    option("-v", "--verbose", action="store_true", help="print whole messages, and each diff")
    options = parser.parse_args()
    chosen = [
        fault
        for fault in faults(options.part)
        if not options.filters or any(text in f"{fault.rule}/{fault.name}" for text in options.filters)
    ]
    if not chosen:
        parser.error(f"no fault in the part {options.part!r} matches {' or '.join(options.filters)}")
    if version("jax") != JAX:
        parser.error(f"the checks need JAX {JAX}, and this Python has {version('jax')}")
    if options.write:
        if taken := [fault.name for fault in chosen if (options.write / fault.name).exists()]:
            parser.error(f"{options.write} already has {', '.join(taken)}")
        for fault in chosen:
            print(f"{build(fault, options.write / fault.name)}: {shlex.join(fault.command)}")
    elif options.confirm:
        sys.exit(not confirm_all(chosen))
    else:
        measure(chosen, options)


if __name__ == "__main__":
    main()
