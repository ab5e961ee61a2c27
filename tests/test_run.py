"""`--run`: the loop, its proofs and its processes. What the probe sees in real JAX is in test_probe.py."""

import ast
import json
import os
import shlex
import signal
import subprocess
import sys
import time

import pytest
from harness import COMMAND, Tree

import jaxfix
from jaxfix.codemods.analysis.facts import Raised
from jaxfix.codemods.checking import rule
from jaxfix.codemods.editing.fix import Edit, Fix
from jaxfix.codemods.engine.objections import regression
from jaxfix.codemods.engine.registry import RULES
from jaxfix.codemods.observe.records import Run
from jaxfix.codemods.observe.results import Results

PYTHON = shlex.quote(sys.executable)
MAIN, PYTEST = f"{PYTHON} main.py", f"{PYTHON} -m pytest -q -p no:cacheprovider"
OLD = "import jax\n\n\ndef leaves(x):\n    return jax.tree_leaves(x)\n"
SCRIPT = {"model.py": OLD, "main.py": "import model\nmodel.leaves([1])\n"}


@pytest.fixture
def project(tree, stand_in_jax):
    return Tree(tree.root / "project").write({"pyproject.toml": ""})


def test_the_runs_jax_is_the_target_and_undo_restores(project):
    before = project.write(SCRIPT | {"unused.py": OLD}).files()
    run = project.run("--run", MAIN, jax=None)
    assert run.status == 0 and "JAX 0.10.1 (from the run)" in run.stderr
    assert "Proved by a rerun: 1 fix, at model.py:5" in run.stderr
    assert "never exercised: 1 fix, at unused.py:5" in run.stderr
    assert "jax.tree_leaves" not in project.read("model.py") + project.read("unused.py")
    assert project.run("--undo").status == 0 and project.files() == before


@pytest.mark.parametrize("mode", ["--check", "--dry-run"])
def test_trials_are_served_from_elsewhere(project, monkeypatch, mode):
    for name in ("PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX"):
        monkeypatch.delenv(name, raising=False)
    project.write(SCRIPT | {"main.py": f"{SCRIPT['main.py']}import jax\njax.tree_leaves([])\n"})
    before = project.files(), sorted(project.root.rglob("*"))
    run = project.run("--run", MAIN, mode)
    assert run.status == 1 and "passes now" in run.stderr and "model.py" in run.stdout
    assert (project.files(), sorted(project.root.rglob("*"))) == before


def test_a_formatter_in_the_command_puts_no_trial_in_the_tree(project):
    rewrites = "from pathlib import Path\nPath('model.py').write_text(Path('model.py').read_text())\n"
    before = project.write(SCRIPT | {"main.py": rewrites + SCRIPT["main.py"]}).files()
    assert "passes now" in project.run("--run", MAIN, "--dry-run").stderr and project.files() == before


def test_libraries_are_those_of_the_run(project, stand_in_jax):
    stand_in_jax.write(
        {f"{name}.dist-info/METADATA": "" for name in ("jax-0.10.1", "chex-0.1.90", "jmp-0.0.4")}
    )
    run = project.write({"main.py": "import jax", "requirements.txt": "chex"}).run("--run", MAIN, jax=None)
    assert "Libraries: chex 0.1.90 (installed).\n" in run.stderr


def test_a_served_script_is_run_as_python_would(project, stand_in_jax):
    stand_in_jax.write({"sitecustomize.py": "import builtins\nbuiltins.CUSTOMIZED = True\n"})
    script = '''
        """Its docstring."""
        from __future__ import annotations
        import inspect, multiprocessing, os, sys
        import jax

        def work():
            jax.tree_leaves([])

        if __name__ == "__main__":
            assert CUSTOMIZED and __doc__ and __spec__ is None and sys.argv == ["bin/main.py", "x"]
            assert os.path.samefile(sys.path[0], "bin")
            assert "jax.tree_" + "leaves" not in inspect.getsource(work)
            child = multiprocessing.get_context("spawn").Process(target=work)
            child.start()
            child.join()
            sys.exit(child.exitcode)
    '''
    run = project.write({"bin/main.py": script}).run("--run", f"{PYTHON} bin/main.py x", "--dry-run")
    assert "passes now" in run.stderr and "Proved by a rerun: 1 fix" in run.stderr, run.stderr


SUITE = {
    "model.py": OLD,
    "fragile.py": OLD,
    "test_all.py": """
        import inspect, unittest
        import fragile, jax, model

        class Tests(unittest.TestCase):
            def test_mended(self):
                assert model.leaves([1]) == jax.tree_leaves([1])

            def test_lost(self):
                assert "jax.tree_" + "leaves" in inspect.getsource(fragile)

            def test_unrelated(self):
                {}["key"]
    """,
}


