"""Reading logs. Each rule's tests show that its own errors lead to the right fix."""

import functools
import gzip
import io
import itertools
import json
import re
import tracemalloc

import pytest
import real_jax
from harness import scratch_tree

from jaxfix.codemods.observe.blame import culprit
from jaxfix.codemods.observe.crash_log import read_crashes

pytestmark = pytest.mark.jax

MODEL = """\
import jax


def flatten(tree):
    return jax.tree_leaves(tree)


def never_called(tree):
    return jax.tree_structure(tree)
"""
PROJECT = {
    "pkg/__init__.py": "",
    "pkg/model.py": MODEL,
    "other/__init__.py": "",
    "other/model.py": MODEL,
    "main.py": """
        from pkg import model

        try:
            model.flatten([1])
        except Exception as error:
            raise OSError("no") from error
    """,
    "test_it.py": "from pkg import model\n\n\ndef test_it():\n    model.flatten([1])\n",
}
LAUNCH = """
    import os, runpy, sys
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    runpy.run_module(sys.argv.pop(1), run_name="__main__")
"""
MENDED = MODEL.replace("jax.tree_leaves", "jax.tree_util.tree_leaves")


@functools.cache
def real_log(*command):
    """The project's crash, from a folder that is gone by the time jaxfix reads the log."""
    with scratch_tree(PROJECT | {"launch.py": LAUNCH}) as elsewhere:
        done = real_jax.run("launch.py" if command else "main.py", elsewhere.root, *command)
        return done.stdout + done.stderr


def prefixed(template, log):
    return [f"{template.format(n=n % 60)}{line}\n" for n, line in enumerate(log.splitlines())]


def timed(log):
    return [(str(1_700_000_000 + n), line) for n, line in enumerate(log.splitlines())]


def interleaved(log):
    first, second = prefixed("[rank0]: ", log), prefixed("[rank1]: ", "\n\n\n" + log.replace("pkg/", "gone/"))
    return "".join(itertools.chain(*itertools.zip_longest(first, second, fillvalue="")))


def assert_only_the_logged_use_is_fixed(tree, log, status=0):
    before = tree.write(PROJECT).files()
    run = tree.run("--from-error", "-", stdin=log)
    assert tree.files() == before | {"pkg/model.py": MENDED.encode()}, run.stderr
    assert status is None or run.status == status, run.stderr


@pytest.mark.parametrize(
    "disguise",
    [
        lambda log: log,
        lambda log: log * 3,
        lambda log: log.replace("\n", "\r\n"),
        lambda log: "".join(prefixed("2026-03-01T10:00:{n:02}.123Z [worker-3] ", log)),
        lambda log: "".join(prefixed("E0301 10:00:{n:02}.000001 1402 train.py:88] ", log)),
        lambda log: "".join(prefixed("\x1b[36m(Trainer pid=77)\x1b[0m ", log)),
        lambda log: "ERROR:root:step failed: " + log,
        lambda log: re.sub(r'"[^"]*/(pkg)/', r'"C:\\jobs\\\1\\', log),
        lambda log: re.sub(r'"[^"]*/(pkg)/', r'"/venv/lib/python3.12/site-packages/\1/', log),
        lambda log: log.replace("line 5,", "line 9,"),
        lambda log: json.dumps({"severity": "ERROR", "message": log}),
        lambda log: json.dumps({"log": json.dumps({"exc_info": log})}),
        lambda log: "".join(
            json.dumps({"log": f"{x}\n", "stream": "stderr"}) + "\n" for x in log.splitlines()
        ),
        lambda log: gzip.compress(log.encode()),
        lambda log: gzip.compress((log + "step\n" * 5000).encode())[:-12],
        lambda log: "".join(json.dumps({"jsonPayload": {"message": x}}) + "\n" for x in log.splitlines()),
        lambda log: json.dumps([{"textPayload": x} for x in log.splitlines()], indent=2),
        lambda log: json.dumps([{"@timestamp": t, "message": x} for t, x in timed(log)][::-1]),
        lambda log: "\n".join(json.dumps({"time": t, "log": x}) for t, x in timed(log)[::-1]),
        lambda log: json.dumps({"data": {"result": [{"values": timed(log)[1::2] + timed(log)[::2]}]}}),
        lambda log: json.dumps({"results": [[{"field": "@message", "value": x}] for x in log.splitlines()]}),
        lambda log: json.dumps({"cells": [{"outputs": [{"traceback": log.splitlines()}]}]}, indent=1),
        lambda log: "```\n" + json.dumps([{"textPayload": x} for x in log.splitlines()], indent=2)[:-3],
        lambda log: json.dumps({"config": 1}, indent=2) + "\n" + log,
        lambda log: log.replace(" ", "\xa0"),
        lambda log: f"failed: {log!r}",
        lambda log: "Mar  1 10:00:00 host python[12]: " + log.replace("\n", "#012"),
        lambda log: log.encode("utf-16"),
        lambda log: b"\xff\x00" * 100_000 + b"\n" + log.encode(),
    ],
)
def test_a_traceback_from_another_machine(tree, disguise):
    assert_only_the_logged_use_is_fixed(tree, disguise(real_log()))


