"""The colours ("paints") of catalogue parts: four that are sampled for each object, and the fixed ones.

The sampled ones are the object's main colour, a second colour for its trim, a skin tone and a colour of fur.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.shading.encoding import decode_srgb

DRAWN = ("main", "trim", "skin", "fur")  # the paints that are drawn at random for each object
_FIXED = {
    "black": "#2a2a2e",
    "eye": "#141414",
    "glass": "#2f4a60",
    "grey": "#939398",
    "leaf": "#4c8a3c",
    "metal": "#b9bdc4",
    "pink": "#e8a6a6",
    "red": "#c23a30",
    "screen": "#4f9be0",
    "tan": "#cfb284",
    "white": "#f2f0ea",
    "wood": "#7d5636",
    "yellow": "#f5cf45",
}
PAINTS = (*DRAWN, *_FIXED)
ALIASES = {"hair": "fur"}
DECALS = ("eye", "glass", "screen")  # parts with these paints lie flat on other parts, so they cast no shadow
COLOR_DRAWS = 8  # the random numbers that `draw_colors` needs for one object

_NAMED = {
    "red": "#d01818",
    "yellow": "#f4d414",
    "green": "#1c9c34",
    "blue": "#1c50dc",
    "purple": "#8428b8",
    "white": "#f4f4f2",
    "black": "#1c1c1e",
    "brown": "#7c4a24",
}
COLOR_NAMES = tuple(_NAMED)
"""The colours by which a sentence may tell objects apart."""

_LEAST_CONTRAST = 0.36
_SKIN = ("#4a2c1d", "#8a5a3c", "#c8936b", "#f3d0b5")
_FUR = ("#35302e", "#6b4529", "#b5763a", "#cdb58f", "#8e8c8c")


def linear(color: str) -> np.ndarray:
    """Convert an sRGB colour, written as #rrggbb, to linear RGB [3]."""
    return decode_srgb(np.array(list(bytes.fromhex(color.removeprefix("#")))) / 255)


def fixed_colors() -> np.ndarray:
    """The linear RGB of each fixed paint, in the order of `PAINTS`."""
    return np.stack([linear(color) for color in _FIXED.values()])


def named_colors() -> np.ndarray:
    """The linear RGB of each of the `COLOR_NAMES`."""
    return np.stack([linear(color) for color in _NAMED.values()])


def _gradient_color(stops: tuple[str, ...], share: Array) -> Array:
    """The colour at `share`, from 0 to 1, along a gradient through the evenly spaced colours `stops`."""
    weights = jnp.maximum(1 - jnp.abs(share[..., None] * (len(stops) - 1) - np.arange(len(stops), dtype=np.float32)), 0)
    return (weights[..., None] * np.stack([linear(stop) for stop in stops])).sum(axis=-2)


def _contrasting_color(uniform: Array, plain: Array) -> Array:
    """Turn three uniform numbers into a linear colour that contrasts with the ground's colour, `plain`.

    If the colour would be too close to the ground's, each of the numbers is shifted by one half, modulo 1.
    """
    is_alike = ((uniform - jnp.sqrt(plain)) ** 2).sum(axis=-1, keepdims=True) < _LEAST_CONTRAST**2
    return 0.02 + 0.88 * jnp.where(is_alike, (uniform + 0.5) % 1, uniform) ** 2


def contrasted(colors: Array, plain: Array) -> Array:
    """Change those main or trim colours from `draw_colors` that are too close to another ground's colour, `plain`."""
    return _contrasting_color(jnp.sqrt(jnp.maximum(colors - 0.02, 0) / 0.88), plain)


def draw_colors(uniform: Array, plain: Array) -> Array:
    """Sample linear colours [..., 4, 3] for the `DRAWN` paints, from numbers [..., COLOR_DRAWS] in [0, 1).

    The main and the trim colour contrast with `plain`, the colour of the ground.
    """
    main, trim = (_contrasting_color(uniform[..., start : start + 3], plain) for start in (0, 3))
    return jnp.stack(
        [main, trim, _gradient_color(_SKIN, uniform[..., 6]), _gradient_color(_FUR, uniform[..., 7])], axis=-2
    )
