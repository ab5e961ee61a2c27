"""--docs: examples in docstrings, Markdown and reST."""

import json

import pytest
from harness import code
from samples import notebook

OLD, NEW = "jax.tree_map", "jax.tree_util.tree_map"

PAGES = {
    "a.md": """
        Call KEPT, é:

        1. First

           ```python
           import jax

           y = USED(abs, x)
           ```

        ```text
        KEPT(abs, x)
        ```

        ```py
        KEPT(<function>, x)
        ```

        ~~~pycon
        >>> for x in xs:
        ...     USED(abs, x)
        ...
        KEPT
        ~~~
    """,
    "a.rst": """
        .. code-block:: python
           :linenos:

           import jax
           USED(abs, x)

        .. note::

           KEPT

           Like this::

              USED(abs, x)

        .. code:: bash

           KEPT
    """,
    "a.py": '''
        """KEPT does this.

        >>> import jax
        >>> USED(
        ...     abs, [-1])
        [1]
        """

        TEMPLATE = """
        >>> KEPT(abs, x)
        """


        class A:
            def f(self):
                """Example::

                    import jax
                    USED(abs, x)
                """
    ''',
}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("name", PAGES)
def test_only_examples_change(tree, name, newline):
    page = code(PAGES[name]).replace("KEPT", OLD).replace("\n", newline)
    assert tree.write({name: page.replace("USED", OLD).encode()}).findings() == []
    lines = enumerate(page.splitlines(), 1)
    wanted = [(number, line.index("USED") + 1) for number, line in lines if "USED" in line]
    assert [(finding["line"], finding["column"]) for finding in tree.findings("--docs")] == wanted
    assert tree.run("--docs").status == 0
    assert tree.read(name) == page.replace("USED", NEW)


def test_a_doctest_has_imports_of_its_own(tree):
    source = '''
        import jax
        import numpy as np


        def f(x):
            """
            >>> import jax.numpy as np
            >>> from jax.ops import index_update
            >>> index_update(np.ones(2), 0, 1)
            """
            return jax.tree_map(np.DeviceArray, x)
    '''
    tree.write({"a.py": source}).run("--docs", "--select", "moved-name,index-update")
    after = code(source).replace(OLD, NEW).replace("    >>> from jax.ops import index_update\n", "")
    assert tree.read("a.py") == after.replace("index_update(np.ones(2), 0, 1)", "np.ones(2).at[0].set(1)")


def test_the_summary_mentions_stale_examples(tree):
    example = f"```python\nimport jax\n{OLD}(abs, x)\n```\n"
    tree.write({"a.py": f"import jax\n{OLD}(abs, 1)\n", "README.md": example, "CHANGELOG.md": example})
    assert "Examples in README.md look stale" in tree.run("--check").stderr
    assert "stale" not in tree.run("--docs").stderr
    assert (tree.read("README.md"), tree.read("CHANGELOG.md")) == (example.replace(OLD, NEW), example)


def test_a_doctest_gets_its_import_and_keeps_its_prompts(tree):
    source = '''
        import os


        def f(x):
            """
            >>> y = 1
            >>>
            >>> USED(abs, y)
            """
    '''
    tree.write({"a.py": source.replace("USED", OLD)}).run("--docs")
    assert tree.read("a.py") == code(source).replace("USED", f"import jax\n    >>> {NEW}")


def test_each_example_keeps_the_import_that_it_repeats(tree):
    page = "```python\nfrom jax.config import config\nconfig.config_with_absl()\n```\n" * 2
    tree.write({"a.md": page}).run("--docs")
    assert tree.read("a.md") == page.replace("jax.config", "jax")


def test_one_helper_serves_cells_that_import_again(tree):
    page = "```python\nimport jax\njax.device_put_replicated(1, jax.devices())\n```\n" * 3
    tree.write({"a.md": page}).run("--docs")
    assert tree.read("a.md").count("def _device_put_replicated") == 1
    assert tree.read("a.md").count("import jax") == 3


def test_a_timed_line_is_fixed_with_its_import(tree):
    page = "```python\nfrom jax import tree_multimap\n```\n\n```py\n%timeit tree_multimap(abs, x)\n```\n"
    assert tree.write({"a.md": page}).run("--docs", "a.md").status == 0
    assert tree.read("a.md") == page.replace("jax import", "jax.tree_util import").replace("multimap", "map")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "```python\n{0}\n{1}(f, x, y)\n```\n\n```python\n{1}(f, <x>)\n```\n"),
        ("a.py", '{0}\n{1}(f, x, y)\ndef f():\n    """\n    ```\n    {1}(f, <x>)\n    ```\n    """\n'),
        ("a.ipynb", notebook("{0}\n{1}(f, x, y)", "%prun {1}(f, x)").decode()),
    ],
    ids=["page", "docstring", "magic"],
)
@pytest.mark.parametrize(
    ("old", "kept"),
    [
        ("from jax import tree_multimap", "import tree_map as tree_multimap"),
        ("from jax.ops import index_update", "import index_update"),
    ],
)
def test_code_that_is_not_read_keeps_its_import(tree, name, text, old, kept):
    run = tree.write({name: text.replace("{0}", old).replace("{1}", old.split()[-1])}).run("--docs", name)
    assert run.status != 2 and kept in tree.read(name)


def test_a_cell_that_is_meant_to_fail_is_left_to(tree):
    failing = "jnp.sum([1, 2])"
    book = json.loads(notebook("import jax.numpy as jnp", f"print({failing})", "jnp.sum(", failing))
    for cell in book["cells"][2:4]:
        cell["metadata"] = {"tags": ["raises-exception"]}
    page = f"```{{code-cell}} python\n:tags: [raises-exception]\n\n{failing}\n```\n```py\n{failing}\n```\n"
    found = tree.write({"a.ipynb": json.dumps(book), "a.md": page}).findings("--docs")
    assert [(finding["cell"], finding["line"]) for finding in found] == [(5, 1), (None, 7)]


def test_a_cell_keeps_no_blank_line_of_a_removed_import(tree):
    unused = "from jax.config import config\n"
    tree.write({"a.ipynb": notebook("import jax", unused, f"{unused}\nx = 1")}).run()
    assert [cell["source"] for cell in json.loads(tree.read("a.ipynb"))["cells"][2:]] == [[], ["x = 1"]]


def test_a_first_import_goes_below_code_that_is_not_read(tree):
    use = "jax.ops.index_update(a, 0, 1)"
    files = {"a.md": f"```\n$ pip x\n```\n```py\n{use}\n```\n", "a.ipynb": notebook("f(", f"!pip x\n{use}")}
    assert tree.write(files).run("--docs").status == 0
    assert "```py\nimport jax.numpy as jnp\n" in tree.read("a.md")
    assert '"!pip x\\n", "import jax.numpy as jnp\\n"' in tree.read("a.ipynb")