def test_interleaved_workers(tree):
    assert_only_the_logged_use_is_fixed(tree, interleaved(real_log()), status=None)


@pytest.mark.parametrize("style", ["long", "short", "native"])
def test_pytest_formats(tree, style):
    assert_only_the_logged_use_is_fixed(tree, real_log("pytest", "--color=yes", f"--tb={style}"))


def test_ipython_format(tree):
    assert_only_the_logged_use_is_fixed(
        tree, real_log("IPython", "--quick", "--HistoryManager.enabled=False", "main.py")
    )


def test_a_cell_is_found_by_its_code(tree):
    source = "import jax\njax.tree_leaves([1])"
    log = real_log("IPython", "--quick", "--HistoryManager.enabled=False", "-c", source)
    tree.write({"n.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": source}]})})
    assert tree.run("--from-error", "-", stdin=log).status == 0
    assert "jax.tree_util.tree_leaves" in tree.read("n.ipynb")


@pytest.mark.parametrize(
    "log",
    [
        "/tmp/ipython-input-184.py in <cell line: 0>()\n----> 2 CODE\n\nAttributeError: MISSING\n",
        "[<ipython-input-3-ab1>](https://localhost:8080/#) in <cell line: 2>()\n"
        "----> 2 CODE\n\nAttributeError: MISSING\n",
        "Cell In[2], line 2\n----> <a href='cell:?line=2'>2</a> CODE\nAttributeError: MISSING\n",
        "File <command-123>, line 2\n----> 2 CODE\nAttributeError: MISSING\n",
        "<ipython-input-2-aa3>:2: DeprecationWarning: jax.tree_leaves is deprecated\n  CODE\n",
    ],
)
def test_logs_from_hosted_notebooks(tree, log):
    line = "jax.tree_leaves([1])"
    log = log.replace("CODE", line).replace("MISSING", "module 'jax' has no attribute 'tree_leaves'")
    tree.write({"n.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": f"import jax\n{line}"}]})})
    assert tree.run("--from-error", "-", stdin=log).status == 0 and line not in tree.read("n.ipynb")


def test_a_damaged_archive_is_a_clear_error(tree):
    run = tree.write({"job.log.gz": b"\x1f\x8bnot gzip at all", "a.py": ""}).run("--from-error", "job.log.gz")
    assert run.status == 2 and "job.log.gz: cannot be read" in run.stderr


@pytest.mark.parametrize(
    ("frames", "message", "blamed"),
    [
        (
            ["flax/core.py:init", "jax/_src/deprecations.py:getattr"],
            "module 'jax' has no attribute 'x'",
            "flax",
        ),
        (["numpy/__init__.py:__getattr__"], "`np.float_` was removed", None),
        (["chex/a.py:f", "numpy/__init__.py:__getattr__"], "`np.float_` was removed", "chex"),
        (["flax/a.py:f", "jax/_src/b.py:g"], "module 'scipy.linalg' has no attribute 'tril'", "jax"),
        (["jax/_src/b.py:g"], "incompatible shapes", None),
    ],
)
def test_who_is_blamed(frames, message, blamed):
    found = culprit([f"/env/site-packages/{frame}".split(":") for frame in frames], message)
    assert (found and found.package) == blamed


