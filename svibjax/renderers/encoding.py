"""From linear light to the pixels of an image."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from svibjax.renderers.vectors import Plane, Vec, clamp, larger, smaller


def _srgb(light: Array) -> Array:
    # exp and log vectorise on CPUs; pow does not.
    curve = 1.055 * jnp.exp(jnp.log(clamp(light, 0.0031308, 1.0)) * (1 / 2.4)) - 0.055
    return smaller(curve, 12.92 * larger(light, 0.0))


def _filmic(light: Array) -> Array:
    """An S-curve in log exposure, like Blender's Filmic: 0.18 shows as 0.5, and 1 as 0.82."""
    return 1.0 / (1.0 + jnp.exp(-0.88 * jnp.log(larger(light, 1e-6) * (1 / 0.18))))


TONE_CURVES: dict[str, Callable[[Array], Array]] = {
    "srgb": _srgb,
    "filmic": _filmic,
    "linear": lambda light: light,
}


def pack(levels: Vec, ids: Plane) -> Array:
    """Round RGB levels (0 to 255) and put them in one word with the mask id, so that one loop makes all four."""
    red, green, blue = ((level + 0.5).astype(jnp.int32) for level in levels)
    return red | green << 8 | blue << 16 | jnp.asarray(ids, jnp.int32) << 24


def unpack(words: Array) -> tuple[Array, Array]:
    """The uint8 image and mask in packed words."""
    shifts = 8 * lax.broadcasted_iota(jnp.int32, (*words.shape, 3), words.ndim)
    return (words[..., None] >> shifts).astype(jnp.uint8), (words >> 24).astype(jnp.uint8)
