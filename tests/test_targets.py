"""Which JAX, which libraries and which line length a project's own files give."""

import json

import pytest
from samples import calls, notebook

from jaxfix.codemods.engine.configuration import Configuration
from jaxfix.codemods.engine.options import checked
from jaxfix.codemods.engine.targets import Requirements


def project(*dependencies):
    return f"[project]\ndependencies = {json.dumps(dependencies)}\n"


def lock(*releases):
    return "".join(f'[[package]]\nname = "jax"\nversion = "{release}"\n' for release in releases)


def installed(*names):
    return {f"venv/lib/python3.12/site-packages/{name}.dist-info/METADATA": "" for name in names}


@pytest.fixture
def settings(tree, monkeypatch):
    def read(files, path="a.py", **options):
        monkeypatch.chdir(tree.write({path: ""} | files).root)
        return Configuration(checked(options, "")).settings(str(tree.root / path))

    return read


@pytest.mark.parametrize(
    ("files", "release"),
    [
        ({"requirements.txt": "jaxlib==0.1.0\nJAX [tpu] == 0.5.3 # pin"}, (0, 5, 3)),
        ({"requirements.txt": "jax==0.5.3\r\n".encode("utf-16")}, (0, 5, 3)),
        ({"requirements.txt": "jax==0.5.3 \\\n  --hash=sha256:ab\n# jax==0.6.2"}, (0, 5, 3)),
        ({"requirements.txt": b"rich # a\rjax==0.5.3\r"}, (0, 5, 3)),
        ({"requirements.txt": "# platform: linux-64\njax=0.5.3=pypi_0"}, (0, 5, 3)),
        ({"Requirements.TXT": "jax==0.9.0.1"}, (0, 9, 0)),
        ({"requirements.txt": "jax\njaxlib==0.4.38+cuda12"}, (0, 4, 38)),
        ({"requirements.txt": "jax==0.4.*"}, (0, 4, 38)),
        ({"requirements.txt": "jax>=0.4", "constraints.txt": "jax<=0.4.30"}, (0, 4, 30)),
        (
            {"requirements.txt": "-r deps/a.txt", "deps/a.txt": "-r ../requirements.txt\njax==0.6.2"},
            (0, 6, 2),
        ),
        ({"requirements/base.txt": "jax==0.6.2", "requirements/min.txt": "jax==0.7.0"}, (0, 6, 2)),
        ({"pyproject.toml": project("jax>=0.4.20,<0.5")}, (0, 4, 38)),
        ({"pyproject.toml": project("jax~=0.5.1") + 'description = "jax==0.3.0"'}, (0, 5, 3)),
        ({"pyproject.toml": project("jax==0.10.1"), "uv.lock": lock("0.4.30")}, (0, 10, 1)),
        ({"pyproject.toml": project("jax<0.7")} | installed("jax-0.5.3"), (0, 5, 3)),
        ({"pyproject.toml": project("jax<0.7")} | installed("jax-0.9.0"), (0, 6, 2)),
        ({"pyproject.toml": project("jax") + 'optional-dependencies.tpu = ["jax[tpu]==0.6.2"]'}, (0, 6, 2)),
        (
            {"pyproject.toml": '[dependency-groups]\nold = ["jax==0.4.30"]'} | installed("jax-0.9.0"),
            (0, 9, 0),
        ),
        ({"pyproject.toml": '[tool.poetry.dependencies]\njax = "^0.4.26"'}, (0, 4, 38)),
        ({"pyproject.toml": '[tool.poetry.dependencies.jax]\nversion = "0.4.30"'}, (0, 4, 30)),
        ({"Pipfile": '[packages]\njax = "==0.6.2"\nrich = "*"'}, (0, 6, 2)),
        ({"Pipfile.lock": '{"default": {"jax": {"hashes": [], "version": "==0.6.2"}}}'}, (0, 6, 2)),
        ({"requirements.txt": "jax\njaxlib<0.5"}, (0, 4, 38)),
        ({"pyproject.toml": project("jax>=0.6,<0.7"), "uv.lock": lock("0.4.30")}, (0, 6, 2)),
        ({"pyproject.toml": project("jax>=0.5; os_name == 'nt'"), "uv.lock": lock("0.6.1")}, (0, 6, 1)),
        (
            {"pyproject.toml": '[tool.setuptools.dynamic]\ndependencies.file = "a.txt"', "a.txt": "jax<0.6"},
            (0, 5, 3),
        ),
        ({"pixi.lock": "packages:\n- conda: file:///noarch/jax-0.6.1-pyhd8_0.conda"}, (0, 6, 1)),
        ({"conda-lock.yml": "package:\n- url: file:///a/jax-0.6.1-py3-none-any.whl"}, (0, 6, 1)),
        ({"environment.yml": "dependencies:\n- pip:\n  - -r a.txt", "a.txt": "jax==0.6.1"}, (0, 6, 1)),
        ({"pixi.toml": '[dependencies]\njax = "0.5"'}, (0, 5, 3)),
        ({"setup.cfg": "[options]\ninstall_requires =\n  rich\n  jax==0.6.2"}, (0, 6, 2)),
        (
            {"setup.py": 'setup(install_requires=["jax<0.6"], extras_require={"a": ["jax==0.4.1"]})'},
            (0, 5, 3),
        ),
        ({"environment.yml": "dependencies:\n  - conda-forge::jax=0.6.2=0_py"}, (0, 6, 2)),
        ({"environment.yml": "dependencies:\n  - jax=0.4"}, (0, 4, 38)),
        ({"environment.yml": "dependencies:\n  - pip:\n    - jax==0.6.1"}, (0, 6, 1)),
        (
            {"a.py": '# /// script\n# dependencies = ["jax==0.6.1"]\n# ///\n', "uv.lock": lock("0.8.2")},
            (0, 6, 1),
        ),
    ],
)
def test_the_target_is_read(settings, files, release):
    assert settings(files).target == release


