"""Spellings that a byte filter or a rewrite could misread."""

import ast

import pytest
from harness import fix

PALLAS = "from jax.experimental import pallas as pl\n"


@pytest.mark.parametrize("index_map", ["(lambda i: i)", "lambda i, /, j: (i, j)", "lambda i, n=n: i + n"])
def test_an_index_map_in_first_place_is_seen(index_map):
    after, _ = fix(f"{PALLAS}spec = pl.BlockSpec({index_map}, (128,))\n", select=["block-spec-order"])
    assert ast.dump(ast.parse(after)) == ast.dump(
        ast.parse(f"{PALLAS}spec = pl.BlockSpec((128,), {index_map})")
    )


def test_a_builtin_whose_name_is_taken_is_reached_through_its_module():
    source = "from jax.sharding import PartitionSpec as P\n\ndef f(tuple):\n    return P('x') == ('x',)\n"
    assert "return builtins.tuple(P('x')) == ('x',)" in fix(source)[0]
