"""Validate the images that a user model returns, and convert them to floats from 0 to 1."""

import warnings

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, SvibjaxWarning
from svibjax.core.types import Tensor

_JUST_OUTSIDE, _OUTSIDE, _FAR_OUTSIDE = 0.05, 0.5, 3.0  # how far a value lies outside the range 0 to 1
_FEW = 0.005  # the share of a batch's values that may lie beyond `_JUST_OUTSIDE` or `_OUTSIDE` without effect


def as_unit_floats(images: Tensor) -> np.ndarray:
    """Convert uint8 or float images to float32 from 0 to 1. Floats outside that range are clipped."""
    images = np.asarray(images)
    return (
        images / np.float32(255) if images.dtype == np.uint8 else np.clip(images.astype(np.float32, copy=False), 0, 1)
    )


def _check_range(images: np.ndarray) -> None:
    """Refuse floats on another scale, such as 0 to 255 or −1 to 1. Values slightly outside only give a warning."""
    excess = np.abs(images.astype(np.float32) - 0.5) - 0.5
    found = f"The predictor returned floats from {images.min():.3g} to {images.max():.3g}"
    if excess.max() > _FAR_OUTSIDE or np.mean(excess > _OUTSIDE) > _FEW:
        raise SvibjaxError(f"{found}; return floats in the range 0 to 1, clipped if need be, or uint8.")
    if np.mean(excess > _JUST_OUTSIDE) > _FEW:
        warnings.warn("Predicted floats lie outside the range 0 to 1, and were clamped.", SvibjaxWarning, stacklevel=2)


def checked_images(
    images: np.ndarray,
    shape: tuple[int, ...],
    rows: np.ndarray | slice = slice(None),
    source: str = "The predictor returned",
) -> np.ndarray:
    """Check the shape, dtype and range of predicted images, and return them as floats from 0 to 1.

    Values are checked only in `rows`, so the rows that pad a batch may hold anything.
    `source` begins each error, and says where the images came from.
    """
    if images.shape != shape or not (images.dtype == np.uint8 or jax.dtypes.issubdtype(images.dtype, np.floating)):
        raise SvibjaxError(
            f"{source} {images.dtype}{list(images.shape)}; give images of shape {list(shape)}, "
            "as floats from 0 to 1 or as uint8."
        )
    # The least and the greatest value clear most batches, without a copy. A NaN fails both comparisons.
    if (
        images.dtype != np.uint8
        and images.size
        and not -_JUST_OUTSIDE < images.min() <= images.max() < 1 + _JUST_OUTSIDE
    ):
        if spoiled := int(np.isnan(images[rows]).any(axis=(-3, -2, -1)).sum()):
            raise SvibjaxError(f"{source} NaN in {spoiled} images of a batch; check the model's weights.")
        _check_range(images[rows])
    return as_unit_floats(images)
