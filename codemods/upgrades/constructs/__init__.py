"""Upgrades that change the shape of the code, not only a name."""

from jaxfix.codemods.checking.rule import Rule

PALLAS = "jax.experimental.pallas"
TPU, TRITON = f"{PALLAS}.tpu", f"{PALLAS}.triton"
PALLAS_CALL, GRID_SPEC = f"{PALLAS}.pallas_call", f"{PALLAS}.GridSpec"
ACCESSES = (f"{PALLAS}.load", f"{PALLAS}.store", f"{PALLAS}.swap")
ATOMICS = tuple(
    f"{PALLAS}.atomic_{name}" for name in ("add", "and", "cas", "max", "min", "or", "xchg", "xor")
)
DEVICE_ID_TYPES = (f"{PALLAS}.DeviceIdType", f"{TPU}.DeviceIdType")
REMOTE_OPERATIONS = (
    f"{PALLAS}.semaphore_signal",
    *(f"{TPU}.{name}" for name in ("semaphore_signal", "make_async_remote_copy", "async_remote_copy")),
)
PJIT = "jax.experimental.pjit.pjit"
MESH_READERS = (
    "jax.interpreters.pxla.thread_resources",
    "jax.experimental.maps.thread_resources",
    "jax.pxla.thread_resources",
)
RESOURCE_ENV = "jax.experimental.maps.ResourceEnv"
UNBLOCKED = (f"{PALLAS}.Unblocked", f"{PALLAS}.unblocked")
TREE_MAPS = (
    "jax.tree.map",
    *(f"jax.{module}tree_{word}" for module in ("", "tree_util.") for word in ("map", "multimap")),
)
LIST_ERROR = r"requires ndarray or scalar arguments, got <class '(?:list|tuple)'> at position (\d+)"
NONE_PREFIX_ERROR = r"Expected None, got|prefix pytree .* subtree of type +<class 'NoneType'>|tree-prefix of"
STATIC_ERROR = r"Jitted function has (invalid argnames|\w+_argnums=)"

_ARGUMENT_ERRORS = (
    f"{LIST_ERROR}|non-tuple sequence|dtype=arr|boolean array|batched 1D|None is not a valid"
    "|complex|0d arrays|integer|initial value|__jax_array__|scatter inputs"
)
_VALUE_ERRORS = (
    "Cannot reassign|has no setter|unsupported operand|data_fields|unhashable type|Non-hashable|overflow was"
    "|has been deleted|empty array|Only scalar|Sharding passed|attribute '(lower|trace)'|__jax_array__"
    "|immutable|can only accept axis_name|must be called before|captures constants|context mesh|out_sharding="
    "|interpret mode is supported on GPU"
)
_COMPUTE_ON = "jax.experimental.compute_on"
_INDEXING = tuple(f"jax.ops.index{suffix}" for suffix in ("", "_update", "_add", "_mul", "_min", "_max"))
_ACCESS = r"(load|store|swap|atomic_\w+)"


def _rule(
    name: str, module: str, names: tuple[str, ...], errors: str, wanted: str = "", bare: str = ""
) -> Rule:
    """`bare` is a call that a pasted fragment may make without its import."""
    wanted = wanted and f"upgrades.constructs.filters:{wanted}"
    return Rule(
        name,
        "upgrade",
        f"upgrades.constructs.{module}:check",
        words=(bare,) * bool(bare),
        names=names,
        wanted=wanted,
        errors=errors,
    )


