"""Low-level names: where they are found, how they are rewritten, and when they are left."""

import pytest
from harness import assert_becomes, assert_declined, assert_silent, code, fix

from jaxfix.codemods.catalogue.collectives import SPELLINGS
from jaxfix.codemods.engine.registry import RULES

ONLY = {"select": ["typed-collective"]}
HEAD = "import functools\nimport jax\nfrom jax import lax\n"
PRIVATE = HEAD + "from jax._src.lax import parallel\n"


def in_body(statements, options="in_specs=jax.P('a')", head=PRIVATE):
    lines = "".join(f"    {line}\n" for line in code(statements).splitlines())
    return f"{head}\n\n@jax.shard_map(out_specs=jax.P(), {options})\ndef body(x):\n{lines}"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("parallel.unreduced_pmin(x=x, axis_name='a')", "lax.pmin(x=x, axis_name='a')"),
        ("parallel.preduced(*args, **options)", 'lax.pcast(*args, **options, to="reduced")'),
        ("parallel.all_gather_reduced(x, 'a', is_async=False)", "lax.all_gather(x, 'a', to='reduced')"),
        ("parallel.unreduced_psum_scatter(x, 'a', is_async=False)", "lax.psum_scatter(x, 'a')"),
        ("parallel.unreduced_psum(x, 'a', False)", "lax.psum(x, 'a')"),
        ("parallel.unreduced_psum_p.bind(x, axes=('a',))", "lax.psum(x, ('a',))"),
        (
            "functools.partial(parallel.psum_invariant_p.bind, axes=('a',))",
            "functools.partial(lax.psum, axis_name=('a',))",
        ),
        (
            "functools.partial(parallel.pvary, axis_name='a')",
            "functools.partial(lax.pcast, axis_name='a', to='varying')",
        ),
        ("{'sum': parallel.unreduced_psum}", "{'sum': lax.psum}"),
        ("parallel.psum_invariant(x, 'a')", "lax.psum(x, 'a')"),
        ("parallel.unreduced_psum(parallel.unreduced_psum(1, 'a'), 'a')", "lax.psum(lax.psum(1, 'a'), 'a')"),
    ],
)
def test_rewritten(before, after):
    assert_becomes(f"{PRIVATE}y = {before}\n", f"{HEAD}y = {after}\n", **ONLY)


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("parallel.all_gather_reduced(x, 'a', is_async=True)", "is-async"),
        ("parallel.all_gather_reduced(x, 'a', is_async=overlap)", "is-async"),
        ("parallel.all_gather_reduced(x, 'a', **{'is_async': False})", "is-async"),
        ("parallel.psum_invariant_p.bind(x, z, axes=('a',), axis_index_groups=None)", "other-arguments"),
        ("parallel.psum_invariant_p.bind", "other-arguments"),
        ("parallel.unreduced_psum(x, 'a', True)", "other-arguments"),
        ("(total := parallel.unreduced_psum)(x, 'a', False)", "other-arguments"),
        ("parallel.unreduced_psum(x, 'a', unreduced_kind='sum')", "other-arguments"),
        ("{f.__name__: f for f in (parallel.pvary, parallel.preduced)}", "function-identity"),
        ("op is parallel.pvary", "function-identity"),
        (
            "parallel.all_gather_reduced_p.bind("
            "x, all_gather_dimension=0, axis_name=('a',), axis_size=lax.axis_size('b'), tiled=True)",
            "other-arguments",
        ),
    ],
)
def test_reported(expression, reason):
    assert_declined(f"{PRIVATE}y = {expression}\n", reason, **ONLY)


@pytest.mark.parametrize(
    "statement",
    [
        "y = eqn.primitive is parallel.psum_invariant_p",
        "rules = {parallel.unreduced_psum_p: 1}",
        "y = lax.psum_p.bind(x, axes=('a',), axis_index_groups=None)",
        "y = lax.pcast(x, 'a', to='varying') if hasattr(lax, 'pcast') else lax.pvary(x, 'a')",
        "try:\n    from jax.lax import pvary\nexcept ImportError:\n    pvary = None",
        "if jax.__version_info__ < (0, 8, 2):\n    y = parallel.pvary(x, 'a')",
    ],
)
def test_silent(statement):
    assert_silent(f"{PRIVATE}{statement}\n", **ONLY)


