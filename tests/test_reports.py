"""What is printed, in each format."""

import json
import re
import shlex
import subprocess

import pytest
from harness import COMMAND, NEWEST, Tree
from samples import CROSS_FILE, IMPORT, calls, notebook

from jaxfix.codemods.engine.registry import RULES

HOSTILE = "a\x1b]0;x\x07,b:\n::error::%.py"


def test_text_is_one_line_a_finding(tree):
    run = tree.write({"a.py": IMPORT + 'x = "é😀"; parallel.unreduced_psum(1, "i")\n'}).run("--check")
    assert re.fullmatch(r"a\.py:2:11: typed-collective .+ \[safe fix\]\n", run.stdout)
    assert run.status == 1 and "Checked 1 file: 1 with a safe fix." in run.stderr


def test_json_separates_what_is_fixed_from_what_is_left(tree):
    lost = "from jax.experimental.maps import xmap\nxmap(f)\n"
    tree.write({"a.py": calls(1), "b.py": lost, "c.py": calls(1) + "("})
    report = json.loads(tree.run("--format", "json").raw)
    assert [(f["path"], f["line"], f["column"], f["fix"]) for f in report["fixed"]] == [
        ("a.py", 2, 6, "safe")
    ]
    assert [(f["path"], f["fix"]) for f in report["findings"]] == [("b.py", None)]
    assert [error["path"] for error in report["errors"]] == ["c.py"]
    assert report["version"] == 1


RELEASED_REPORT = {
    "version": 1,
    "findings": [
        {
            "path": "a.py",
            "line": 2,
            "column": 1,
            "cell": None,
            "rule": "moved-name",
            "fix": "safe",
            "related": [],
        }
    ],
    "fixed": [],
    "errors": [{"path": "b.py", "message": "cannot be parsed: syntax error at line 2: '(' was never closed"}],
    "diff": "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n import jax\n"
    "-jax.tree_leaves([1])\n+jax.tree_util.tree_leaves([1])\n",
}


def test_a_reader_of_the_first_releases_report_finds_the_same(tree):
    tree.write({"a.py": "import jax\njax.tree_leaves([1])\n", "b.py": "import jax\njax.tree_map((\n"})
    report = json.loads(tree.run("--dry-run", "--format", "json").raw)
    report["findings"] = [{key: f[key] for key in RELEASED_REPORT["findings"][0]} for f in report["findings"]]
    assert {key: report[key] for key in RELEASED_REPORT} == RELEASED_REPORT


def test_sarif(tree):
    (run,) = json.loads(tree.write({"a b/é#.py": calls(1)}).run("--check", "--format", "sarif").raw)["runs"]
    (result,) = run["results"]
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "typed-collective"
    place = result["locations"][0]["physicalLocation"]
    assert place["artifactLocation"]["uri"] == "a%20b/%C3%A9%23.py"
    assert (place["region"]["startLine"], place["region"]["startColumn"]) == (2, 6)


def test_github_annotations_are_escaped(tree):
    (line,) = tree.write({HOSTILE: calls(1)}).run("--check", "--format", "github").stdout.splitlines()
    assert line.startswith(r"::warning file=a\x1b]0;x\x07%2Cb%3A%0A%3A%3Aerror%3A%3A%25.py,line=2,col=6,")


@pytest.mark.parametrize("flags", [["--check"], ["--dry-run"], ["-i"], []])
def test_control_characters_in_a_path_stay_text(tree, flags):
    run = tree.write({HOSTILE: calls(1), f"bad{HOSTILE}": calls(1) + "("}).run(*flags, stdin="y\n")
    assert not re.search(r"[\x1b\x07]|^::", run.stdout + run.stderr, re.MULTILINE)


def test_annotations_name_files_from_the_top_of_the_checkout(tree, monkeypatch):
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tree.write({"lib/a.py": calls(1)}).root))
    assert "file=lib/a.py," in Tree(tree.root / "lib").run("--check", "--format", "github").stdout
    assert '"uri": "lib/a.py"' in Tree(tree.root / "lib").run("--check", "--format", "sarif").stdout


