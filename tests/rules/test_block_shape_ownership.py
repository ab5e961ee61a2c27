"""Where a new size is written, given who else reads the old one and who may call."""

import re
from textwrap import indent

import pytest
from block_shape_programs import HEAD, call, changed
from harness import assert_declined, fix


@pytest.mark.parametrize(
    ("definition", "size", "new"),
    [
        ("B: int = 10 * 10", "B", "B: int = 128"),
        ("A = 100\nB = A\nprint(A)", "B", "B = 128"),
        ("A, B = 100, 100", "B", "A, B = 100, 128"),
        ("T = (7, 100)\nprint(T[0])", "T[1]", "T = (7, 128)"),
        ("C = {'b': 100, 'n': 100}\nprint(C['n'])", "C['b']", "C = {'b': 128, 'n': 100}"),
        ("class C:\n    b = 100", "C.b", "b = 128"),
        ("@dataclass\nclass C:\n    a: int\n    b: int = 100\nc = C(1)", "c.b", "b: int = 128"),
        ("@dataclass\nclass C:\n    a: int\n    b: int = 200\nc = C(1, 100)", "c.b", "c = C(1, 128)"),
        (
            "class C:\n    def __init__(self, b=100):\n        self.b = b\nc = C()",
            "c.b",
            "def __init__(self, b=128):",
        ),
        ("C = {'b': 100}", "C.get('b', 1)", "C = {'b': 128}"),
        ("class C(NamedTuple):\n    a: int\n    b: int\n_, b = C(b=100, a=1)", "b", "_, b = C(b=128, a=1)"),
        (
            "class C:\n    def __init__(self):\n        self.a, self.b = 1, 100",
            "C().b",
            "self.a, self.b = 1, 128",
        ),
        ("class C:\n    def __post_init__(self):\n        self.b = 100", "C().b", "self.b = 128"),
        ("class C:\n    b = 100", "type(C()).b", "b = 128"),
        ("class C(Module):\n    b: int = field(default=100)", "C().b", "b: int = field(default=128)"),
        (
            "class A:\n    def __init__(self, b):\n        self.b = b\n"
            "class C(A):\n    def __init__(self, n):\n        super().__init__(100)",
            "C(300).b",
            "super().__init__(128)",
        ),
        ("def b():\n    return 100", "b()", "return 128"),
    ],
)
def test_a_size_with_no_other_use_is_edited_where_it_is_set(definition, size, new):
    assert changed(f"{definition}\n{call(size)}") == [new]


@pytest.mark.parametrize(
    "other",
    [
        "assert LENGTH % B == 0",
        "LENGTH = 10 * B",
        call("B", extra=", backend='triton'").replace("run", "other"),
        call("B", kernel="center").replace("run", "other"),
        call("B", grid="1", index="(0,)").replace("run", "other"),
    ],
)
def test_a_constant_with_another_use_stays(other):
    assert changed(f"B = 100\n{call('B')}{other}\n") == [
        "TPU_B = 128",
        "spec = pl.BlockSpec((TPU_B,), lambda i: (i,))",
        "steps = pl.cdiv(x.size, TPU_B)",
    ]


def test_a_default_is_mended_even_if_every_caller_in_sight_overrides_it():
    source = call("block").replace("run(x)", "run(x, block=100)") + "run(x, 300)\nrun(x, block=256)\n"
    assert changed(source) == ["def run(x, block=128):", "run(x, 512)"]


def test_an_attribute_that_unknown_objects_may_have_stays():
    source = f"class C:\n    b = 100\ndef frames(c, x):\n    return x.reshape(-1, c.b)\n{call('C.b')}"
    assert "TPU_B = 128" in changed(source)


def test_two_calls_that_each_need_a_size_of_their_own_get_different_names():
    other = call("B", dtype="jnp.int8").replace("run", "other")
    assert {"TPU_B = 128", "TPU_B_2 = 512"} <= set(changed(f"B = 100\nprint(B)\n{call('B')}{other}"))


