import optax

halving = optax.maybe_update(optax.scale(0.5), should_update_fn=lambda step: step == 0)