@pytest.mark.parametrize(
    ("name", "too_old", "first"),
    [
        ("pvary", "0.8.1", "0.8.2"),
        ("all_gather_invariant", "0.9.2", "0.10.0"),
        ("unreduced_pmax", "0.11.0", "0.11.1"),
    ],
)
def test_waits_for_the_public_spelling(name, too_old, first):
    source = f"{PRIVATE}y = parallel.{name}(x, 'a')\n"
    assert_silent(source, target_jax=too_old, **ONLY)
    assert "parallel" not in fix(source, target_jax=first, **ONLY)[0]


def test_a_range_of_releases():
    assert_silent(f"{PRIVATE}y = parallel.pvary(x, 'a')\n", min_jax="0.7.1", **ONLY)
    assert_declined(f"{HEAD}y = lax.pvary(x, 'a')\n", "no-public-spelling", min_jax="0.7.1", **ONLY)
    assert_declined(
        f"{HEAD}y = lax.all_gather_invariant(x, 'a')\n", "no-public-spelling", target_jax="0.9.2", **ONLY
    )


@pytest.mark.parametrize(
    "spelling", [s for s in SPELLINGS.values() if not s.is_primitive], ids=lambda s: s.qualified
)
def test_every_spelling_passes_the_filter_and_is_known_in_a_log(spelling):
    result, _ = fix(f"from {spelling.home} import {spelling.name} as old\ny = old(x, 'a')\n", **ONLY)
    assert f"{spelling.public}(x, 'a'" in result
    assert RULES["typed-collective"].answers(f"ImportError: cannot import name '{spelling.name}'")


@pytest.mark.parametrize(
    ("statements", "state"),
    [
        ("return parallel.unreduced_psum(x, 'a')", "is varying"),
        ("return parallel.unreduced_psum(1.0, 'a')", "is invarying"),
        ("return parallel.psum_invariant_p.bind(lax.psum(x, 'a') * 2, axes=('a',))", "is invarying"),
        ("return lax.pvary(jax.numpy.zeros(3) + x.sum(), 'a')", "is varying"),
        ("return parallel.vary_unreduced_cast(x, ('a', 'b'))", "is invarying"),
        ("x = lax.psum(x, 'a')\nx /= 2\nreturn parallel.unreduced_psum_scatter(x, 'a')", "is invarying"),
        ("return [parallel.unreduced_psum(v, 'a') for v in lax.pmean(x, 'a')]", "is invarying"),
        ("return {k: parallel.unreduced_psum(v, 'a') for k, v in x.items()}", "is varying"),
        (
            "table = {'sum': parallel.unreduced_psum}\nreturn table['sum'](lax.psum(x, 'a'), 'a')",
            "is invarying",
        ),
        ("return lax.map(lambda row: parallel.unreduced_psum(row, 'a'), lax.psum(x, 'a'))", "is invarying"),
        ("finish = parallel.unreduced_psum\nreturn finish(x[:, 0], 'a')", "is varying"),
        (
            "y, _ = jax.jit(lambda v: (lax.psum(v, 'a'), v))(x)\nreturn parallel.unreduced_psum(y, 'a')",
            "is invarying",
        ),
        ("return lax.scan(lambda c, _: (parallel.unreduced_psum(x, 'a'), c), 0, x)", "is varying"),
        ("y = parallel.vary_unreduced_cast(x, 'a')\nreturn lax.pvary(y, 'a')", "is a pending sum"),
        ("return lax.all_gather(lax.psum(x, 'a'), 'a', to='reduced')", "the value changes"),
    ],
)
def test_an_operand_in_another_state(statements, state):
    source = in_body(statements)
    result, findings = fix(source, **ONLY)
    reason = "changes-value" if "changes" in state else "operand-state"
    assert result == source and any(each.reason == reason and state in each.message for each in findings)


