"""Structural similarity (Wang et al., 2004), with the window and constants that scikit-image has by default."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from svibjax.core.errors import SvibjaxError, warning_once
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.predicted_images import checked_images

WINDOW = 7
_MEAN_FLOOR, _VARIANCE_FLOOR = 0.01**2, 0.03**2


def _local_means(rows: Array, channels: int) -> Array:
    """Average an image [H, W × channels] over every window that lies wholly inside it."""
    columns = jax.lax.reduce_window(rows, 0.0, jax.lax.add, (WINDOW, 1))
    return jax.lax.reduce_window(columns, 0.0, jax.lax.add, (1, WINDOW), window_dilation=(1, channels)) / WINDOW**2


def _similarity(pair: tuple[Array, ...]) -> Array:
    """The SSIM of two images [H, W, C]."""
    x, y = (image.reshape(len(image), -1) for image in pair)
    a, b, squares, products = (_local_means(rows, pair[0].shape[-1]) for rows in (x, y, x**2 + y**2, x * y))
    unbiased = WINDOW**2 / (WINDOW**2 - 1)
    luminance = (2 * a * b + _MEAN_FLOOR) / (a * a + b * b + _MEAN_FLOOR)
    covariance, variances = unbiased * (products - a * b), unbiased * (squares - a * a - b * b)
    return (luminance * (2 * covariance + _VARIANCE_FLOOR) / (variances + _VARIANCE_FLOOR)).mean()


@jax.jit
def traced_ssim(first: Tensor, second: Tensor) -> Float[Array, "*B"]:
    """The unchecked, traceable core of `ssim`, for images [..., H, W, C] from 0 to 1 with 7 pixels a side or more."""
    pairs = tuple(jnp.reshape(images, (-1, *images.shape[-3:])) for images in (first, second))
    # A CPU is several times as fast with one pair at a time, which stays in its cache.
    scores = jax.lax.map(_similarity, pairs) if jax.default_backend() == "cpu" else jax.vmap(_similarity)(pairs)
    return scores.reshape(first.shape[:-3])


@warning_once()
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
