"""Run jaxfix beside other tools on a corpus of JAX projects, and print the ratios."""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import CACHED, JAXFIX, TOOLS, measure
from shapes import SHAPES

HERE = Path(__file__).resolve().parent
SAMPLE_STEP = 100  # LibCST gets one file in this many
EDITS = 9
RUFF = [TOOLS / "ruff", "check", "--isolated", "--no-cache", "--select", "NPY201"]
AST_GREP = [TOOLS / "ast-grep", "run", "-l", "python", "-p", "jax.tree_map"]


def fetch(corpus: Path) -> None:
    flags = ["--no-deps", "--no-compile", "--ignore-requires-python", "--only-binary", ":all:"]
    install = [sys.executable, "-m", "pip", "install", "-q", *flags, "-r", str(HERE / "corpus.txt")]
    subprocess.run([*install, "--target", str(corpus)], check=True)


def row(label: str, figure: str, ratio: float | None = None, of: str = "") -> None:
    print(f"{label:44}{figure:>12}" + (f"{ratio:8.2f} x {of}" if ratio else ""), flush=True)


def reruns(corpus: Path, runs: int) -> None:
    """On a copy, since files are edited, and with a cache of its own."""
    command = [*CACHED, "--jobs", "1"]
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(shutil.copytree(corpus, Path(scratch, "copy")))
        ruff, grep = (measure(tool, copy, runs).cpu for tool in (RUFF, AST_GREP))
        row("ruff, one rule", f"{ruff:.2f} s")
        row("ast-grep, one pattern", f"{grep:.2f} s", grep / ruff, "ruff")
        cold = min(measure(command, with_empty_cache(copy), 1).cpu for _ in range(runs))
        row("cold", f"{cold:.2f} s", cold / grep, "ast-grep (goal 2)")
        warm = measure(command, copy, runs).cpu
        row("nothing changed", f"{warm:.2f} s", warm / ruff, "ruff (goal 0.5)")
        files, costs = sorted(copy.rglob("*.py")), []
        for path in files[len(files) // EDITS // 2 :: len(files) // EDITS][:EDITS]:
            path.write_bytes(path.read_bytes() + b"\nedited = 1\n")
            costs.append(measure(command, copy, 1).cpu)
        typical = statistics.median(costs)
        row(f"one file edited, median of {EDITS}", f"{typical:.2f} s", typical / ruff, "ruff (goal 1)")
        row("one file edited, the worst", f"{max(costs):.2f} s", max(costs) / ruff, "ruff")
        kept, fresh = (subprocess.run(c, cwd=copy, capture_output=True).stdout for c in (command, JAXFIX))
        if kept != fresh:
            raise SystemExit("After the edits, the cached findings differ from the uncached ones.")


def with_empty_cache(folder: Path) -> Path:
    os.environ["JAXFIX_CACHE_DIR"] = tempfile.mkdtemp(dir=folder.parent)
    return folder


def ten_copies(corpus: Path, runs: int) -> None:
    command = [*CACHED, "--jobs", "1"]
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        shutil.copytree(corpus, tree / "copy0")
        once = measure(command, with_empty_cache(tree), 1)
        for number in range(1, 10):
            shutil.copytree(corpus, tree / f"copy{number}")
        tenfold = measure(command, with_empty_cache(tree), 1)
    row("ten copies, cold", f"{tenfold.cpu:.1f} s", tenfold.cpu / once.cpu, "one copy (goal 11)")
    row("ten copies, memory (goal 400 MB)", f"{tenfold.megabytes:.0f} MB")


def peers(corpus: Path, runs: int) -> None:
    files = sorted(corpus.rglob("*.py"))
    ruff, grep = (measure(tool, corpus, runs).cpu for tool in (RUFF, AST_GREP))
    with tempfile.TemporaryDirectory() as scratch:  # it has no mode that only looks
        copy = Path(shutil.copytree(corpus, Path(scratch, "copy")))
        names = [path.relative_to(corpus) for path in files]
        django = measure([TOOLS / "django-upgrade", "--target-version", "5.0", *names], copy, 1).cpu
    sample = files[::SAMPLE_STEP]
    share = sum(path.stat().st_size for path in sample) / sum(path.stat().st_size for path in files)
    libcst = (
        measure([sys.executable, HERE / "libcst_rename.py", *sample], corpus, 1, worst_status=0).cpu / share
    )
    every = measure([*JAXFIX, "--jobs", "1"], corpus, runs)
    core = measure([*JAXFIX, "--jobs", "1", "--select", "core"], corpus, runs).cpu
    both = measure([*JAXFIX, "--jobs", "2"], corpus, runs)
    one = shlex.join([*JAXFIX, "--jobs", "1"])
    pair = measure(["sh", "-c", f"{one} & {one}; wait"], corpus, 1)  # what two cores of this machine can give
    row("ruff, one rule", f"{ruff:.2f} s")
    row("ast-grep, one pattern", f"{grep:.2f} s", grep / ruff, "ruff")
    row("django-upgrade", f"{django:.2f} s", django / ruff, "ruff")
    row("a LibCST rename (scaled from a sample)", f"{libcst:.0f} s", libcst / ruff, "ruff")
    row("jaxfix, all rules", f"{every.cpu:.2f} s", every.cpu / grep, "ast-grep")
    row("jaxfix, all rules, two jobs", f"{both.cpu:.2f} s", both.cpu / grep, "ast-grep")
    row("jaxfix --select core", f"{core:.2f} s", core / ruff, "ruff")
    row("two jobs, by the clock", f"{both.wall:.2f} s", every.wall / both.wall, "as fast as one")
    row(
        "two separate runs at once, by the clock", f"{pair.wall:.2f} s", 2 * every.wall / pair.wall, "as fast"
    )
    row("largest process", f"{max(every.megabytes, both.megabytes):.0f} MB")


def one_file(corpus: Path, runs: int) -> None:
    """The median of the files round the middle size, among those that use JAX."""
    using = sorted((p for p in corpus.rglob("*.py") if b"import jax" in p.read_bytes()), key=os.path.getsize)
    middle = using[len(using) // 2 - 10 : len(using) // 2 + 11]
    typical = sorted(measure([*JAXFIX, path], corpus, runs).cpu for path in middle)[len(middle) // 2]
    bare = measure([sys.executable, "-c", "pass"], corpus, 10 * runs).cpu
    click = measure([sys.executable, "-c", "import click"], corpus, 10 * runs).cpu
    row("python -c pass", f"{bare * 1000:.0f} ms")
    row("python -c 'import click'", f"{click * 1000:.0f} ms")
    row("jaxfix, one typical file", f"{typical * 1000:.0f} ms", typical / click, "Python with click")
    row("", "", typical / (4 * bare + click), "(five bare starts, and one import of click)")


def growth(corpus: Path, runs: int) -> None:
    command = [*JAXFIX, "--jobs", "1"]
    for label, (build, size) in SHAPES.items():
        costs = []
        for files in (build(size), build(10 * size)):
            with tempfile.TemporaryDirectory() as scratch:
                for name, text in files.items():
                    Path(scratch, name).write_text(text)
                costs.append(measure(command, Path(scratch), runs).cpu)
        row(f"{label}, ten times the size", f"{costs[1]:.2f} s", costs[1] / costs[0], "the time")


def filter_check(corpus: Path, runs: int) -> None:
    on, off = (
        subprocess.run(JAXFIX, cwd=corpus, env=os.environ | extra, capture_output=True).stdout.splitlines()
        for extra in ({}, {"JAXFIX_NO_FILTER": "1"})
    )
    row("findings with the byte filter on, and off", f"{len(on)}, {len(off)}")
    if on != off:
        raise SystemExit(b"\n".join([b"They differ in:", *sorted(set(on) ^ set(off))]).decode())


PARTS = {
    "reruns": reruns,
    "ten-copies": ten_copies,
    "peers": peers,
    "one-file": one_file,
    "growth": growth,
    "filter": filter_check,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--corpus", type=Path, default=Path.home() / ".cache" / "jaxfix-corpus")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    if not options.corpus.exists():
        fetch(options.corpus)
    print("CPU time, unless a row says otherwise.")
    for part in options.only or PARTS:
        PARTS[part](options.corpus.resolve(), options.runs)
