"""What `shard_map` computed on the release that is left, it must go on computing."""

import pytest
from harness import assert_declined, assert_silent, fix

HEAD = "import functools\nimport jax\nfrom jax.experimental.shard_map import shard_map\n"
AVERAGED = "lambda w, x: jax.lax.pmean(jax.grad(loss)(w, x), 'i')"


def upgraded(tree, source, pin="0.5.3", **options):
    tree.write({"requirements.txt": f"jax=={pin}\n", "a.py": f"{HEAD}{source}\n"})
    tree.run("--select", "shard-map", **options)
    return tree.read("a.py")


@pytest.mark.parametrize(
    "source",
    [
        f"shard_map({AVERAGED}, m, a, b)",
        f"shard_map({AVERAGED}, m, a, b, True)",
        "shard_map(lambda x: jax.lax.scan(step, 0.0, x), m, a, b)",
        "def wrap(body):\n    return shard_map(body, m, a, b)",
        "shard_map(lambda x: jax.lax.pmean(x, ('i', 'j')), m, a, b)",
        f"def wrap(check):\n    return shard_map({AVERAGED}, m, a, b, check_rep=check)",
        f"options = dict(mesh=m, in_specs=a, out_specs=b)\nshard_map({AVERAGED}, **options)",
        "shard_map(lambda x: model.apply(p, x), m, a, b)",
        "@functools.partial(shard_map, mesh=m, in_specs=a, out_specs=b)\n@jax.grad\ndef f(x):\n    return x",
        "@jax.custom_vjp\ndef g(x):\n    return x\nshard_map(lambda x: g(x), m, a, b)",
    ],
)
def test_a_body_that_types_may_change_is_unchecked(tree, source):
    result = upgraded(tree, source)
    assert result.count("check_vma=False") == 1 and "check_rep" not in result


def test_plain_arithmetic_keeps_its_check(tree):
    source = (
        "def g(x):\n    return jax.numpy.tanh(x).sum()\nshard_map(lambda x: jax.lax.psum(g(x), 'i'), m, a, b)"
    )
    assert "check_vma" not in upgraded(tree, source)


def test_code_written_for_the_types_keeps_them(tree):
    result = upgraded(tree, f"shard_map({AVERAGED}, m, a, b)", pin="0.6.2")
    assert "jax.shard_map" in result and "check_vma" not in result


def test_the_old_spelling_is_mended_where_it_stays(tree):
    source = f"shard_map({AVERAGED}, m, a, b)"
    assert "m, a, b, check_rep=False)" in upgraded(tree, source, jax="0.6.2")
    assert "m, a, b, check_rep=False)" in fix(f"{HEAD}{source}\n", min_jax="0.5.3", select=["shard-map"])[0]


def test_a_gradient_of_unknown_age_is_not_moved_safely():
    assert_declined(f"{HEAD}shard_map({AVERAGED}, m, a, b)\n", "release-left-unknown")


def test_a_computed_check_is_declined():
    source = f"{HEAD}shard_map({AVERAGED}, m, a, b, check_rep=flag())\n"
    assert_declined(source, "check-not-written-out", min_jax="0.5.3")


def test_one_unchecked_call_of_a_partial_does_not_speak_for_another(tree):
    source = "s = functools.partial(shard_map, mesh=m, in_specs=a, out_specs=b)\ns(abs, check_rep=False)\n"
    assert "out_specs=b, check_vma=False)" in upgraded(tree, f"{source}s({AVERAGED})")


def test_a_gradient_behind_a_guarded_import_is_reported():
    head = "import jax\ntry:\n    from jax import shard_map\nexcept ImportError:\n"
    head += "    from jax.experimental.shard_map import shard_map\n"
    assert_declined(f"{head}shard_map({AVERAGED}, mesh=m)\n", "guarded-import", min_jax="0.5.3")
    assert_silent(f"{head}shard_map({AVERAGED}, mesh=m)\n")


def test_an_import_that_keeps_its_name_is_wrapped_at_the_projects_limit(tree):
    source = "from jax.experimental.shard_map import shard_map\n\nshard_map(body, mesh, inputs, outputs)\n"
    tree.write({"ruff.toml": "line-length = 60", "app.py": source, "test_app.py": "patch('app.shard_map')"})
    assert tree.run().status == 0 and max(map(len, tree.read("app.py").splitlines())) <= 60