def test_a_diff_of_another_folder_applies_there(tree):
    tree.write({"here/x": "", "there/pyproject.toml": "", "there/lib/a.py": calls(1)})
    run = Tree(tree.root / "here").run("--dry-run", "../there/lib")
    assert run.stdout.startswith("--- a/lib/a.py\n") and f"start at {tree.root / 'there'}" in run.stderr


def test_a_closed_stream_is_no_error(tree):
    command = f"{shlex.join(COMMAND)} --target-jax {NEWEST} <&- >&- 2>&-"
    assert subprocess.call(command, shell=True, cwd=tree.write({"a.py": calls(1)}).root) == 0


def test_statistics(tree):
    run = tree.write({"a.py": calls(1, 2)}).run("--statistics")
    assert run.stdout.splitlines()[1].split() == ["typed-collective", "2", "2", "0", "0", "0"]


@pytest.mark.parametrize("name", RULES)
def test_every_rule_is_listed_and_explained(tree, name):
    assert tree.run("--explain", name).stdout.startswith(f"# {name}\n\n")
    assert re.search(rf"(?m)^{name} +{RULES[name].group} +\S", tree.run("--list-rules").stdout)


def applied(tree, edits):
    files = {edit["path"]: tree.read(edit["path"]) for edit in edits}
    for edit in reversed(edits):
        text = files[edit["path"]]
        lines = text.splitlines(keepends=True)
        start, end = (
            len("".join(lines[: edit[f"{key}line"] - 1])) + edit[f"{key}column"] - 1 for key in ("", "end_")
        )
        files[edit["path"]] = text[:start] + edit["text"] + text[end:]
    return files


@pytest.mark.parametrize(
    "files",
    [
        {"a.py": calls(1)},
        {"a.py": b"import jax\r\nx = '\xc3\xa9', jax.tree_map(\r\n  abs, 1)"},
        {"a.py": "import jax\njax.tree_map(a,\n             b)\n"},
        {"a.py": f"import jax\njax.tree_map({'a' * 50}, {'b' * 50})\n"},
        {"a.py": "import jax\nisinstance(x, (jax.numpy.DeviceArray, jax.Array))\n"},
        {"n.ipynb": notebook(calls(1), indent=1)},
        CROSS_FILE,
    ],
)
def test_a_findings_edits_are_its_fix(tree, files):
    (finding,) = tree.write(files).findings()
    expected = applied(tree, finding["edits"])
    (result,) = json.loads(tree.run("--dry-run", "--format", "sarif").raw)["runs"][0]["results"]
    changes = result["fixes"][0]["artifactChanges"]
    texts = [part["insertedContent"]["text"] for change in changes for part in change["replacements"]]
    assert texts == [edit["text"] for edit in finding["edits"]] and result["level"] == finding["severity"]
    assert json.loads(tree.run("--format", "json", "--unsafe-fixes").raw)["fixed"] == [finding]
    assert expected and expected == {name: tree.read(name) for name in expected}


def test_json_names_the_target_and_where_a_finding_ends(tree):
    tree.write({"a.py": "import jax\n(jax\n  .tree_map)\n", "requirements.txt": "jax==0.6.2\nchex==0.1.90"})
    report = json.loads(tree.run("--check", "--format", "json", jax=None).raw)
    chex = {"version": "0.1.90", "source": "from requirements.txt", "leaving": None}
    target = {"jax": "0.6.2", "source": "from requirements.txt", "minimum": "0.6.2", "leaving": None}
    assert report["targets"] == [target | {"libraries": {"chex": chex}}]
    assert [(f["line"], f["column"], f["end_line"], f["end_column"]) for f in report["findings"]] == [
        (2, 2, 3, 12)
    ]


def test_a_group_is_explained_by_its_rules(tree):
    listed = [line.split()[0] for line in tree.run("--explain", "core").stdout.splitlines()]
    assert listed == [name for name, rule in RULES.items() if rule.group == "core"]
