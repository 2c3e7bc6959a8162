"""The outlines that show which objects a question is about."""

import functools
import operator
from typing import Any

import numpy as np

from svibjax.renderers.scene import array_module

COLOR_NAMES = ("orange", "green")
COLORS = ((242, 112, 30), (10, 200, 125))
_SIDE_PER_PIXEL = 208  # two pixels wide at 416


def _grown(shown: Any, width: int) -> Any:
    """Masks [..., H, W], widened on all sides."""
    rows, columns = shown.shape[-2:]
    padded = array_module(shown).pad(shown, [(0, 0)] * (shown.ndim - 2) + [(width, width)] * 2)
    starts = range(2 * width + 1)
    tall = functools.reduce(operator.or_, (padded[..., start : start + rows, :] for start in starts))
    return functools.reduce(operator.or_, (tall[..., start : start + columns] for start in starts))


def outlined(images: Any, masks: Any, targets: Any) -> Any:
    """A clip [F, H, W, 3] with a line just outside each of its `targets` [2]. Takes NumPy or JAX arrays."""
    xp, width = array_module(images, masks, targets), max(1, round(min(masks.shape[-2:]) / _SIDE_PER_PIXEL))
    colors = (np.array(COLORS) / (1 if images.dtype == np.uint8 else 255)).astype(images.dtype)
    for slot, color in enumerate(colors):
        shown = masks == slot + 1
        images = xp.where((_grown(shown, width) & ~shown & targets[slot])[..., None], color, images)
    return images
