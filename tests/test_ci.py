"""Baselines, `--exit-zero`, `--formatter` and the closing summary."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from samples import IMPORT, call, calls, fixed

STUCK = "import jax\nx = jax.experimental.maps.xmap\n"  # a finding without a fix


def lines_of(findings):
    return [(finding["path"], finding["line"]) for finding in findings]


def test_a_baseline_excuses_old_findings_wherever_they_move(tree):
    assert tree.write({"a.py": calls(1, 2)}).run("--write-baseline", "known.json").status == 0
    assert tree.read("a.py") == calls(1, 2)
    tree.write({"a.py": f"# new\n{IMPORT}if True:\n    {call(2)}{call(1)}".encode()})
    assert tree.run("--check", "--baseline", "known.json").status == 0


def test_a_baseline_that_an_editor_has_saved_still_holds(tree):
    tree.write({"a.py": calls(1).rstrip() + "  # caf\xe9"}).run("--write-baseline", "known.json")
    saved = tree.read("known.json").replace("\\u00e9", "e\u0301 ").replace(" = ", "\xa0=\xa0")
    assert tree.write({"known.json": saved.encode("utf-16")}).findings("--baseline", "known.json") == []


def test_a_new_finding_fails_even_if_it_copies_an_old_one(tree):
    tree.write({"a.py": calls(1)}).run("--write-baseline", "known.json")
    tree.write({"a.py": calls(3, 1, 1), "b.py": calls(1)})
    assert lines_of(tree.findings("--baseline", "known.json")) == [("a.py", 2), ("a.py", 4), ("b.py", 2)]


def test_a_baseline_holds_no_line_numbers_and_has_a_version(tree):
    tree.write({"p/a.py": calls(2, 1), "ci/notes": ""}).run("--write-baseline", "ci/known.json")
    assert json.loads(tree.read("ci/known.json")) == {
        "jaxfix-baseline": 1,
        "findings": {"../p/a.py": {"typed-collective": [call(1).strip(), call(2).strip()]}},
    }


def test_the_setting_starts_at_its_own_file(tree):
    tree.write({"p/pyproject.toml": '[tool.jaxfix]\nbaseline = "known.json"\n', "p/a.py": calls(1)})
    assert tree.run("--write-baseline", "p/known.json").status == 0
    assert tree.findings() == []
    assert len(tree.findings("--baseline", "")) == 1


def test_fixes_are_still_made_and_what_is_left_is_excused(tree):
    tree.write({"a.py": calls(1), "b.py": STUCK}).run("--write-baseline", "known.json")
    assert tree.run("--baseline", "known.json").status == 0
    assert tree.read("a.py") == fixed(1)


def test_writing_for_some_files_keeps_the_entries_of_the_others(tree):
    tree.write({"a.py": calls(1), "b.py": calls(2), "c.py": calls(3)}).run("--write-baseline", "known.json")
    (tree.root / "c.py").unlink()
    tree.write({"a.py": ""}).run("--write-baseline", "known.json", "a.py")
    assert list(json.loads(tree.read("known.json"))["findings"]) == ["b.py"]


@pytest.mark.parametrize("flag", ["--baseline", "--write-baseline"])
@pytest.mark.parametrize("content", [b"x = 1\n", b"[]", b"\xff", b'{"jaxfix-baseline": 2, "findings": {}}'])
def test_a_file_that_is_no_baseline_is_named_and_nothing_changes(tree, flag, content):
    before = tree.write({"a.py": calls(1), "other": content}).files()
    run = tree.run(flag, "other")
    assert (run.status, tree.files()) == (2, before)
    assert run.stderr.startswith("jaxfix: error: other: ")


def test_a_baseline_with_a_merge_conflict_is_written_again(tree):
    tree.write(
        {"a.py": calls(1), "known.json": '{\n  "jaxfix-baseline": 1,\n<<<<<<< HEAD\n=======\n>>>>>>> b\n'}
    )
    assert "merge conflict; --write-baseline" in tree.run("--check", "--baseline", "known.json").stderr
    assert tree.run("--write-baseline", "known.json").status == 0
    assert tree.findings("--baseline", "known.json") == []


def test_the_manuals_workflow_fails_only_on_a_new_finding(tree):
    page = (Path(__file__).parent.parent / "docs" / "ci.md").read_text()
    [start], [check] = (re.findall(rf"{lead}jaxfix (.*baseline.*)", page) for lead in ("\n", "run: "))
    assert tree.write({"a.py": calls(1)}).run(*start.split()).status == 0
    assert tree.run(*check.split()).status == 0
    assert "file=b.py" in tree.write({"b.py": calls(2)}).run(*check.split()).stdout


def test_exit_zero_hides_findings_but_not_errors(tree):
    assert tree.write({"a.py": calls(1)}).run("--check", "--exit-zero").status == 0
    assert tree.run("--check", "--exit-zero", "missing.py").status == 2


def python(script):
    return shlex.join([sys.executable, "-c", f"import os, sys; text = sys.stdin.read(); {script}"])


HEADING = python("print('#', os.path.basename(os.environ['JAXFIX_FILE'])); print(text, end='')")


def test_only_changed_files_are_formatted_and_undo_restores_them(tree):
    before = tree.write({"a $(b).py": calls(1), "c.py": "x = 1\n"}).files()
    assert "+# a $(b).py\n" in tree.run("--dry-run", "--formatter", HEADING).stdout
    assert tree.run("--formatter", HEADING).status == 0
    assert (tree.read("a $(b).py"), tree.read("c.py")) == (f"# a $(b).py\n{fixed(1)}", "x = 1\n")
    tree.run("--undo", jax=None)
    assert tree.files() == before


def test_a_script_without_a_suffix_is_formatted(tree):
    tree.write({"train": f"#!/usr/bin/env python\n{calls(1)}"}).run("--formatter", "cat; echo '# end'")
    assert tree.read("train").endswith("# end\n")


def test_verified_fixes_are_formatted_too(tree):
    assert tree.write({"a.py": calls(1)}).run("--formatter", HEADING, "--verify", "exit 0").status == 0
    assert tree.read("a.py") == f"# a.py\n{fixed(1)}"


def test_what_is_left_is_placed_in_the_formatted_file(tree):
    run = tree.write({"a.py": calls(1) + STUCK}).run("--formatter", HEADING, "--format", "json")
    assert lines_of(run.findings) == lines_of(tree.findings()) != []


@pytest.mark.parametrize(
    "command",
    [
        *("no-such-formatter", "exit 0", "echo '1 file reformatted'", "head -1", "cat; exit 3"),
        *("printf '\\377'", "cat; echo done", 'cat - "$JAXFIX_FILE"', "sed s/psum/pmax/"),
    ],
)
def test_a_formatter_that_fails_loses_nothing(tree, command):
    run = tree.write({"a.py": calls(1)}).run("--formatter", command)
    assert tree.read("a.py") == fixed(1)
    assert "a.py is fixed, but the formatter failed" in run.stderr


def test_a_formatter_that_hangs_is_ended_and_not_run_again(tree, monkeypatch):
    monkeypatch.setattr("jaxfix.codemods.engine.formatting.TIMEOUT", 1)
    tree.write({"a.py": calls(1), "b.py": calls(2)}).run("--formatter", "sleep 60 & echo $! >> pids; wait")
    [pid] = tree.read("pids").split()
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    assert state.strip()[:1] in ("", "Z") and (tree.read("a.py"), tree.read("b.py")) == (fixed(1), fixed(2))


def test_a_project_cannot_name_a_formatter(tree):
    run = tree.write({"pyproject.toml": '[tool.jaxfix]\nformatter = "touch ran"\n', "a.py": calls(1)}).run()
    assert run.status == 2
    assert "ran" not in tree.files()


def test_the_last_line_leads_from_a_check_to_the_fix(tree):
    tree.write({"my code/a.py": calls(1), "b.py": calls(2)})
    arguments, seen = ["--check", "--target-jax", "0.12.1", "my code"], []
    for _ in range(3):
        last = tree.run(*arguments, jax=None).stderr.splitlines()[-1]
        arguments = shlex.split(last.partition(": jaxfix ")[2])
        seen.append(arguments[0])
    assert seen == ["--dry-run", "--target-jax", "--undo"]
    assert (tree.read("my code/a.py"), tree.read("b.py")) == (fixed(1), calls(2))


def test_the_next_command_keeps_the_settings_but_not_the_format_or_a_hooks_files(tree):
    names = [f"module_{number}.py" for number in range(20)]
    tree.write(dict.fromkeys(names, "") | {names[3]: calls(1)})
    run = tree.run("--check", "--format", "github", "--tpu=v4", *names)
    assert run.stderr.endswith(": jaxfix --dry-run --target-jax 0.12.1 --tpu=v4 module_3.py\n")


@pytest.mark.parametrize("name", ["--check", "it's $a.py", "a\n'\\\xe9.py", "a" * 200])
def test_a_shell_reads_the_next_command_back(tree, name):
    run = tree.write({name: calls(1)}).run("--exclude", "--jobs", "--check", "--", name)
    words = run.stderr.splitlines()[-1].partition(": jaxfix ")[2]
    read = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {words}"], text=True).split("\0")[:-1]
    assert read[3:5] == ["--exclude", "--jobs"] and "+++ " in tree.run(*read, jax=None).stdout


@pytest.mark.parametrize("name", ["-", "."])
def test_a_baseline_needs_a_files_name(tree, name):
    assert (tree.run("--write-baseline", name).status, tree.files()) == (2, {})


def test_errors_come_before_warnings_in_the_summary(tree):
    lines = tree.write({"a.py": calls(1, 2), "b.py": STUCK}).run("--check").stderr.splitlines()
    assert lines[-4:-2] == [
        "1 error that would stop the program: removed-name (1).",
        "2 warnings: typed-collective (2).",
    ]
