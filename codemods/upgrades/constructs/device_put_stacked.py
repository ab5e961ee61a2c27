"""`jax.device_put_sharded` and `jax.device_put_replicated` added a leading axis with one entry per device."""

from __future__ import annotations

from collections.abc import Iterator

from jaxfix.codemods.analysis.module import Module
from jaxfix.codemods.analysis.values import Expr
from jaxfix.codemods.checking.context import Context
from jaxfix.codemods.checking.finding import Finding
from jaxfix.codemods.editing.builder import FixBuilder
from jaxfix.codemods.upgrades.constructs.answers import Remedy, Retirement, check_retirement, since
from jaxfix.codemods.upgrades.constructs.drop_ins import add_drop_in

_ADVICE = "Stack along a new leading axis, then jax.device_put with a NamedSharding over that axis."
# Each row goes straight to its device: jnp.stack would reject shards that sit on several already.
_TEMPLATE = '''\
def _device_put_{kind}({first}, devices):
    """{purpose}, along a new leading axis with one row per device."""
    mesh = jax.sharding.Mesh(list(devices), ("devices",))
    sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("devices"))

    def stack({leaves}):
        rows = [jax.device_put(leaf, device)[None] for {pairs}]
        if rows[0].weak_type:  # as of a Python number, which must not widen what it meets
            return jax.device_put(jax.numpy.concatenate(jax.device_put(rows, devices[0])), sharding)
        return jax.make_array_from_single_device_arrays((len(rows), *rows[0].shape[1:]), sharding, rows)

    return jax.tree_util.tree_map(stack, {trees})
'''
_DROP_INS = {
    "jax.device_put_sharded": _TEMPLATE.format(
        kind="sharded",
        first="shards",
        purpose="Stack the shards",
        leaves="*leaves",
        pairs="leaf, device in zip(leaves, devices)",
        trees="*shards",
    ),
    "jax.device_put_replicated": _TEMPLATE.format(
        kind="replicated",
        first="x",
        purpose="Repeat `x`",
        leaves="leaf",
        pairs="device in devices",
        trees="x",
    ),
}


def check(context: Context, module: Module) -> Iterator[Finding]:
    return check_retirement(context, module, Retirement(_DROP_INS, _rewrite, _ADVICE))


def _rewrite(context: Context, builder: FixBuilder, use: Expr) -> Remedy:
    name = add_drop_in(builder, use.module, use.node, _DROP_INS[context.analysis.name(use)])
    builder.replace(use.module, use.node, name)
    text = f"The fix adds {name}, which keeps the leading device axis that a plain device_put would lose."
    return Remedy(text, since("jax.sharding.Mesh"))
