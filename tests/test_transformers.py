"""The structural edits keep comments, strings, tabs and line endings."""

import ast

import pytest

from jaxfix.codemods.analysis.project import Project
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.editing.fix import Declined, apply_edits
from jaxfix.codemods.editing.slices import Slice, dedented
from jaxfix.codemods.editing.transformers import (
    Copy,
    FillTemplate,
    LiftFunctions,
    Regroup,
    SplitFunction,
    Unwrap,
    WrapInWith,
    function_template,
)

LAYOUTS = {
    "spaces": lambda text: text,
    "tabs": lambda text: text.replace("    ", "\t"),
    "two spaces": lambda text: text.replace("    ", "  "),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "no final line break": lambda text: text.rstrip("\n"),
}
WRAP = [WrapInWith("m()")]
# Before, the start of the first and last statement, the pipeline, and after.
CASES = {
    "wrap keeps strings and comments": (
        'def f():\n    # above\n    a = """\n    x\n"""  # beside\n\n'
        "    # between\n    b = g(\n        1,\n    )\n",
        ("a =", "b ="),
        WRAP,
        'def f():\n    # above\n    with m():\n        a = """\n    x\n"""  # beside\n\n        # between\n'
        "        b = g(\n            1,\n        )\n",
    ),
    "wrap at the top level": (
        "#!/bin/sh\na = 1\n\nif b:\n    c\n",
        ("a =", "if b"),
        [WrapInWith("m()", "n()", opening="z()  # why")],
        "#!/bin/sh\nwith m(), n():\n    z()  # why\n    a = 1\n\n    if b:\n        c\n",
    ),
    "wrap between semicolons": (
        "if x:\n    a; b; c  # end\n",
        ("b",),
        WRAP,
        "if x:\n    a\n    with m():\n        b\n    c  # end\n",
    ),
    "wrap after a colon": (
        "def f():\n    if x: a; b\n    else: c\n",
        ("b",),
        WRAP,
        "def f():\n    if x:\n        a\n        with m():\n            b\n    else: c\n",
    ),
    "unwrap": (
        "def f():\n    # above\n    with m():  # header\n\n        a\n        b\n        # closing\n    c\n",
        ("with",),
        [Unwrap()],
        "def f():\n    # above\n    # header\n    a\n    b\n    # closing\n    c\n",
    ),
    "unwrap one line": ("with m(): a; b\nc\n", ("with",), [Unwrap()], "a\nb\nc\n"),
    "unwrap one item": ("with m(), n():\n    a\n", ("with",), [Unwrap(item=1)], "with m():\n    a\n"),
    "keep the elif": ("if a:\n    b\nelif c:\n    d\n", ("if a",), [Unwrap("orelse")], "if c:\n    d\n"),
    "unwrap an elif": (
        "def f():\n    if a:\n        b\n    elif c:\n        d\n    else:\n        e\n",
        ("elif",),
        [Unwrap()],
        "def f():\n    if a:\n        b\n    else:\n        d\n",
    ),
    "drop an elif": ("if a:\n    b\nelif c:\n    d\ne\n", ("elif",), [Unwrap("orelse")], "if a:\n    b\ne\n"),
    "drop the only statement": (
        "def f():\n    if a:\n        b\n",
        ("if",),
        [Unwrap("orelse")],
        "def f():\n    pass\n",
    ),
    "a block becomes a function": (
        "def f(x):\n    z\n    with m():\n        y = x\n    return y\n",
        ("with",),
        [Unwrap(), FillTemplate(function_template("g", [], ["y"], ["d"]) + "\ny = g()")],
        "def f(x):\n    z\n\n    @d\n    def g():\n        y = x\n        return y\n\n"
        "    y = g()\n    return y\n",
    ),
    "regroup": (
        "def f():\n    a\n    # about b\n    b; c\n",
        ("a", "c"),
        [Regroup(("BODY", ["t = 1", 2]), ("with m():\n    BODY", [0, 1]))],
        "def f():\n    t = 1\n    c\n    with m():\n        a\n        # about b\n        b\n",
    ),
    "split": (
        '# about f\n@d\n@e\ndef f(x, y=1):\n    """Doc."""\n\n    a\nb\n',
        ("def",),
        [SplitFunction("g", "return g(h, x, y)", decorators=1, parameters=["h"])],
        '# about f\n@d\ndef f(x, y=1):\n    """Doc."""\n    return g(h, x, y)\n\n\n'
        "@e\ndef g(h, x, y=1):\n    a\nb\n",
    ),
    "lift": (
        "# about f\ndef f():\n    a\n\n    def g():\n        b\n\n    g()\n",
        ("def f",),
        [LiftFunctions(["g"])],
        "def g():\n    b\n\n\n# about f\ndef f():\n    a\n    g()\n",
    ),
    "a definition is set off": (
        "if z:\n    z\na\nb\n",
        ("a",),
        [FillTemplate("def g():\n    BODY")],
        "if z:\n    z\n\n\ndef g():\n    a\n\n\nb\n",
    ),
}


def opened(tree, source):
    project = Project([str(tree.write({"a.py": source.encode()}).root)])
    return project.load(str(tree.root / "a.py")), FixBuilder(project)


def statement(module, start):
    statements = (node for node in ast.walk(module.tree) if isinstance(node, ast.stmt))
    return next(node for node in statements if module.text(node).startswith(start))


def result(module, builder):
    return apply_edits(module.code, builder.build().edits).decode()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("before", "starts", "pipeline", "after"), CASES.values(), ids=CASES)
def test_a_pipeline_keeps_the_layout(tree, layout, before, starts, pipeline, after):
    module, builder = opened(tree, layout(before))
    builder.transform(module, [statement(module, start) for start in starts], *pipeline)
    assert result(module, builder) == layout(after)


def test_changes_inside_one_another_compose_in_any_order(tree):
    module, builder = opened(tree, "with a():\n    with b():\n        x = old(1)\n")
    builder.transform(module, [statement(module, "with a")], WrapInWith("c()"))
    builder.wrap(module, statement(module, "x").value, "put(", ")")
    builder.replace(module, module.occurrences("old")[0], "new")
    builder.transform(module, [statement(module, "with b")], Unwrap())
    assert result(module, builder) == "with c():\n    with a():\n        x = put(new(1))\n"


def test_edits_can_be_meant_for_the_copy_alone(tree):
    module, builder = opened(tree, "def f():\n    old\n")
    builder.replace(module, module.occurrences("old")[0], "new")
    builder.transform(module, module.tree.body, Copy(Slice(module, module.tree.body).parsed()))
    assert result(module, builder) == "def f():\n    old\n\n\ndef f():\n    new\n"


def test_an_expression_is_dedented_but_for_its_strings():
    assert dedented('f(\n        """\n    a""",\n    )', "    ") == 'f(\n    """\n    a""",\n)'


def test_code_too_deep_for_libcst_is_declined(tree):
    module, builder = opened(tree, f"x = {'-' * 150}1\n")
    with pytest.raises(Declined) as caught:
        builder.transform(module, module.tree.body, *WRAP)
    assert caught.value.reason == "too-deep"
