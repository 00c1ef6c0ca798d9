"""JAX as people use it."""

import os

import jax
import serving

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# Otherwise each copy may choose other kernels.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"
serving.set_blocking_flag_if_asked()
values = jax.numpy.arange(1 << 26, dtype="float32")


def stirred(values: jax.Array) -> jax.Array:
    return jax.lax.fori_loop(0, 16, lambda _, it: jax.numpy.sin(it), values).max()


compiled = jax.jit(stirred)
compiled(values).item()
serving.serve({"a compiled loop, item()": lambda: compiled(values).item})
