"""Many files: processes, shards, partial selections and writes that fail."""

import errno
import os
import signal
import subprocess
import sys

import pytest
from harness import COMMAND, NEWEST, scratch_tree
from samples import CROSS_FILE, calls, fixed

from jaxfix.codemods.engine.workers import map_unordered

FILES = {f"p{n % 3}/m{n}.py": calls(n) for n in range(12)} | CROSS_FILE | {"bad.py": calls(1) + "def (:"}


def test_output_is_the_same_for_any_number_of_jobs():
    def result(jobs):
        with scratch_tree(FILES) as tree:
            command = [*COMMAND, "--target-jax", NEWEST, "--jobs", jobs]
            run = subprocess.run(command, cwd=tree.root, capture_output=True)
            return (run.returncode, run.stdout, run.stderr), tree.files()

    one = result("1")
    assert one == result("3")
    assert one[1]["p0/m0.py"] == fixed(0).encode()


def test_several_jobs_need_no_fork_and_import_nothing_from_the_tree(tree, monkeypatch):
    expected = tree.write(FILES | {"selectors.py": "raise SystemExit"}).run("--dry-run", "--no-cache")
    monkeypatch.delattr(os, "fork")
    assert tree.run("--dry-run", "--jobs", "2").raw == expected.raw


def test_no_worker_outlives_a_terminated_run():
    script = """if True:
        import os, time
        from jaxfix.codemods.engine.workers import map_unordered
        list(map_unordered(lambda _: (os.write(1, b"x"), time.sleep(60)), range(2), 2, print))
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as process:
        assert process.stdout.read(2) == b"xx"
        process.terminate()
        assert process.communicate(timeout=30)[0] == b""  # a worker would keep the pipe open
    assert process.returncode == -signal.SIGTERM


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_worker_that_dies_costs_one_item():
    def square(number):
        if number in (5, 6, 70):
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    results = list(map_unordered(square, range(100), 2, lambda _: None))
    assert sorted(results, key=lambda pair: pair[0]) == [
        (n, None if n in (5, 6, 70) else n**2) for n in range(100)
    ]


@pytest.mark.parametrize("parts", [2, 5])
def test_shards_are_disjoint_and_add_up(tree, parts):
    before = tree.write(FILES).files()
    merged = {}
    for part in range(1, parts + 1):
        with scratch_tree(FILES) as machine:
            machine.run("--shard", f"{part}/{parts}")
            changed = {name: data for name, data in machine.files().items() if data != before[name]}
        assert merged.keys().isdisjoint(changed)
        assert ("inner.py" in changed) == ("outer.py" in changed)
        assert len(changed) < len(FILES) - 1
        merged |= changed
    tree.run()
    assert before | merged == tree.files()


def test_a_fix_that_needs_another_file_names_it(tree):
    before = tree.write(CROSS_FILE).files()
    run = tree.run("outer.py")
    assert run.status == 1 and "also changes inner.py" in run.stdout
    assert tree.files() == before


def test_a_failed_write_leaves_every_file_of_the_fix_whole(tree, monkeypatch):
    def replace(source, target, real=os.replace):
        if target.endswith("outer.py"):
            raise OSError(errno.ENOSPC, "No space left on device")
        real(source, target)

    before = tree.write(CROSS_FILE | {"z.py": calls(1)}).files()
    monkeypatch.setattr(os, "replace", replace)
    run = tree.run()
    assert run.status == 2 and "outer.py: cannot be written: No space left" in run.stderr
    assert tree.files() == before | {"z.py": fixed(1).encode()}


def test_modes_and_links_are_kept(tree):
    tree.write({"real/a.py": calls(1)})
    (tree.root / "real/a.py").chmod(0o751)
    (tree.root / "link.py").symlink_to("real/a.py")
    assert tree.run("link.py", ".").status == 0
    assert (tree.root / "link.py").is_symlink() and tree.read("real/a.py") == fixed(1)
    assert (tree.root / "real/a.py").stat().st_mode & 0o777 == 0o751


def test_the_size_limit(tree):
    run = tree.write({"big.py": calls(1) + "#" * 2000, "small.py": calls(1)}).run("--max-file-size", "1kb")
    assert run.status == 2 and "big.py: too large" in run.stderr
    assert tree.read("small.py") == fixed(1)


def test_the_code_being_fixed_is_never_imported(tree):
    tree.write(
        dict.fromkeys(["click.py", "jax.py", "libcst.py", "difflib.py"], "open('ran', 'w')\n" + calls(1))
    )
    subprocess.run([*COMMAND, "--target-jax", NEWEST], cwd=tree.root, check=True, capture_output=True)
    assert "ran" not in tree.files()


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": "import jax\nf = (jax  # why\n     .tree_map)\n"},
        {"a.py": "import os; import jax as j\nj \\\n  .tree_map\n"},
        {"a.py": "from jax import numpy as n\nxp = n\nxp.product\n"},
        {
            "a.py": "from b import xp\nxp.product\n",
            "b.py": "from c import *\n",
            "c.py": "import jax.numpy as xp\n",
        },
        {"a.py": "import b\nb.xp.product\n", "b.py": "import jax.numpy as xp\n"},
        {
            "a.py": "import b\nb.xp.product\n",
            "b.py": "from c import xp\n",
            "c.py": "import jax.numpy as xp\n",
        },
        {"a.py": "from jax import (numpy as  # not (numpy)\n xp)\nxp.product\n"},
    ],
)
def test_the_byte_filter_sees_through_odd_spellings(tree, monkeypatch, files):
    filtered = tree.write(files).findings()
    monkeypatch.setenv("JAXFIX_NO_FILTER", "1")
    assert filtered == tree.findings() != []