_RETIRING = (
    _rule(
        "shard-map",
        "shard_map",
        ("jax.experimental.shard_map.shard_map",),
        r"shard_map is deprecated|shard_map\(\) got an unexpected keyword argument 'auto'",
    ),
    _rule(
        "pjit",
        "pjit",
        (PJIT,),
        r"pjit has been deprecated|pjit\(\) got an unexpected keyword argument '(in|out)_axis_resources'",
    ),
    _rule(
        "pallas-load-store",
        "pallas_memory",
        ACCESSES + ATOMICS,
        rf"pl\.{_ACCESS} is deprecated|pallas' has no attribute '{_ACCESS}'|name '{_ACCESS}' from 'jax",
    ),
    _rule("pallas-grid-spec", "pallas_grid_spec", (GRID_SPEC,), r"GridSpec is deprecated"),
    _rule(
        "index-update",
        "index_update",
        _INDEXING,
        r"'jax\.ops' has no attribute 'index|name 'index\w*' from 'jax\.ops'",
    ),
)
_ONLY_RECIPES = {  # each with the errors that it answers
    "pallas-dot": r"(pl|pallas)\.dot was|name 'dot' from 'jax",
    "pallas-repeat": r"pltpu\.repeat is deprecated|tpu' has no attribute 'repeat'|name 'repeat' from 'jax",
    "single-device-sharding": r"SingleDeviceSharding is deprecated",
    "xla-computation": r"\bxla_computation\b",
    "device-put-stacked": r"device_put_(sharded|replicated)\b",
    "random-shuffle": r"jax\.random.*\bshuffle\b|'shuffle' from 'jax",
    "colab-tpu-setup": r"colab_tpu|not the older Colab TPUs",
    "removed-attribute": r"device_buffer|Device' object is not callable|object has no attribute|^KeyError: 0",
    "array-conversion": r"Only scalar arrays|value of an empty|PRNGKey dtype|(?i:dlpack)|complex to real",
}
RULES = (
    *_RETIRING,
    *(Rule(name, "upgrade", "", errors=errors, has_recipes=True) for name, errors in _ONLY_RECIPES.items()),
    _rule(
        "mesh-context",
        "mesh_context",
        (),
        r"`with mesh:` context manager|thread_resources|ResourceEnv"
        r"|'jax\.experimental\.maps'|'maps' from 'jax|attribute '(maps|pxla)'",
        "may_hold_a_mesh",
    ),
    _rule(
        "pallas-compiler-params",
        "pallas_compiler_params",
        (PALLAS_CALL,),
        r"Unknown backend in compiler_params|unhashable type: 'dict'|[cC]ompiler.?[pP]arams"
        r"|pallas_call\(\) got an unexpected keyword argument '(num_warps|num_stages|mosaic_params)'",
        "may_pass_old_compiler_params",
        bare="pallas_call(",
    ),
    _rule(
        "block-spec-order",
        "block_spec_order",
        (f"{PALLAS}.BlockSpec",),
        r"BlockSpec|'function' object is not iterable|object of type 'function' has no len"
        r"|'tuple' object is not callable|Expected a callable value",
        "may_have_old_block_spec",
        bare="BlockSpec(",
    ),
    _rule(
        "device-id-type",
        "device_id_type",
        DEVICE_ID_TYPES + REMOTE_OPERATIONS,
        r"DeviceIdType|device_id_type is deprecated",
        "may_give_device_id_type",
    ),
    _rule(
        "compute-on-signature",
        "compute_on",
        (_COMPUTE_ON,),
        r"compute_on\(\) missing|compute_on2|'function' object does not support the context manager",
        bare="compute_on(",
    ),
    _rule("jit-device", "jit_device", ("jax.jit",), r"backend and device argument on jit", "may_place_a_jit"),
    _rule(
        "array-flags",
        "array_flags",
        (),
        r"\bjax_array\b|jax_parallel_functions_output_gda",
        "may_use_array_flags",
    ),
    Rule(
        "pallas-indexing-mode",
        "upgrade",
        "upgrades.constructs.indexing_mode:check",
        words=("indexing_mode",),
        names=UNBLOCKED,
        errors=r"\b[uU]nblocked\b|indexing_mode|Blocked.__init__",
    ),
    _rule("array-argument", "lists", (), _ARGUMENT_ERRORS, "may_pass_a_list")._replace(has_recipes=True),
    _rule("old-value", "old_values", (), _VALUE_ERRORS, "may_rely_on_old_values"),
    _rule("tree-prefix", "tree_prefix", TREE_MAPS, NONE_PREFIX_ERROR, "may_map_over_none"),
    _rule("static-arguments", "static_arguments", (), STATIC_ERROR, "may_name_a_lost_parameter", "_arg"),
    _rule(
        "xla-flags", "xla_flags", (), "Unknown flags? in XLA_FLAGS", "may_set_an_unknown_flag", "XLA_FLAGS"
    ),
)

# The names, and `name(keyword=)` pairs, that these rules answer for. A name covers its attributes too.
HANDLED: frozenset[str] = frozenset(
    {
        *(name for rule in _RETIRING for name in rule.names),
        *MESH_READERS,
        RESOURCE_ENV,
        *DEVICE_ID_TYPES,
        *UNBLOCKED,
        f"{PALLAS}.BlockSpec(indexing_mode=)",
        *(f"{name}(device_id_type=)" for name in REMOTE_OPERATIONS),
        *(f"{PALLAS_CALL}({keyword}=)" for keyword in ("num_warps", "num_stages", "mosaic_params")),
        f"{_COMPUTE_ON}.compute_on(compute_type=)",
        f"{_COMPUTE_ON}.compute_on2",
        "jax.jit(backend=)",
        "jax.jit(device=)",
        "jax.jax_array",
        "jax.config.jax_array",
        "jax.config.jax_parallel_functions_output_gda",
    }
)
