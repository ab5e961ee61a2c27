"""Options, `[tool.jaxfix]`, the target release and ignore comments."""

import codecs

import pytest
from harness import Tree
from samples import IMPORT, call, calls, fixed

OLD = "import jax\njax.tree_map\n"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (
            {
                "pyproject.toml": '[tool.jaxfix]\ntarget-jax = "0.6.2"',
                "uv.lock": '[[package]]\nname = "jax"\nversion = "0.8.2"',
            },
            "0.6.2 (from pyproject.toml)",
        ),
        (
            {"requirements.txt": "jax>=0.4", ".venv/lib/python3.12/site-packages/jax-0.9.0.dist-info/x": ""},
            "0.9.0 (from the installed JAX)",
        ),
        ({"pyproject.toml": '[tool.jaxfix]\ntarget-jax = "0.10"'}, "0.10.2 (from"),
        ({"pyproject.toml": codecs.BOM_UTF8 + b'[tool.jaxfix]\r\ntarget_jax = "v0.6.2"\r\n'}, "0.6.2 (from"),
        ({"pyproject.toml": '[tool.JaxFix]\ntarget-jax = "0.6.2"'}, "0.6.2 (from"),
        ({"requirements.txt": "jax==9.0.0"}, "9.0.0 (from requirements.txt), treated as"),
    ],
)
def test_the_summary_says_which_release_and_why(tree, monkeypatch, files, said):
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(variable, raising=False)
    assert f"Target: JAX {said}" in tree.write(files | {"a.py": ""}).run(jax=None).stderr


def test_sub_projects_have_their_own_settings(tree):
    tree.write({"old/a.py": OLD, "new/a.py": OLD, "new/skipped/b.py": OLD})
    tree.write({"pyproject.toml": '[tool.jaxfix]\ntarget-jax = "0.3.0"', "old/pyproject.toml": "[project]"})
    tree.write({"new/pyproject.toml": '[tool.jaxfix]\ntarget-jax = "0.12"\nexclude = ["skipped"]'})
    assert [finding["path"] for finding in tree.findings(jax=None)] == ["new/a.py"]