def test_a_constant_for_kernels_in_two_modules_suits_both(tree):
    head = HEAD + "from sizes import B\n"
    tree.write(
        {"sizes.py": "B = 100\n", "a.py": head + call("B"), "b.py": head + call("B", dtype="jnp.int8")}
    )
    assert tree.run("--tpu", "v5e", "--select", "core").status == 0
    assert tree.read("sizes.py") == "B = 512\n"


def test_a_default_that_compiles_counts_though_every_caller_interprets():
    source = call(extra=", interpret=interpret").replace("run(x)", "run(x, interpret=False)")
    assert changed(source + "run(x, interpret=True)\n")


@pytest.mark.parametrize(("default", "test"), [("False", "mode"), ("'plain'", "mode == 'centred'")])
def test_every_mode_of_an_uncalled_function_must_take_the_change(default, test):
    source = call(kernel=f"center if {test} else double").replace("run(x)", f"run(x, mode={default})")
    assert_declined(HEAD + source, "shared-size")


def test_an_optional_operand_gets_the_new_size_too():
    source = """
        def kernel(x_ref, *rest):
            rest[-1][...] = x_ref[...] + rest[0][...] if len(rest) == 2 else x_ref[...]

        def run(x, bias=None):
            arrays, specs = [x], [pl.BlockSpec((100,), lambda i: i)]
            if bias is not None:
                arrays.append(bias)
                specs += [pl.BlockSpec((100,), lambda i: i)]
            steps = pl.cdiv(x.size, 100)
            out = pl.BlockSpec((100,), lambda i: i)
            return pl.pallas_call(kernel, x, grid=steps, in_specs=specs, out_specs=out)(*arrays)
    """
    assert [line.count("1024") for line in changed(source)] == [1, 1, 1, 1]


@pytest.mark.parametrize(("kernel", "is_fixed"), [("double", True), ("center", False)])
def test_the_kernel_of_a_subclass_counts(kernel, is_fixed):
    method = indent(call(kernel="self.kernel").replace("run(x)", "__call__(self, x)"), "    ")
    source = f"{HEAD}class A:\n    kernel = staticmethod(double)\n{method}"
    source += f"class B(A):\n    kernel = staticmethod({kernel})\nA()(x)\n"
    assert (fix(source)[0] != source) == is_fixed


def test_a_decorator_that_launches_the_function_it_wraps():
    wrapper = indent(call(kernel="kernel"), "    ")
    assert changed(f"def op(kernel):\n{wrapper}    return run\n@op\ndef copy(x, o):\n    o[...] = x[...]\n")


def test_a_partial_that_nothing_calls_sets_a_size():
    source = call("b").replace("run(x)", "run(x, b)") + "small = jax.jit(functools.partial(run, b=100))\n"
    assert changed(source) == ["small = jax.jit(functools.partial(run, b=128))"]


def test_an_annotation_names_the_class_that_holds_the_size():
    source = "class Config:\n    b = 100\n" + call("config.b").replace("run(x)", "run(x, config: Config)")
    assert changed(source) == ["b = 128"]


def test_a_shape_with_another_use_stays():
    source = "SHAPE = (100,)\nprint(SHAPE)\n" + call(grid="pl.cdiv(x.size, SHAPE[0])").replace(
        "(100,)", "SHAPE"
    )
    assert changed(source) == [
        "TPU_SHAPE = 128",
        "spec = pl.BlockSpec((TPU_SHAPE,), lambda i: (i,))",
        "steps = pl.cdiv(x.size, TPU_SHAPE)",
    ]


def test_a_size_written_in_a_kernel_ties_its_calls_together():
    kernel = "def ramp(x, o):\n    o[...] = pl.program_id(0) * 100 + jnp.arange(100)\n"
    narrow = call(kernel="ramp", dtype="jnp.int8").replace("run", "other")
    assert set(re.findall(r"\d{3}", "".join(changed(kernel + call(kernel="ramp") + narrow)))) == {"512"}


def test_a_parameter_of_rank_two_with_another_use_is_rounded_and_stays_in_use():
    source = call("rows, 128", grid="len(x) // rows", index="(i, 0)").replace(
        "run(x):", "run(x, rows=20):\n    assert len(x) % rows == 0"
    )
    assert changed(source)[0] == "tpu_rows = pl.cdiv(rows, 8) * 8"