@pytest.mark.parametrize("runner", [f"{PYTHON} -m unittest", PYTEST])
def test_no_passing_test_is_lost(project, runner):
    run = project.write(SUITE).run("--run", runner, "--format", "json")
    assert run.status == 1 and "Tests passing: 1 of 3 before, 2 of 3 after." in run.stderr
    assert "Still failing: test_all.py:12: KeyError: 'key'" in run.stderr
    assert [(f["path"], f["reason"]) for f in run.findings] == [("fragile.py", "disproved-by-run")]
    assert project.read("fragile.py") == OLD != project.read("model.py")
    assert json.loads(run.raw)["run"]["after"] == {"passes": False, "tests_passed": 2, "tests_failed": 1}


def test_workers_and_an_assignment_to_pythonpath_keep_the_probe(project, stand_in_jax):
    project.write({"src/model.py": OLD, "test_it.py": "import model\ndef test_it():\n    model.leaves([])\n"})
    run = project.run(
        "--run", f"PYTHONPATH=src:{shlex.quote(str(stand_in_jax.root))} {PYTEST} -p xdist.plugin -n 1"
    )
    assert run.status == 0 and "Proved by a rerun: 1 fix" in run.stderr, run.stderr


def sizes(context, module):
    """A rule that knows only what a run shows: a call that raised gets another number."""
    for fact, _ in context.analysis.facts.of(Raised, module):
        for site in (site for site in fact.stack if site.path == module.path):
            for call in (node for node in site.nodes(module) if isinstance(node, ast.Call) and node.args):
                edits = (Edit(module.path, *module.span(call.args[0]), b"%d" % n) for n in (2, 3, 4))
                first, *others = (Fix("safe", (edit,)) for edit in edits)
                tries = [(f"Takes {fix.edits[0].text.decode()}.", fix) for fix in others]
                yield context.finding(module, call, "Takes 2.", first.observed(*tries))


@pytest.fixture
def observing(project, stand_in_jax, monkeypatch):
    name = "rank1-block-shape"
    monkeypatch.setitem(RULES, name, RULES[name]._replace(check="checking.rule:sizes"))
    monkeypatch.setattr(rule, "sizes", sizes, raising=False)
    stand_in_jax.write({"strict.py": "def only(wanted):\n    return lambda size: 1 / (size == wanted)\n"})
    return project.write({"main.py": "import jax\nfrom sized import three, two\nthree(1)\ntwo(1)\n"})


def wants(first, second):
    return {"sized.py": f"import strict\nthree, two = strict.only({first}), strict.only({second})\n"}


def test_the_next_candidate_is_tried_and_a_hidden_failure_is_reached(observing):
    run = observing.write(wants(3, 2)).run("--run", MAIN)
    assert run.status == 0 and observing.read("main.py").endswith("three(3)\ntwo(2)\n")
    assert "Takes 3. [fixed]" in run.stdout


def test_a_program_that_comparing_disturbs_is_judged_without_it(observing, monkeypatch):
    path = str(observing.root / "main.py")
    monkeypatch.setattr("jaxfix.codemods.engine.reruns._round_kernels", lambda *_: {path: {"step"}})
    script = "import jax\nfrom sized import two\ndef step(): ...\ntwo(1)\nassert not step.__dict__\n"
    observing.write(wants(2, 2) | {"main.py": script})
    report = json.loads(observing.run("--run", MAIN, "--format", "json").raw)
    assert report["run"]["after"]["passes"] and [edit["text"] for edit in report["fixed"][0]["edits"]] == [
        "2"
    ]


def test_a_fix_that_no_rerun_proves_is_not_made(observing):
    before = observing.write(wants(9, 2)).files()
    run = observing.run("--run", MAIN, "--format", "json", "--unsafe-fixes")
    assert [f["reason"] for f in run.findings] == ["disproved-by-run"] and observing.files() == before
    assert "main.py:3: ZeroDivisionError" in run.stderr and "installed strict" in run.stderr


@pytest.mark.parametrize(("before", "is_kept"), [(1, True), (0, False)])
def test_running_out_of_time_is_a_loss_only_if_the_command_passed(before, is_kept):
    assert (not regression(Run(before, b"", []), Run(None, b"", []))) == is_kept


def test_the_number_of_runs_is_bounded(observing, monkeypatch):
    monkeypatch.setattr("jaxfix.codemods.engine.reruns.MOST_RUNS", 2)
    run = observing.write(wants(2, 2)).run("--run", MAIN)
    assert "limit on reruns" in run.stderr and observing.read("main.py").endswith("three(2)\ntwo(1)\n")


