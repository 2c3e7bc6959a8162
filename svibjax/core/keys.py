"""Randomness that is the same on every platform and in every version.

Only raw bits are drawn from JAX, whose derived distributions may change between releases.
"""

import hashlib
import math
import warnings
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Tensor

MAX_INDEX = 2**63 - 1
_NOT_KEYS = "Examples are named by whole numbers, such as np.arange(256); for other examples, change the task's seed."


def root_key(*names: object) -> np.ndarray:
    """Two uint32 words that depend on `names` alone."""
    digest = hashlib.sha256("/".join(map(str, names)).encode()).digest()
    return np.frombuffer(digest[:8], "<u4").astype(np.uint32)


def example_key(root: Array, index: Array) -> Array:
    """The key of the example whose index is the words (high, low)."""
    key = jax.random.wrap_key_data(root, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(key, index[0]), index[1])


def random_words(key: Array, count: int) -> Array:
    """`count` uniform uint32 words. Each call is a loop to compile, so draw one block and slice it."""
    with jax.threefry_partitionable(True):
        return jax.random.bits(key, (count,), jnp.uint32)


def below(words: Array, bound: ArrayLike) -> Array:
    """Random words as integers in [0, bound). The bias is under bound / 2^32."""
    return jax.lax.rem(words, jnp.broadcast_to(jnp.asarray(bound, jnp.uint32), words.shape)).astype(jnp.int32)


def balanced_choice(root: Tensor, index: Array, count: int) -> Array:
    """One of range(count), such that each aligned run of `count` indices holds them all. `count` is below 2^16.

    Each run starts at a random choice, so that every n-th example is balanced too.
    """
    high, low = index[0] % count, index[1] % count
    place = (high * (2**32 % count) + low) % count
    start = jnp.stack([index[0] - (index[1] < place).astype(jnp.uint32), index[1] - place])
    turn = random_words(example_key(~jnp.asarray(root), start), 1)[0]
    return below(turn % count + place, count)


def _host_words(count: int, names: tuple[object, ...]) -> np.ndarray:
    """NumPy's own generators may change between releases."""
    return np.frombuffer(hashlib.shake_128("/".join(map(str, names)).encode()).digest(8 * count), "<u8")


def permutation(count: int, *names: object) -> np.ndarray:
    """A shuffle of range(count) that depends on `names` alone."""
    return np.argsort(_host_words(count, names), kind="stable")


def host_integers(bound: int, shape: tuple[int, ...], *names: object) -> np.ndarray:
    """Uniform int32 in [0, bound) that depend on `names` alone, made without a device."""
    return (_host_words(math.prod(shape), names) % np.uint64(bound)).astype(np.int32).reshape(shape)


def index_words(indices: Any) -> tuple[Any, bool]:
    """Indices as uint32 words [B, 2], high first, and whether one bare index was given.

    A traced index that is negative gets a high word above 2^31, which marks the example invalid.
    """
    if isinstance(indices, list | tuple) and any(isinstance(item, jax.core.Tracer) for item in indices):
        indices = jnp.asarray(indices)
    if isinstance(indices, jax.Array) and jax.dtypes.issubdtype(indices.dtype, jax.dtypes.prng_key):
        raise SvibjaxError(f"indices is a random key. {_NOT_KEYS}")
    traced = isinstance(indices, jax.core.Tracer)
    xp: ModuleType = jnp if traced else np
    indices = indices if traced else np.asarray(jax.device_get(indices) if isinstance(indices, jax.Array) else indices)
    if indices.shape == (2,) and indices.dtype == np.uint32:
        message = f"indices is two uint32, as a jax.random.PRNGKey is, and is read as two indices. {_NOT_KEYS}"
        warnings.warn(f"{message} For two indices, use another integer type.", stacklevel=4)
    if indices.ndim == 2 and indices.shape[1] == 2 and indices.dtype == np.uint32 and indices.size:
        if not traced and indices[:, 0].max() >= 2**31:
            raise SvibjaxError(
                f"indices holds pairs of uint32 that are no `index` field, perhaps random keys. {_NOT_KEYS}"
            )
        return indices, False
    if indices.ndim > 1 or indices.size == 0 or not np.issubdtype(indices.dtype, np.integer):
        raise SvibjaxError(
            f"indices has type {indices.dtype} and shape {indices.shape}; "
            "give one whole number below 2^63, or a flat, non-empty list of them."
        )
    flat = indices.reshape(-1)
    if not traced and not 0 <= int(flat.min()) <= int(flat.max()) <= MAX_INDEX:
        raise SvibjaxError(f"indices run from {flat.min()} to {flat.max()}; use 0 to 2^63 − 1.")
    high = flat >> 32 if flat.dtype.itemsize == 8 else -(flat < 0).astype(np.int32)
    return xp.stack([high.astype(np.uint32), flat.astype(np.uint32)], axis=1), indices.ndim == 0


def uniform(words: Array) -> Array:
    """Random words as float32 in [0, 1), the same on every platform."""
    return (words >> 8).astype(jnp.float32) * 2.0**-24
