"""Find out at what precision the device multiplies float32 matrices, which on accelerators is lower than float32."""

import jax
import jax.numpy as jnp
import numpy as np

# For each format, a bound on the error with which it holds a number from 1 to 2.
_MOST_ERRORS = {"float32": 2**-21, "three passes of bfloat16": 2**-14, "tensorfloat32": 2**-10}
_SIDE = 128  # XLA may compute a smaller product without its matrix units


def matmul_precision() -> str:
    """The format to which a float32 matrix product rounds its inputs, on this device and with JAX's current settings.

    It is measured, by multiplying a matrix by the identity.
    """
    values = np.random.default_rng(0).uniform(1, 2, (_SIDE, _SIDE)).astype(np.float32)
    product = jax.jit(jnp.matmul)(*jax.device_put((values, np.eye(_SIDE, dtype=np.float32))))
    error = np.abs(jax.device_get(product) - values).max()
    return next((name for name, most in _MOST_ERRORS.items() if error <= most), "bfloat16")