def test_only_accepted_fixes_are_tried(observing):
    observing.write(wants(2, 2)).run("--run", MAIN, "-i", stdin="y\nn\n")
    assert observing.read("main.py").endswith("three(2)\ntwo(1)\n")


def test_an_error_that_was_only_printed_is_a_fact_too(observing):
    script = "import jax, traceback, sys\nfrom sized import two\ntry:\n    two(1)\nexcept Exception:\n"
    observing.write(wants(2, 2) | {"main.py": f"{script}    traceback.print_exc()\n    sys.exit(1)\n"})
    assert observing.run("--run", MAIN).status == 0 and "two(2)" in observing.read("main.py")


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("no-such-program", "not found"),
        (f"{PYTHON} -I -c pass", "loaded the probe"),
        (f"{PYTHON} -c 'import nothing_here'", "never imported JAX"),
        ("sleep 60", "did not finish in 0.2 s"),
    ],
)
def test_a_command_that_shows_nothing(project, command, said):
    before = project.write(SCRIPT).files()
    run = project.run("--run", command, *["--run-timeout", "0.2"] * ("sleep" in command))
    assert run.status == 2 and said in run.stderr and project.files() == before


def test_unknown_internals_are_reported_and_change_nothing(project, stand_in_jax):
    stand_in_jax.write({"jax/_src/compute_on.py": "", "jax/_src/__init__.py": ""})
    run = project.write({"main.py": "import jax._src.compute_on\n"}).run("--run", MAIN)
    assert run.status == 0 and "does not know JAX 0.10.1's internals" in run.stderr


def test_a_warning_keeps_its_place(project):
    script = """
        import warnings, jax
        def old():
            warnings.warn("old", DeprecationWarning, stacklevel=2)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            old()
            warnings.warn("here")
        assert [each.lineno for each in caught] == [6, 7]
    """
    assert project.write({"main.py": script}).run("--run", MAIN).status == 0


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("name", "wrapper"), [("SIGINT", ""), ("SIGTERM", "timeout 60"), ("SIGKILL", "setsid")]
)
def test_no_process_outlives_jaxfix(project, name, wrapper):
    if wrapper and sys.platform != "linux":
        pytest.skip("only /proc shows the processes that left their group")
    before = project.write(SCRIPT).files()
    os.mkfifo(pipe := project.root.parent / "pid")
    command = [*COMMAND, "--run", f"{wrapper} sh -c 'echo $$ > ../pid; exec sleep 60' & wait"]
    with subprocess.Popen(command, cwd=project.root, stderr=subprocess.DEVNULL) as process:
        sleeper = int(pipe.read_text())
        process.send_signal(signal.Signals[name])
    assert any(not is_alive(sleeper) or time.sleep(0.05) for _ in range(200))
    assert project.files() == before


def test_a_projects_settings_cannot_run_a_command(project):
    run = project.write({"pyproject.toml": '[tool.jaxfix]\nrun = "touch ran"\n', "a.py": ""}).run()
    assert run.status == 2 and "command line only" in run.stderr and "ran" not in project.files()


def test_the_api_runs_a_command_when_given_one(project, monkeypatch):
    monkeypatch.chdir(project.write(SCRIPT).root)
    report = jaxfix.fix_paths(".", run=MAIN)
    assert list(report.sources) == ["model.py"] and report.run["after"]["passes"]
    with pytest.raises(ValueError, match="not found"):
        jaxfix.fix_paths(".", run="no-such-program")


def pytest_summary(passed, *failed):
    lines = [f"{'FAILED' if '::' in name else 'ERROR'} {name} - why" for name in failed]
    return Results.printed("\n".join([*lines, f"{len(failed)} failed, {passed} passed in 0.1s"]).encode())


@pytest.mark.parametrize(
    ("before", "after", "lost"),
    [
        (pytest_summary(1, "t.py::a"), pytest_summary(1, "t.py::b"), ["t.py::b"]),
        (pytest_summary(1, "t.py"), pytest_summary(5, "t.py::a"), []),
        (pytest_summary(3, "t.py::a"), pytest_summary(4), []),
        (Results.printed(b"Ran 3 tests in 0.1s\n\nFAILED (errors=1)"), None, ["a test"]),
        (Results.of({"t[old]": True}), Results.of({"t[new]": True}), []),
        (Results.of({"t[a]": True, "t[b]": False}), Results.of({"t[a]": False, "t[b]": True}), ["t[a]"]),
    ],
)
def test_which_tests_are_lost(before, after, lost):
    assert before.lost_in(after) == lost