def test_an_outer_exclusion_holds_in_a_sub_project(tree):
    tree.write(dict.fromkeys(["lib/a.py", "lib/gen/b.py", "archive/c.py"], OLD))
    tree.write(dict.fromkeys(["lib/pyproject.toml", "archive/pyproject.toml"], "[tool.jaxfix]"))
    tree.write({"pyproject.toml": '[tool.jaxfix]\nexclude = ["lib/gen", "archive"]'})
    assert [finding["path"] for finding in tree.findings(".", "archive/c.py")] == ["lib/a.py"]
    inside = Tree(tree.root / "archive")
    assert [finding["path"] for finding in inside.findings(".", "../lib", "--exclude", "../lib")] == ["c.py"]


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("exclued = []", "did you mean exclude?"),
        ("exclude = 3", "exclude: expected a list"),
        ("target-jax = 0.12", "expected text in quotes"),
        ("select = ['typed-colective']", "did you mean typed-collective?"),
        ("verify = 'touch x'", "command line only"),
        ("jobs = 0", "from 1 up"),
        ("exclude = [", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named(tree, setting, said):
    run = tree.write({"pyproject.toml": f"[tool.jaxfix]\n{setting}\n", "a.py": calls(1)}).run()
    assert run.status == 2 and "pyproject.toml" in run.stderr and said in run.stderr
    assert tree.read("a.py") == calls(1)


@pytest.mark.parametrize(
    "args",
    [
        ["--tpu", "v9"],
        ["--min-jax", "9.9"],
        ["--target", "flax"],
        ["--target", "flux==1.0"],
        ["--shard", "3/2"],
        ["--check", "--dry-run"],
        ["--check", "--verify", "true"],
        ["-", "a.py"],
        ["--explain", "nothing"],
        ["--nope"],
        [""],
        ["--select", ""],
        ["--verify", " "],
        ["--stdin-filename", ".", "-"],
        ["absent.py"],
    ],
)
def test_wrong_usage(tree, args):
    run = tree.write({"a.py": calls(1)}).run(*args)
    assert run.status == 2 and "error" in run.stderr
    assert tree.read("a.py") == calls(1)


@pytest.mark.parametrize(
    ("chip", "dtype"), [("V5e", "Float32"), ("TPU v5e", "f32"), ("v5litepod", "jnp.float32")]
)
def test_chips_and_dtypes_as_people_type_them(tree, chip, dtype):
    tree.write({"a.py": "pl.BlockSpec((100,), lambda i: i)\n"}).run(
        "--unsafe-fixes", "--tpu", chip, "--dtype", dtype
    )
    assert "(128,)" in tree.read("a.py")


@pytest.mark.parametrize(
    ("line", "is_silenced"),
    [
        ('parallel.unreduced_psum(1, "i")  # jaxfix: ignore', True),
        ('parallel.unreduced_psum(1, "i")  # noqa # jaxfix:ignore[pjit, typed-collective]', True),
        ('parallel.unreduced_psum(\n    1, "i"\n)  # jaxfix: ignore[core]', True),
        ('parallel.unreduced_psum(1, "i")  # jaxfix: ignore[pjit]', False),
        ('parallel.unreduced_psum(1, "i")  # jaxfix: ignore[Typed_Collective]', True),
        ('parallel.unreduced_psum(1, "# jaxfix: ignore")', False),
    ],
)
def test_ignore_comments(tree, line, is_silenced):
    assert bool(tree.write({"a.py": IMPORT + line}).findings()) != is_silenced


def test_what_is_searched(tree):
    skipped = [
        ".hidden/a.py",
        "env/a.py",
        "third_party/a.py",
        "out/a.py",
        "pkg/x_pb2.py",
        "gen/deep/a.py",
        "a.txt",
    ]
    searched = ["agent/env/a.py", "out.py", "pkg/gen/a.py", "pkg/kept_gen.py", "stub.pyi"]
    tree.write(dict.fromkeys([*skipped, *searched, "pkg/a_gen.py"], calls(1)))
    tree.write(
        {"env/pyvenv.cfg": "", ".gitignore": "out/\n*_gen.py\n[\n", "pkg/.gitignore": "!kept_gen.py\n"}
    )
    found = tree.findings("--exclude", "*_pb2.py", "--exclude", "./gen/")
    assert [finding["path"] for finding in found] == searched
    assert len(tree.findings("out/a.py", "third_party")) == 2


def test_stdin(tree):
    assert tree.run("-", stdin=calls(1)).stdout == fixed(1)
    assert tree.run("-", stdin=fixed(1)).stdout == fixed(1)
    tree.write({"pkg/compat.py": IMPORT})
    run = tree.run(
        "--check", "--stdin-filename", "pkg/m.py", "-", stdin="from compat import parallel\n" + call(1)
    )
    assert run.stdout.startswith("pkg/m.py:2:6: ")
    assert list(tree.files()) == ["pkg/compat.py"]


def test_the_summary_says_when_fixes_need_a_newer_jax(tree):
    run = tree.write({"a.py": calls(1), "requirements.txt": "jax>=0.4.30,<1"}).run()
    assert "The fixes need JAX 0.8.2, but requirements.txt allows 0.4.30" in run.stderr
    run = tree.write({"a.py": calls(1), "requirements.txt": "jax==0.4.30"}).run("--unsafe-fixes")
    assert tree.read("requirements.txt") == "jax==0.12.1" and "The fixes need" not in run.stderr


def test_no_fix_writes_what_the_minimum_rejects(tree):
    source = "from jax.experimental import pallas as pl\nx = pl.load(ref, (pl.ds(2, 4),))\n"
    (finding,) = tree.write({"a.py": source}).findings("--min-jax", "0.4.23")
    assert (finding["fix"], finding["reason"]) == (None, "needs-newer-jax")


def test_the_case_of_the_files_name_does_not_matter(tree):
    assert tree.write({"pyproject.TOML": '[tool.jaxfix]\nexclude = ["a.py"]', "a.py": OLD}).findings() == []
