"""The cache of results: it changes how long a run takes, and nothing else."""

import os
import random
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from harness import COMMAND, NEWEST
from samples import CROSS_FILE, calls
from test_golden import CASES

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.engine import cache, cache_file, staleness

FILES = {f"m{n}.py": calls(n) for n in range(3)} | CROSS_FILE
ACROSS_MODULES = [case for case in CASES if len(list(case.folder.glob("before/**/*.py"))) > 2]


@pytest.fixture(autouse=True)
def folder(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("results")
    monkeypatch.setenv("JAXFIX_CACHE_DIR", str(folder))
    return folder


@pytest.fixture
def inspected(monkeypatch):
    """The names of the files that were not answered from the cache."""
    names, inspect = [], cache.inspect
    monkeypatch.setattr(
        cache, "inspect", lambda p, task: names.append(Path(task.path).name) or inspect(p, task)
    )
    return names


def assert_as_uncached(tree, *args, **options):
    cached, uncached = (
        tree.run("--check", "--format", "json", *flags, *args, **options) for flags in ([], ["--no-cache"])
    )
    assert cached == uncached
    return cached.findings


def change_at_random(tree, case, chance):
    before, after = case.files("before"), case.files("after")
    name = chance.choice(sorted(name for name in before if name.endswith(".py")))
    path = tree.root / name
    text = path.read_bytes() if path.exists() else before[name]
    lines = text.splitlines(keepends=True)
    changes = [
        {name: before[name]},
        before,
        {name: after.get(name, b"")},
        {name: b"# moved\n" + text},
        {name: b"".join(line for line in lines if chance.random() > 0.5 or b"import" not in line)},
        {f"{name[:-3]}_copy.py": text},
        {name: None},
        {name: None, f"{name[:-3]}_renamed.py": text},
        {".gitignore": chance.choice([b"", path.name.encode()])},
    ]
    for changed, content in chance.choice(changes).items():
        if content is None:
            (tree.root / changed).unlink(missing_ok=True)
        else:
            tree.write({changed: content})


@pytest.mark.parametrize("case", ACROSS_MODULES[:: 1 + len(ACROSS_MODULES) // 10], ids=str)
def test_cached_findings_equal_uncached_ones_after_any_change(case, tree):
    chance = random.Random(str(case))
    tree.write(case.files("before"))
    for _ in range(100 if os.environ.get("HYPOTHESIS_PROFILE") == "long" else 6):
        assert_as_uncached(tree, *case.args, jax=case.jax)
        change_at_random(tree, case, chance)


LENDERS = {
    "user.py": "import middle\nmiddle.j.tree_map(abs, {})\n",
    "middle.py": "from compat import j\n",
    "compat.py": "import jax as j\n",
}


@pytest.mark.parametrize("name", ["middle.py", "compat.py"])
@pytest.mark.parametrize("was", [None, "j = None\n"])
@pytest.mark.parametrize("ignored", ["", "middle.py"])
def test_a_file_that_was_never_parsed_notices_a_name_lent_from_afar(tree, name, was, ignored):
    tree.write(LENDERS | {".gitignore": ignored, name: was or ""})
    if was is None:
        (tree.root / name).unlink()
    assert assert_as_uncached(tree) == []
    assert [finding["path"] for finding in assert_as_uncached(tree.write(LENDERS))] == ["user.py"]


def test_no_rule_keeps_answers_where_their_inputs_are_not_noted():
    sources = (Path(__file__).parent.parent / "codemods").rglob("*.py")
    assert [path.name for path in sources if "WeakKeyDictionary[Project" in path.read_text()] == []


def test_a_search_for_a_word_reads_again_only_the_files_that_have_it(tree, monkeypatch):
    monkeypatch.setattr("jaxfix.codemods.analysis.project._KEPT_BYTES", 0)
    tree.write({"a.py": "def size(): ...", "b.py": "sizes = 1", "c.py": ""})
    project = Project([str(tree.root)])
    assert project.files_naming("absent") == []
    with mock.patch.object(project, "code", wraps=project.code) as code:
        assert project.files_naming("def size") == [str(tree.root / "a.py")]
    assert mock.call(str(tree.root / "b.py")) not in code.call_args_list


def test_a_shared_answer_rests_on_what_was_read_before_it_too(tree):
    project, path = Project([str(tree.write({"a.py": "x = 1"}).root)]), str(tree.root / "a.py")
    code = project.code(path)
    project.remember("size", lambda: len(code))
    with project.inputs.apart() as consulted:
        assert project.remember("size", lambda: 0) == 5
    assert consulted == {frozenset([path])}


def test_only_what_an_edit_can_affect_is_inspected_again(tree, inspected):
    first = tree.write(FILES).run("--check")
    assert sorted(inspected) == sorted(Path(name).name for name in FILES)
    inspected.clear()
    assert tree.run("--check") == first
    assert inspected == []
    tree.write({"m1.py": calls(7), "added.py": calls(8)}).run("--check")
    assert sorted(inspected) == ["added.py", "m1.py"]


def test_a_search_rests_only_on_the_files_that_it_finds(tree, inspected):
    block = "import jax\nwith jax.sharding.Mesh(jax.devices(), 'x'):\n    pass\n"
    tree.write({"a.py": block, "b.py": "mesh = 1\n"}).findings()
    inspected.clear()
    tree.write({"b.py": "mesh = 2\n"}).findings()
    assert inspected == ["b.py"]
    assert_as_uncached(tree.write({"b.py": "mesh = 2\nwith mesh:\n    pass\n"}))
    assert inspected.count("a.py") == 2


@pytest.mark.parametrize("settling_time", [0, staleness.SETTLING_TIME])
def test_an_edit_that_keeps_size_and_time_is_seen(tree, monkeypatch, settling_time):
    monkeypatch.setattr(staleness, "SETTLING_TIME", settling_time)
    path = tree.write({"a.py": "import jax\njax.tree.map(abs, {})\n"}).root / "a.py"
    assert tree.findings() == []
    info = path.stat()
    path.write_text("import jax\njax.tree_map(abs, {})\n")
    os.utime(path, ns=(info.st_atime_ns, info.st_mtime_ns))
    assert len(tree.findings()) == 1


@pytest.mark.parametrize(("settling_time", "reads"), [(0, 0), (10**12, 1)])
def test_only_a_settled_file_is_trusted_unread(tree, monkeypatch, settling_time, reads):
    monkeypatch.setattr(staleness, "SETTLING_TIME", settling_time)
    first = tree.write({"a.py": calls(1)}).findings()
    with mock.patch.object(staleness, "read_bytes", wraps=staleness.read_bytes) as read:
        assert tree.findings() == first
    assert read.call_count == reads


def test_other_settings_get_other_results(tree):
    assert tree.write({"a.py": calls(1)}).findings()
    assert tree.findings(jax="0.4.20") == []


def test_another_build_of_jaxfix_starts_afresh(tree, inspected, monkeypatch):
    tree.write({"a.py": calls(1)}).findings()
    monkeypatch.setattr(cache_file.jaxfix, "__version__", "99")
    tree.findings()
    assert inspected == ["a.py", "a.py"]


def test_fixes_from_another_process_apply(tree):
    expected = tree.write(FILES).run("--dry-run", "--no-cache")
    subprocess.run([*COMMAND, "--check", "--target-jax", NEWEST], cwd=tree.root, capture_output=True)
    assert tree.run("--dry-run").raw == expected.raw


def test_nothing_is_written_in_the_tree_nor_anywhere_with_no_cache(tree, folder):
    tree.write(FILES).run("--check", "--no-cache")
    assert list(folder.iterdir()) == []
    tree.run("--check")
    assert len(list(folder.iterdir())) == 1
    assert sorted(p.relative_to(tree.root).as_posix() for p in tree.root.rglob("*.*")) == sorted(FILES)


DAMAGE = {
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "empty": lambda path: path.write_bytes(b""),
    "altered": lambda path: path.write_bytes(path.read_bytes().replace(b"psum", b"pmax")),
    "newer": lambda path: path.write_bytes(path.read_bytes().replace(b"results 1", b"results 2")),
    "foreign": lambda path: path.write_bytes(b"\x80\x04[]"),
    "a folder": lambda path: (path.unlink(), path.mkdir()),
    "a pipe": lambda path: (path.unlink(), os.mkfifo(path)),
    "cannot be made": lambda path: (path.unlink(), path.parent.rmdir(), path.parent.touch()),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_cache_that_is_no_good_is_a_miss(tree, folder, damage):
    first = tree.write({"a.py": calls(1)}).run("--check")
    DAMAGE[damage](*folder.iterdir())
    assert tree.run("--check") == first


def test_data_that_fills_several_lines_comes_back_whole():
    data = {"rows": list(range(2000)), "table": {str(n): n for n in range(2500)}, "none": []}
    cache_file.CacheFile("scope").write(data)
    assert cache_file.CacheFile("scope").read() == data


def test_runs_at_the_same_time_agree(tree):
    command = [*COMMAND, "--check", "--target-jax", NEWEST]
    expected = tree.write(FILES).run("--check", "--no-cache").raw
    runs = [subprocess.Popen(command, cwd=tree.root, stdout=subprocess.PIPE) for _ in range(3)]
    assert [run.communicate()[0] for run in runs] + [tree.run("--check").raw] == [expected] * 4


def test_a_file_that_changes_during_a_run_is_not_kept_under_its_old_content(tree, monkeypatch):
    tree.write({"a.py": calls(1)}).findings()
    inspect = cache.inspect
    with monkeypatch.context() as patch:
        patch.setattr(cache, "inspect", lambda *args: tree.write({"b.py": ""}) and inspect(*args))
        tree.write({"a.py": calls(2), "b.py": calls(3)}).findings()
    assert len(assert_as_uncached(tree.write({"b.py": calls(3)}))) == 2


def test_the_least_recently_used_results_make_room(tree, folder, monkeypatch):
    monkeypatch.setattr(cache_file, "MOST_FILES", 2)
    (folder / "notes.txt").write_text("someone else's")
    for name in tree.write({f"m{n}.py": calls(n) for n in range(4)}).files():
        tree.findings(name)
    assert sorted(path.suffix for path in folder.iterdir()) == [".results", ".results", ".txt"]


def test_a_warm_run_imports_no_analysis(tree):
    tree.write(FILES).run("--check")
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], "--check", "--target-jax", NEWEST]
    imported = subprocess.run(command, cwd=tree.root, capture_output=True, text=True).stderr
    assert "engine.cache" in imported
    assert [name for name in ("libcst", "analysis.core", "multiprocessing") if name in imported] == []
