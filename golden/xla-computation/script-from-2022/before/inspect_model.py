import jax
import jax.tools.colab_tpu

jax.tools.colab_tpu.setup_tpu()
jax.config.update("jax_array", True)


def hlo(f, x, n):
    return jax.xla_computation(f, static_argnums=1)(x, n).as_hlo_text()


def mix(key, x):
    if jax.config.jax_array:
        x = jax.numpy.asarray(x)
    else:
        x = jax.device_put(x)
    return jax.random.shuffle(key, x)
