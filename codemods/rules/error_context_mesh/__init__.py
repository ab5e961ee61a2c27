"""`error-context-mesh`: JAX's error state belongs to one mesh."""

from jaxfix.codemods.checking.rule import Rule

RULES = (
    Rule(
        name="error-context-mesh",
        group="core",
        check="rules.error_context_mesh.check:check",
        words=("error_check", "_error_if", "_if_error", "set_mesh", "use_mesh"),
        wanted="rules.error_context_mesh.api:is_near_a_check",
        crosses_modules=True,
        errors=(
            r"The error code state and the predicate must be on the same mesh"
            r"|context mesh .* should match the aval mesh .* for shape (Ref\{)?uint32\["
            r"|Received incompatible devices .* shape (Ref\{)?uint32\["
            r"|Received incompatible devices .* context mesh .* and ARG_SHARDING with"
            r"|Received incompatible devices .* of logical_and with shape bool\[\]"
            r"|error_checking_context\.__init__\(\)|'error_checking_context' object is not callable"
            r"|raise_if_error\(\) should not be called within a traced context"
            r"|shard_map applied to the function 'any' was given an out_specs"
            r"|performing a set/swap operation with vmapped value"
            r"|(has no attribute|cannot import name) "
            r"'(error_check(ing_context)?|set_error_if|raise_if_error)'"
            r"|No module named 'jax[\w.]*\.error_check'"
        ),
        reads_crashes=True,
    ),
)
