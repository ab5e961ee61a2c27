import optax

halving = optax.conditionally_transform(optax.scale(0.5), should_transform_fn=lambda step: step == 0)