@pytest.mark.parametrize(
    "statements",
    [
        "return lax.pvary(jax.numpy.zeros(x.shape, x.dtype), 'a')",
        "return lax.pvary(x, 'b')",
        "return parallel.unreduced_psum(unknown(x), 'a')",
        "x = lax.pcast(x, 'a', to='unreduced')\nx = lax.unreduced_psum(x, 'a')\nreturn lax.pvary(x, 'a')",
        "if 'a' not in jax.typeof(x).vma:\n    x = lax.pvary(x, 'a')\nreturn x",
        "y = 0.0\nfor axis in ('a', 'b'):\n    y = lax.pvary(y, axis)\nlax.vary_unreduced_cast(y, 'a')",
        "if lazy:\n    x = lax.pcast(x, 'a', to='unreduced')\nif lazy:\n    lax.unreduced_psum(x, 'a')",
        "y = lax.pcast(x, 'a', to='unreduced')\nreturn parallel.unreduced_psum(y + y, 'a')",
    ],
)
def test_an_operand_in_the_right_or_an_unknown_state(statements):
    result, findings = fix(in_body(statements), **ONLY)
    assert all(finding.fix == "safe" for finding in findings)
    assert "parallel." not in result
    assert "pvary" not in result


def test_a_total_is_recognised_without_a_visible_body():
    source = f"{PRIVATE}def f(x, axis):\n    return parallel.unreduced_psum(lax.psum(x, axis), axis)\n"
    assert_declined(source, "operand-state", **ONLY)


def test_the_axes_of_an_outer_shard_map_are_not_in_the_inner_spec():
    inner = "lambda v: parallel.psum_invariant_p.bind(v, axes=('a',))"
    source = in_body(f"return jax.shard_map({inner}, in_specs=jax.P('b'), out_specs=jax.P('b'))(x)")
    assert "lax.psum(v, ('a',))" in fix(source, **ONLY)[0]


def test_check_vma():
    gather = "return parallel.all_gather_invariant(x, 'a')"
    unchecked = "in_specs=jax.P('a'), check_vma=False"
    assert_declined(in_body(gather, unchecked), "unchecked", **ONLY)
    assert "to='invarying'" in fix(in_body(gather, unchecked), target_jax="0.11.1", **ONLY)[0]
    assert "lax.pcast" in fix(in_body("return lax.pvary(x, 'a')", unchecked), **ONLY)[0]
    unknown = in_body("return parallel.vary_unreduced_cast(x, 'a')", "check_vma=flags.check")
    assert [finding.fix for finding in fix(unknown, **ONLY)[1]] == ["unsafe"]
    assert_declined(unknown, "check-unknown", **ONLY)


@pytest.mark.parametrize("mapped", ["jax.pmap(total, 'a')", "jax.jit(jax.pmap(lambda v: total(v), 'a'))(x)"])
def test_pmap_checks_no_types(mapped):
    total = f"{PRIVATE}def total(x):\n    return lax.psum(parallel.vary_unreduced_cast(x, 'a'), 'a')\n"
    assert_declined(f"{total}y = {mapped}\n", "unchecked", **ONLY)


def test_a_gather_of_a_total_that_is_also_returned():
    before = in_body("total = lax.psum(x, 'a')\nreturn total, parallel.all_gather_reduced(total, 'a')")
    after = in_body("total = lax.psum(x, 'a')\nreturn total, lax.all_gather(x, 'a', to='reduced')", head=HEAD)
    assert_becomes(before, after, unsafe_fixes=True, **ONLY)


def test_an_alias_takes_the_flags_of_its_calls_along():
    assert_becomes(
        f"{PRIVATE}gather = parallel.all_gather_reduced\ny = gather(x, 'a', is_async=False)\n",
        f"{HEAD}gather = functools.partial(lax.all_gather, to='reduced')\ny = gather(x, 'a')\n",
        **ONLY,
    )
    assert_declined(
        f"{PRIVATE}g = parallel.all_gather_reduced\ny = g(x, 'a', is_async=True)\n", "is-async", **ONLY
    )


def test_a_variable_for_a_primitive_goes_with_its_uses():
    assert_becomes(
        f"{PRIVATE}total_p = parallel.psum_invariant_p\ny = total_p.bind(x, axes=('a',))\n",
        f"{HEAD}y = lax.psum(x, ('a',))\n",
        **ONLY,
    )


def test_a_re_exported_module_goes_with_its_uses(tree):
    tree.write(
        {
            "compat.py": "from jax._src.lax import parallel\n\nAXIS = 'a'\n",
            "one.py": "import jax\nimport compat\ny = compat.parallel.unreduced_psum(1, compat.AXIS)\n",
            "two.py": "import jax\nfrom compat import parallel\ny = parallel.unreduced_psum(1, 'a')\n",
        }
    )
    assert tree.run().status == 0
    assert not any(b"parallel" in text for text in tree.files().values())