def test_a_blamed_library_is_named_as_it_is_installed(tree):
    info = ".venv/lib/python3.12/site-packages/old_layers-1.4.dist-info"
    tree.write(
        {f"{info}/METADATA": "Name: old-layers\nVersion: 1.4\n", f"{info}/RECORD": "oldlib/model.py,,\n"}
    )
    log = re.sub(r'"[^"]*/pkg/', '"/venv/lib/python3.12/site-packages/oldlib/', real_log())
    assert "old-layers 1.4" in tree.write(PROJECT).run("--from-error", "-", stdin=log).stderr


def test_a_fault_in_an_installed_package_is_named_and_left(tree):
    log = re.sub(r'"[^"]*/pkg/', '"/venv/lib/python3.12/site-packages/oldlib/', real_log())
    before = tree.write(PROJECT).files()
    run = tree.run("--from-error", "-", stdin=log)
    assert run.status == 1 and "installed package oldlib" in run.stderr
    assert tree.files() == before


def test_no_logged_path_leads_outside_the_given_paths(tree):
    log = re.sub(r'"[^"]*/pkg/model.py', f'"{tree.root}/app/../pkg/model.py', real_log())
    before = tree.write(PROJECT | {"app/a.py": ""}).files()
    assert tree.run("--from-error", "-", "app", stdin=log).status == 1
    assert tree.files() == before


@pytest.mark.parametrize("flag", ["--check", "--dry-run"])
def test_modes_that_write_nothing(tree, flag):
    before = tree.write(PROJECT | {"log.txt": real_log()}).files()
    run = tree.run("--from-error", "log.txt", flag)
    assert run.status == 1 and "pkg/model.py" in run.stdout and "other" not in run.stdout
    assert tree.files() == before


def attribute_error(line, source, owner, name):
    frame = f'  File "a.py", line {line}, in <module>\n    {source}\n'
    error = f"AttributeError: module '{owner}' has no attribute '{name}'\n"
    return f"Traceback (most recent call last):\n{frame}{error}"


def test_a_finding_goes_when_a_fix_replaces_its_text(tree):
    line = 'jax.lax.parallel.unreduced_psum(x, "i")'
    log = attribute_error(2, line, "jax.lax", "parallel")
    run = tree.write({"a.py": f"import jax\n{line}\n"}).run("--from-error", "-", stdin=log)
    assert run.status == 0 and "removed-name" not in run.stdout
    assert tree.read("a.py") == 'import jax\njax.lax.psum(x, "i")\n'


@pytest.mark.parametrize(("flags", "column"), [([], 31), (["--dry-run"], 21)])
def test_what_is_left_is_placed_in_the_file_on_disk(tree, flags, column):
    line = "jax.tree_leaves(x), jax.never_was"
    log = attribute_error(2, line, "jax", "tree_leaves")
    tree.write({"a.py": f"import jax\n{line}\n"})
    findings = tree.run("--from-error", "-", "--format", "json", *flags, stdin=log).findings
    assert [f["column"] for f in findings if f["rule"] == "removed-name"] == [column]


def test_a_log_with_nothing_recognised(tree):
    run = tree.write(PROJECT).run(
        "--from-error", "-", stdin="Traceback (most recent call last):\nKeyError: 3\n"
    )
    assert run.status == 1 and "Nothing in the log" in run.stderr and "nothing to fix" not in run.stderr


@pytest.mark.parametrize("noise", [b"x" * 1000, b'  File "a.py", line 1, in f\n'], ids=["one line", "frames"])
def test_memory_does_not_grow_with_the_log(noise):
    def peak(repeats):
        log = io.BytesIO(noise * repeats + b"\n" + real_log().encode())
        tracemalloc.start()
        kinds = [crash.kind for crash in read_crashes(log)]
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert "AttributeError" in kinds
        return most

    assert peak(10_000) < 2 * peak(1_000)
