"""A fix is unsafe where something may part a check from its raise, and stays safe where nothing can."""

from textwrap import indent

import pytest
from error_context_mesh_texts import reasons, verdict

HELPERS = """\
def lazily(xs):
    return (check(y) for y in xs)
def produce(xs):
    for y in xs:
        yield check(y)
def quieten(options):
    options.strict = False
def save(x):
    open(x)
def disable():
    global STRICT
    STRICT = False
STRICT = os.getenv("STRICT")
"""
RAISE = "raise_if_error()"
SKIPPED = f"try:\n    check(x)\n    save(x)\n    {RAISE}\nexcept OSError:\n    "


def graded(block, caller=""):
    head = "def run(m, x, options):\n    with jax.set_mesh(m):\n"
    calls = "def both(x, options):\n    run(A, x, options.a)\n    run(B, x, options.b)\n"
    body = f"{HELPERS}{head}{indent(block, ' ' * 8)}\n{calls}{caller}"
    return " ".join(reasons(body)) if (found := verdict(body)) == "unsafe" else found


@pytest.mark.parametrize("made", ["(check(y) for y in x)", "map(check, (x, x))", "lazily(x)", "produce(x)"])
@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (f"ys = MADE\n{RAISE}\nreturn list(ys)", "lazy-checks"),
        (f"ys = enumerate(MADE)\n{RAISE}\nreturn ys", "lazy-checks"),
        (f"options.later.append(MADE)\n{RAISE}", "lazy-checks"),
        (f"ys = MADE\nzs = list(ys)\n{RAISE}\nreturn zs", "safe"),
        (f"ys = [y for y in zip(MADE, x)]\n{RAISE}\nreturn ys", "safe"),
        (f"a, b = MADE\n{RAISE}\nreturn a", "safe"),
    ],
)
def test_an_iterator_checks_when_it_is_consumed(made, block, expected):
    assert graded(block.replace("MADE", made)) == expected


def test_an_iterator_that_is_consumed_after_the_raise_under_a_global_mesh():
    phase = f"jax.set_mesh({{}})\nys = (check(y) for y in x)\n{RAISE}\nprint(*ys)\n"
    assert verdict(phase.format("A") + phase.format("B")) == "unsafe"


@pytest.mark.parametrize(
    ("flag", "between", "expected"),
    [
        ("options.strict", "options.strict = False", "reported"),
        ("options.strict", "quieten(options)", "flag-changes"),
        ("options['strict']", "options['strict'] = x", "reported"),
        ("options.step < 3", "options.step += 1", "reported"),
        ("STRICT", "disable()", "flag-changes"),
        ("options.strict", "options.step += 1", "safe"),
    ],
)
def test_a_flag_that_changes_between_check_and_raise(flag, between, expected):
    assert graded(f"if {flag}:\n    check(x)\n{between}\nif {flag}:\n    {RAISE}") == expected


def test_a_flag_that_changes_after_the_raise():
    block = f"if options.strict:\n    check(x)\nif options.strict:\n    {RAISE}\nquieten(options)"
    assert graded(block) == "safe"


@pytest.mark.parametrize(
    ("block", "caught", "expected"),
    [
        (f"check(x)\nsave(x)\n{RAISE}", "OSError: pass", "raise-skipped"),
        (f"options.write(check(x))\n{RAISE}", "Exception: pass", "raise-skipped"),
        (f"check(x)\nassert options\n{RAISE}", "AssertionError: pass", "raise-skipped"),
        (f"check(x)\nsave(x)\n{RAISE}", "OSError: raise", "safe"),
        (f"check(x)\nsave(x)\n{RAISE}", "JaxValueError: pass", "safe"),
        (f"save(x)\ncheck(x)\nprint(float(x.max()))\n{RAISE}\nsave(x)", "Exception: pass", "safe"),
        (f"try:\n    check(x)\n    save(x)\nfinally:\n    {RAISE}", "OSError: pass", "safe"),
    ],
)
def test_a_call_that_fails_and_is_forgiven_outside(block, caught, expected):
    assert (
        graded(block, f"if __name__ == '__main__':\n    try: both(x, y)\n    except {caught}\n") == expected
    )


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (f"{SKIPPED}pass", "raise-skipped"),
        (f"with contextlib.suppress(OSError):\n    check(x)\n    save(x)\n    {RAISE}", "raise-skipped"),
        (f"{SKIPPED}{RAISE}", "safe"),
        (f"{SKIPPED}pass\n{RAISE}", "safe"),
    ],
)
def test_a_call_that_fails_and_is_forgiven_inside(block, expected):
    assert graded(block) == expected