def test_a_re_export_that_its_module_also_calls(tree):
    tree.write(
        {
            "ops.py": """
                from jax import lax
                from jax._src.lax.parallel import unreduced_psum

                y = unreduced_psum(1, 'a')
                """,
            "user.py": "from ops import unreduced_psum\nz = unreduced_psum(2, 'a')\n",
        }
    )
    assert tree.run().status == 0
    assert tree.read("ops.py") == "from jax import lax\n\nunreduced_psum = lax.psum\n\ny = lax.psum(1, 'a')\n"


@pytest.mark.parametrize("selected", [".", "ops.py"])
def test_a_re_export_stays_while_an_importer_misuses_it(tree, selected):
    user = in_body("return ops.unreduced_psum(lax.psum(x, 'a'), 'a')", head=f"{HEAD}import ops\n")
    before = tree.write(
        {"ops.py": "from jax._src.lax.parallel import unreduced_psum\n", "user.py": user}
    ).files()
    assert tree.run(selected).status == 1
    assert tree.files() == before


def test_check_vma_set_by_a_decorator_of_the_project():
    source = PRIVATE + code("""
        def spmd(function):
            def wrapper(*args):
                return jax.shard_map(function, in_specs=jax.P("a"), out_specs=jax.P(), check_vma=False)(*args)
            return wrapper

        @spmd
        def total(x):
            return lax.psum(parallel.vary_unreduced_cast(x, "a"), "a")
        """)
    assert_declined(source, "unchecked", **ONLY)


def test_a_star_import_goes_with_its_uses():
    star = f"{HEAD}from jax._src.lax.parallel import *\n"
    assert_becomes(f"{star}y = unreduced_psum(1, 'a')\n", f"{HEAD}y = lax.psum(1, 'a')\n", **ONLY)
    assert "import *" in fix(f"{star}y = unreduced_psum(axis_index('a'), 'a')\n", **ONLY)[0]


@pytest.mark.parametrize("use", ["import jax\ny = jax.core.pvary", "from jax.core import pvary\ny = pvary"])
def test_pvary_of_the_public_core(use):
    result, _ = fix(f"{use}(x, 'a')\n")
    assert "lax.pcast(x, 'a', to='varying')" in result and "core" not in result


WRONG_KIND = in_body("return lax.pmax(lax.pcast(x.max(), 'a', to='unreduced'), 'a')", head=HEAD)


@pytest.mark.parametrize(
    "source",
    [
        f"{WRONG_KIND}with pytest.raises(ValueError):\n    body(x)\n",
        f"{WRONG_KIND}run = jax.jit(body)\nself.assertRaisesRegex(ValueError, 'kind', run, x)\n",
        f"{PRIVATE}with pytest.raises(ValueError):\n    parallel.unreduced_psum(x, 'a')\n",
    ],
)
def test_an_error_that_a_test_expects_is_left(source):
    assert_silent(source, **ONLY)


@pytest.mark.parametrize(
    "source",
    [
        f"{WRONG_KIND}body(x)\nwith pytest.raises(TypeError):\n    body()\n",
        f"{HEAD}with pytest.raises(ValueError):\n    lax.pvary(x, 'no such axis')\n",
    ],
)
def test_an_error_that_no_test_expects_is_mended(source):
    assert fix(source, **ONLY)[0] != source


@pytest.mark.parametrize(("caller", "grade"), [("test_layer.py", "safe"), ("legacy.py", "unsafe")])
def test_a_test_under_pmap_does_not_hold_back_a_name_that_has_gone(tree, caller, grade):
    layer = "import jax\ndef mean(x):\n    return jax.lax.all_gather_invariant(x, 'a').mean(0)\n"
    layer += "run = jax.shard_map(mean, in_specs=jax.P('a'), out_specs=jax.P())\n"
    tree.write({"layer.py": layer, caller: "import jax, layer\njax.pmap(layer.mean, 'a')(1)\n"})
    assert [finding["fix"] for finding in tree.findings("--select", "typed-collective")] == [grade]


def test_a_name_guessed_to_live_beside_its_siblings_in_core(tree):
    source = "import jax\nfrom jax._src.core import vary_unreduced_cast\n\nvary_unreduced_cast(x, 'i')\n"
    tree.write({"a.py": source}).run()
    assert tree.read("a.py") == "import jax\n\njax.lax.pcast(x, 'i', to='unreduced')\n"
