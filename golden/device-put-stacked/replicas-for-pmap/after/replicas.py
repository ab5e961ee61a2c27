import jax


def _device_put_replicated(x, devices):
  """Repeat `x`, along a new leading axis with one row per device."""
  mesh = jax.sharding.Mesh(list(devices), ("devices",))
  sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("devices"))

  def stack(leaf):
    rows = [jax.device_put(leaf, device)[None] for device in devices]
    # A Python number must not widen what it meets.
    if getattr(rows[0], "weak_type", False):
      return jax.device_put(jax.numpy.concatenate(jax.device_put(rows, devices[0])), sharding)
    return jax.make_array_from_single_device_arrays((len(rows), *rows[0].shape[1:]), sharding, rows)

  return jax.tree_util.tree_map(stack, x)


def device_put_sharded(shards, devices):
  """Stack the shards, along a new leading axis with one row per device."""
  mesh = jax.sharding.Mesh(list(devices), ("devices",))
  sharding = jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("devices"))

  def stack(*leaves):
    rows = [jax.device_put(leaf, device)[None] for leaf, device in zip(leaves, devices)]
    # A Python number must not widen what it meets.
    if getattr(rows[0], "weak_type", False):
      return jax.device_put(jax.numpy.concatenate(jax.device_put(rows, devices[0])), sharding)
    return jax.make_array_from_single_device_arrays((len(rows), *rows[0].shape[1:]), sharding, rows)

  return jax.tree_util.tree_map(stack, *shards)


def replicate(params):
  return _device_put_replicated(params, jax.local_devices())


def scatter(batches, devices):
  return device_put_sharded(batches, devices=devices)
