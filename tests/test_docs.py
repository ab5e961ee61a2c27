"""What the README and docs/ show is what the product does."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from subprocess import PIPE, STDOUT

import pytest
import real_jax
from harness import COMMAND, Tree
from manual import PAGES, ROOT, blocks, commands, mentioned
from samples import calls

from jaxfix.cli.main import main
from jaxfix.codemods.engine.options import KEYS
from jaxfix.codemods.engine.registry import RULES

OF_JAXFIX = [
    line
    for line in mentioned()
    if re.search(r"(^|\| )jaxfix ", line) and not re.search("RULE|THE CHECK", line)
]
PROJECT = {
    "train.py": "import jax\n\njax.tree_leaves([1])\n",
    "test_train.py": "def test_it():\n    import train\n",
    "job.log": "File \"train.py\", line 3\nAttributeError: module 'jax' has no attribute 'tree_leaves'\n",
    "src/a.py": calls(1),
}


@pytest.fixture
def tools(monkeypatch):
    """`python`, `pytest` and `ruff` are this environment's."""
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.mark.parametrize("line", OF_JAXFIX)
def test_commands_of_jaxfix_run(tree, tools, stand_in_jax, line):
    project = Tree(tree.root / "project").write(PROJECT)
    source, _, command = line.rpartition("| ")
    piped = subprocess.run(source, shell=True, cwd=project.root, capture_output=True).stdout
    run = project.run(*shlex.split(command.partition(" > ")[0])[1:], jax=None, stdin=piped)
    assert run.status in (0, 1) and not re.search("Warning:|Nothing in the log|Still failing", run.stderr)
    if re.search("--(run|verify)", line):
        assert re.search(r"(run|verify): passes", run.stderr), run.stderr


def test_the_guide_takes_an_old_project_to_green_tests(tree, tools):
    guide = tree.root / "guide.md"
    guide.write_text((ROOT / "docs" / "migration.md").read_text().partition("## A larger project")[0])
    script = "\n".join([f'jaxfix() {{ {shlex.join(COMMAND)} "$@"; }}', *commands([guide])])
    done = subprocess.run(script, shell=True, cwd=tree.root, stdout=PIPE, stderr=STDOUT, text=True)
    shown = blocks("text", [guide]) + blocks("diff", [guide])
    assert done.returncode == 0 and [block for block in shown if block not in done.stdout] == [], done.stdout


def test_the_files_that_are_named_exist():
    text = "".join(page.read_text() for page in PAGES)
    named = re.findall(r"(?<![\w/])(?:tools|benchmarks|tests)/[\w/-]+\.(?:py|txt)\b", text)
    assert named and [name for name in named if not (ROOT / name).exists()] == []


@pytest.mark.parametrize("table", [block for block in blocks("toml") if "[tool.jaxfix]" in block])
def test_settings_are_accepted(tree, table):
    assert tree.write({"pyproject.toml": table, "a.py": ""}).run(jax=None).status == 0


def test_the_api_example_runs(tree, monkeypatch):
    monkeypatch.chdir(tree.write({"a.py": calls(1)}).root)
    (example,) = blocks("python", [ROOT / "docs" / "api.md"])
    namespace = {}
    exec(example, namespace)
    assert "jax.lax.psum" in namespace["report"].diff


def test_the_installed_package_is_whole_and_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "benchmarks")
    )
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-compile", "--target", site, source],
        check=True,
    )
    assert {path.name.partition("-")[0] for path in site.iterdir()} == {"bin", "jaxfix"}
    for folder in ("cli", "codemods"):
        assert Tree(site / "jaxfix" / folder).files() == Tree(ROOT / folder).files()
    explained = subprocess.check_output(
        [site / "bin/jaxfix", "--explain", "pjit"], cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    )
    assert explained == (ROOT / "docs" / "rules" / "pjit.md").read_bytes()


def test_the_guide_adds_a_working_rule(tree, tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    package = shutil.copytree(ROOT / "src" / "jaxfix", site / "jaxfix")
    guide = (ROOT / "docs" / "adding-a-rule.md").read_text()
    Tree(package).write(dict(re.findall(r"(?ms)^`(codemods/\S+)`:\n\n```\w+\n(.*?)^```", guide)))
    registry = package / "codemods" / "engine" / "registry.py"
    registry.write_text(
        re.sub(r"(.*)typed_collective(.*\n)", r"\g<0>\1list_argument\2", registry.read_text())
    )
    tree.write({"a.py": "from jax import numpy as np\n\nprint(np.sum([1, 2]))\n"})
    assert "requires ndarray or scalar arguments" in real_jax.run("a.py", tree.root).stderr
    subprocess.run(
        [*COMMAND, "--select", "list-argument"],
        cwd=tree.root,
        env=os.environ | {"PYTHONPATH": str(site)},
        check=True,
    )
    assert tree.read("a.py").endswith("print(np.sum(np.array([1, 2])))\n")
    assert real_jax.assert_passes("a.py", tree.root).stdout == "3\n"


def test_every_rule_has_a_page_in_the_index():
    folder = ROOT / "docs" / "rules"
    listed = re.findall(r"(?m)^\| \[`([\w-]+)`\]", (folder / "README.md").read_text())
    assert set(listed) == set(RULES) == {page.stem for page in folder.glob("*.md")} - {"README"}


def reason_codes(path):
    """Codes reach findings by many ways, so in a file that deals in them every word with a hyphen counts."""
    text = path.read_text()
    yield from re.findall(r'(?m)(?:\breason ?= ?|Declined\(.*, )"([a-z-]+)"', text)
    if path.suffix == ".py" and re.search(r"(?i)\breason\b|Declined|Remedy|Risk", text):
        yield from re.findall(r'"([a-z]+(?:-[a-z]+)+)"', text)


def test_every_reason_code_is_explained():
    manual = "".join(page.read_text() for page in (ROOT / "docs").rglob("*.md"))
    sources = (path for path in (ROOT / "codemods").rglob("*") if path.suffix in (".py", ".toml"))
    codes = {code for path in sources for code in reason_codes(path)}
    codes -= {"other-axis", "positional-only", "conda-lock", "pip-compile"}  # words that are no reasons
    assert {"exported", "needs-judgement", "file-not-given"} <= codes
    assert sorted(code for code in codes if f"`{code}`" not in manual) == []


def test_every_option_is_documented():
    manual = (ROOT / "docs" / "command.md").read_text()
    names = {parameter.opts[-1].lstrip("-") for parameter in main.params if parameter.opts[-1][0] == "-"}
    assert set(KEYS) <= names
    assert [name for name in names if not re.search(rf"`(--)?{name}[` ]", manual)] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
