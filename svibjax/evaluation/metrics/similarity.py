"""Structural similarity (Wang et al., 2004), with the window and constants that scikit-image has by default."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from svibjax.core.errors import SvibjaxError
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.predicted_images import checked_images

WINDOW = 7
_MEAN_FLOOR, _VARIANCE_FLOOR = 0.01**2, 0.03**2


def _local_means(images: Array) -> Array:
    """Average images [..., H, W, C] over every window that lies wholly inside them."""
    for axis in (-3, -2):
        length = images.shape[axis] - WINDOW + 1
        images = jnp.asarray(sum(jax.lax.slice_in_dim(images, i, i + length, axis=axis) for i in range(WINDOW)))
    return images / WINDOW**2


@jax.jit
def traced_ssim(first: Tensor, second: Tensor) -> Float[Array, "*B"]:
    """The unchecked, traceable core of `ssim`, for images [..., H, W, C] from 0 to 1 with 7 pixels a side or more."""
    a, b, squares, products = map(_local_means, (first, second, first**2 + second**2, first * second))  # type: ignore[arg-type]
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    luminance = (2 * a * b + _MEAN_FLOOR) / (a * a + b * b + _MEAN_FLOOR)
    covariance, variances = unbiased * (products - a * b), unbiased * (squares - a * a - b * b)
    return (luminance * (2 * covariance + _VARIANCE_FLOOR) / (variances + _VARIANCE_FLOOR)).mean(axis=(-3, -2, -1))


def ssim(truth: Tensor, predicted: Tensor) -> np.ndarray:
    """Compute the structural similarity (SSIM) of pairs of images, with scikit-image's default 7 × 7 window.

    Args:
        truth: Images [..., H, W, C], as uint8 or as floats from 0 to 1.
        predicted: Images of the same shape, as uint8 or as floats from 0 to 1.

    Returns:
        The similarity of each pair, in the shape of the leading axes. It is 1 for identical images.

    Raises:
        SvibjaxError: If the shapes differ, a side is under 7 pixels, or floats are far outside the range 0 to 1.

    Examples:
        >>> import numpy as np
        >>> from svibjax import metrics
        >>> images = np.random.default_rng(0).integers(0, 256, (2, 32, 32, 3), np.uint8)
        >>> metrics.ssim(images, images).round(3).tolist()
        [1.0, 1.0]
    """
    shape = np.shape(truth)
    if len(shape) < 3 or np.shape(predicted) != shape or min(shape[-3:-1]) < WINDOW:
        raise SvibjaxError(
            f"The images are {list(shape)} and {list(np.shape(predicted))}; give two arrays of one shape, "
            f"[..., H, W, C], with {WINDOW} pixels a side or more."
        )
    truth = checked_images(as_numpy(truth), shape, source="truth holds")
    return np.asarray(traced_ssim(truth, checked_images(as_numpy(predicted), shape, source="predicted holds")))
