"""Random numbers that are the same on every platform and with every version of JAX and NumPy.

Only raw bits are drawn from JAX, as "words" (uint32 values), because `jax.random.randint` and JAX's other distributions
may change between releases. `below` and `uniform` turn the words into integers and floats.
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
_LONGEST_RANGE = 2**24  # a longer one would take seconds and gigabytes only to be listed
_NOT_KEYS = "Examples are named by whole numbers, such as np.arange(256); for other examples, change the task's seed."


def root_key(*names: object) -> np.ndarray:
    """Hash `names` into a root key, from which examples' keys are derived: a Threefry key's data, as uint32 [2]."""
    digest = hashlib.sha256("/".join(map(str, names)).encode()).digest()
    return np.frombuffer(digest[:8], "<u4").astype(np.uint32)


def example_key(root: Array, index: Array) -> Array:
    """Derive the random key of one example from its task's root key and its index.

    Nothing else enters the key, so an example does not depend on the batch or the device that it is sampled in.

    Args:
        root: The task's `root_key`, uint32 [2].
        index: The example's 64-bit index as uint32 [2]: its upper 32 bits, then its lower. A sampler is given it in
            this form.

    Returns:
        A typed JAX key, which is Threefry whatever JAX's default generator is. Pass it to `random_words`.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.tasks import example_key, random_words
        >>> root = svibjax.make("svib/dsprites/S-A").root_key
        >>> key = example_key(root, np.array([0, 7], np.uint32))  # the key of example 7
        >>> random_words(key, 4).shape
        (4,)
    """
    key = jax.random.wrap_key_data(root, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(key, index[0]), index[1])


def random_words(key: Array, count: int) -> Array:
    """Draw uniformly random uint32 words, which `below` and `uniform` turn into integers and floats.

    Each call adds a loop to the program that XLA must compile, so draw one block of words and slice it.

    Args:
        key: A key from `example_key`, or one derived from such a key with `jax.random.fold_in`.
        count: How many words to draw. It sets a shape, so it cannot be traced.

    Returns:
        uint32 [count]. The words do not depend on the platform or on the flag `jax_threefry_partitionable`.

    Examples:
        >>> import jax
        >>> from svibjax.tasks import below, random_words, uniform
        >>> words = random_words(jax.random.key(0), 7)
        >>> color, positions = below(words[0], 4), uniform(words[1:].reshape(3, 2))
        >>> color.shape, positions.shape
        ((), (3, 2))
    """
    with jax.threefry_partitionable(True):
        return jax.random.bits(key, (count,), jnp.uint32)


def below(words: Array, bound: ArrayLike) -> Array:
    """Turn random words into uniform integers in [0, bound). This is svibjax's `randint`.

    Use it in place of `jax.random.randint`, whose values may change between JAX releases. The result is each word
    modulo `bound`, so the relative bias is under bound / 2^32.

    Args:
        words: uint32 of any shape, from `random_words`. Use each word only once.
        bound: The exclusive upper limit, at least 1. It may be traced, and may be an array that broadcasts to the shape
            of `words`.

    Returns:
        int32, with the shape of `words`.

    Examples:
        Roll five dice:

        >>> import jax
        >>> from svibjax.tasks import below, random_words
        >>> dice = 1 + below(random_words(jax.random.key(0), 5), 6)
        >>> dice.tolist()
        [4, 1, 1, 6, 4]
    """
    return jax.lax.rem(words, jnp.broadcast_to(jnp.asarray(bound, jnp.uint32), words.shape)).astype(jnp.int32)


def balanced_choice(root: Tensor, index: Array, count: int) -> Array:
    """Choose an integer in [0, count) for the example `index`, so that all choices are equally frequent.

    The indices are cut into consecutive runs of `count`, and each run holds every choice once. Each run starts its
    cycle at a random choice, so that a subset such as every n-th example is balanced too. `count` must be below 2^16.
    `root` and `index` are as for `example_key`.
    """
    high, low = index[0] % count, index[1] % count
    place = (high * (2**32 % count) + low) % count
    start = jnp.stack([index[0] - (index[1] < place).astype(jnp.uint32), index[1] - place])
    turn = random_words(example_key(~jnp.asarray(root), start), 1)[0]
    return below(turn % count + place, count)


def _host_words(count: int, names: tuple[object, ...]) -> np.ndarray:
    """Hash `names` into `count` uint64 words. NumPy's generators are avoided: they may change between releases."""
    return np.frombuffer(hashlib.shake_128("/".join(map(str, names)).encode()).digest(8 * count), "<u8")


def permutation(count: int, *names: object) -> np.ndarray:
    """A random permutation of range(count) that depends on `names` alone."""
    return np.argsort(_host_words(count, names), kind="stable")


def host_integers(bound: int, shape: tuple[int, ...], *names: object) -> np.ndarray:
    """Uniform int32 in [0, bound) that depend on `names` alone. They are computed in NumPy, without a device."""
    return (_host_words(math.prod(shape), names) % np.uint64(bound)).astype(np.int32).reshape(shape)


def index_words(indices: Any) -> tuple[Any, bool]:
    """Check the example indices that a user gave, and split each 64-bit index into two uint32 words.

    A negative index raises an error. If it is traced it cannot, so its upper word becomes 2^31 or more, which marks the
    example as invalid.

    Returns:
        The words as uint32 [B, 2], with the upper 32 bits first, and whether a single index was given in place of a
            list.
    """
    if isinstance(indices, range) and indices[_LONGEST_RANGE:]:
        raise SvibjaxError(f"indices is a range of more than {_LONGEST_RANGE:,} examples; take them in batches.")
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
    """Turn random words into uniform floats in [0, 1), which are exactly the same on every platform.

    Args:
        words: uint32 of any shape, from `random_words`. The top 24 bits of each word are used.

    Returns:
        float32, with the shape of `words`.

    Examples:
        >>> import numpy as np
        >>> from svibjax.tasks import uniform
        >>> uniform(np.array([0, 2**30, 2**31], np.uint32)).tolist()
        [0.0, 0.25, 0.5]
    """
    return (words >> 8).astype(jnp.float32) * 2.0**-24
