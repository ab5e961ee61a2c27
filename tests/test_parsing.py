"""Syntax newer than the host's, and positions that stay true."""

import ast

import pytest
from harness import assert_becomes, fix
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.sources.document import decode
from jaxfix.codemods.sources.errors import SourceError
from jaxfix.codemods.sources.masking import mask_magics, mask_new_syntax
from jaxfix.codemods.sources.parsing import parse

# Each has the name `mark` exactly where Python would evaluate it.
SNIPPETS = [
    "type Pair[T] = tuple[T, mark]",
    "type Plain = mark",
    "type Long[\n    T,\n    U: mark,\n] = T",
    "def f[T: (int, mark), *Ts, **P](x: T) -> T: return x",
    "async def f[\n    T = mark,  # default\n](x): pass",
    "class A[T]: x = mark",
    "class A[T: mark](B): pass",
    'x = f"{"#".join(["a", f"{mark}"])}"',
    "x = f'{mark!r:>{width}}' 'tail' f'{{literal}}'",
    'x = ("é"  # note\n  f"""line\n{mark=} {y:{w}.{p}}""")',
    'x = f"{\n    mark  # why\n}"',
    r'x = f"\N{DASH} {"\n".join(mark)}" rf"\{y}"',
    "x = f'{a != b} {(lambda: mark)()} {d['k']:%H:%M}'",
    "x = f'{y:{mark}}'",
    "x = f'{y, mark}'",
    'x = t"hello {mark}"',
    "try:\n    pass\nexcept A, mark:\n    pass",
    "type = mark; print(type, 'type X = 1', b'f\"{')",
    "match mark:\n    case [a, *_] if a: pass",
]


def module_of(text):
    return Module(decode("/m.py", text.encode()))


@settings(max_examples=150)
@given(st.lists(st.sampled_from(SNIPPETS), min_size=1, max_size=5), st.sampled_from(["\n", "\r\n", "\r"]))
def test_every_name_is_found_where_it_stands(snippets, ending):
    text = "\n".join(snippets).replace("\n", ending)
    module = module_of(text)
    starts = [module.start(node) for node in module.occurrences("mark")]
    assert starts == [at for at in range(len(module.code)) if module.code.startswith(b"mark", at)]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*"{}[]()'\"\\\n#!:=, x%?", "f'", 't"', "'''", "type ", "def ", "except "])))
def test_masking_keeps_every_offset(pieces):
    code = "".join(pieces).encode()
    for masked in (mask_new_syntax(code).code, mask_magics(code)[0]):
        assert len(masked) == len(code)
    try:
        assert isinstance(module_of(code.decode()).tree, ast.Module)
    except SourceError as error:
        assert "cannot be parsed" in str(error)


def test_a_fix_inside_syntax_that_the_host_may_lack():
    assert_becomes(
        'import jax\ndef f[T: jax.numpy.DeviceArray](x): return t"{jax.tree_leaves(x["a"])}"\n',
        'import jax\ndef f[T: jax.Array](x): return t"{jax.tree_util.tree_leaves(x["a"])}"\n',
    )


@pytest.mark.parametrize("annotation", ["Literal['jax.tree_map']", "Annotated[int, 'jax.tree_map']"])
def test_strings_in_annotations_that_are_no_types(annotation):
    source = f"import jax\nx: {annotation} = 1\n"
    assert fix(source) == (source, ())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"import jax\ndef broken(:\n", "syntax error at line 2"),
        (b"import jax\n\0", "NUL"),
        ("import jax\n".encode("utf-16"), "UTF-16"),
        (b"import jax\nx = '\xe9'\n", "utf-8 at line 2"),
        (b"# coding: nope\nimport jax\n", "unknown encoding"),
        (b"# coding: hex\nimport jax\n", "not a text encoding"),
        (b"x = " + b"[" * 5000 + b"]" * 5000, "nested"),
        (b"x = a" + b" + a" * 200_000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tree, content, cause):
    run = tree.write({"bad.py": content}).run("bad.py")
    assert run.status == 2
    assert "bad.py" in run.stderr and cause in run.stderr
    assert tree.files() == {"bad.py": content}


@pytest.mark.parametrize("source", [b'x = f"{y["', b'x = f"{y\n', b"x = f'{y!r:{", b'x = t"""{a\n}'])
def test_a_file_cut_off_inside_an_f_string_is_a_syntax_error(source):
    with pytest.raises(SourceError, match="syntax error"):
        parse(source)