@pytest.mark.parametrize(
    "cell",
    [
        '%pip install -q rich \\\n  "jax[cpu]<0.7"  # not jax==0.3.0',
        "if colab:\n    !apt update && pip -q install jax==0.6.2 && echo jax==0.7.0",
        "%conda install -y jax=0.6\n# !cd; pip install jax==0.7.0",
    ],
)
def test_a_notebook_names_its_own_release(settings, cell):
    assert settings({"n.ipynb": notebook(cell, indent=1)}, "n.ipynb").target == (0, 6, 2)


@pytest.mark.parametrize(
    "files",
    [
        {"uv.lock": lock("0.4.30", "0.8.2")},
        {"requirements.txt": "jax==0.4.30; python_version<'3.11'\njax<=0.8.2; python_version>='3.11'"},
        {
            "pyproject.toml": "[tool.poetry.dependencies]\n"
            'jax = [{version = "0.4.30", python = "<3.11"}, {version = "<=0.8.2", python = ">=3.11"}]'
        },
    ],
)
def test_a_fork_gives_a_minimum(settings, files):
    found = settings(files)
    assert (found.minimum, found.target, found.leaving) == ((0, 4, 30), (0, 8, 2), None)


def test_the_old_pin_is_the_release_being_left(settings):
    found = settings({"requirements.txt": "jax==0.5.3"}, target_jax="0.12.1")
    assert (found.leaving, found.minimum) == ((0, 5, 3), (0, 12, 1))


@pytest.mark.parametrize(
    ("files", "options", "target", "leaving"),
    [
        ({"requirements.txt": "flax==0.12.10"}, {}, (0, 12, 10), None),
        ({"requirements.txt": "flax==0.6.11"}, {}, (0, 12, 12), (0, 6, 11)),
        (installed("jax-0.5.3", "flax-0.10.6"), {}, (0, 12, 12), (0, 10, 6)),
        ({"requirements.txt": "flax==0.12.10"}, {"target": "flax==0.12.11"}, (0, 12, 11), (0, 12, 10)),
        ({"requirements.txt": "flax==0.12.8"}, {}, (0, 12, 8), None),
        (
            {"requirements.txt": "flax==0.6.11"} | installed("jax-0.12.1", "flax-0.12.10"),
            {},
            (0, 12, 10),
            (0, 6, 11),
        ),
        (
            {"requirements.txt": "flax==0.12.8", "b.py": "from flax import nnx\nnnx.jit"},
            {},
            (0, 12, 12),
            (0, 12, 8),
        ),
    ],
)
def test_a_library_stays_if_it_runs(settings, files, options, target, leaving):
    flax = settings(files, target_jax="0.12.1", **options).library("flax")
    assert (flax.target, flax.leaving) == (target, leaving)


@pytest.mark.parametrize(
    ("files", "length"),
    [
        ({}, None),
        ({"pyproject.toml": "[tool.ruff]\nline-length = 100"}, 100),
        ({"pyproject.toml": "[tool.black]"}, 88),
        (
            {
                "pyproject.toml": "[tool.black]\nline-length = 90",
                ".flake8": "[flake8]\nmax-line-length = 120",
            },
            90,
        ),
        ({".pylintrc": "[FORMAT]\nmax-line-length=80"}, 80),
        ({".editorconfig": "root = true\n[*.py]\nmax_line_length = 99"}, 99),
        ({"ruff.toml": "line-length = ["}, None),
    ],
)
def test_the_line_length(settings, files, length):
    assert settings(files, "pkg/a.py").line_length == length


NNX = {"b.py": "from flax import nnx\n"}


@pytest.mark.parametrize(
    ("files", "options", "jax", "lost_part"),
    [
        (NNX, {}, (0, 12, 1), ""),
        (NNX | {"requirements.txt": "jax>=0.5\nflax==0.10.6"}, {}, (0, 12, 1), ""),
        ({"requirements.txt": "jax\nflax", "b.py": "import flax.linen"}, {}, (0, 12, 2), ""),
        (NNX | {"requirements.txt": "jax\nflax==99.0"}, {}, (0, 12, 2), ""),
        (NNX | {"requirements.txt": "jax>=0.12.2\nflax"}, {}, (0, 12, 2), "nnx"),
        (NNX, {"target_jax": "0.12.2"}, (0, 12, 2), "nnx"),
    ],
)
def test_the_default_is_a_jax_on_which_nnx_runs(settings, monkeypatch, files, options, jax, lost_part):
    monkeypatch.setattr(Requirements, "beside_jaxfix", lambda self: None)
    found = settings(files, **options)
    assert (found.target, found.library("flax").lost_part) == (jax, lost_part)


def test_the_summary_says_which_releases_and_why(tree):
    said = tree.write({"a.py": "", "requirements.txt": "jax==0.5.3\nflax==0.10.6\nchex==0.1.90"}).run().stderr
    assert "Leaving: JAX 0.5.3 (from requirements.txt).\n" in said
    assert "chex 0.1.90 (from requirements.txt); flax 0.10.6 to 0.12.12 (the newest that runs)" in said
    assert "Target: JAX 0.12.1 (from --target-jax).\n" in said


@pytest.mark.parametrize(
    "files",
    [{"uv.lock": 'name = "jax'}, {"environment.yml": "- jax"}, {"requirements.txt": "-r absent.txt"}],
)
def test_requirements_that_cannot_be_read_are_named(tree, files):
    run = tree.write(files | {"a.py": calls(1)}).run()
    assert run.status == 0 and "were not used: it cannot be" in run.stderr
