"""The options of a render, and the checks that turn a user's arguments into them."""

import dataclasses
import numbers
from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike

from svibjax.core.errors import ImageSize, SvibjaxError, check_image_size, match_name, match_names
from svibjax.core.schedule import Schedule
from svibjax.kernels.values import Scalar

OUTPUTS_2D = ("amodal_masks", "boxes_2d", "flow")
OUTPUTS_3D = (*OUTPUTS_2D, "depth", "normals", "boxes_3d", "camera_matrices")
# The outputs that need no second scene, indexed by whether the scene is 3D.
STILL_OUTPUTS = [tuple(name for name in names if name != "flow") for names in (OUTPUTS_2D, OUTPUTS_3D)]


class Quality(NamedTuple):
    """What one value of the option `quality` means for the 3D renderer."""

    interpolates_floor: bool  # the floor is lit at fewer points than there are pixels, and interpolated
    self_shadows: bool  # the parts of one object shadow each other
    allows_balls: bool  # a scene with `ball_bounces` has its way
    offsets: tuple[tuple[float, float], ...]  # of each sample from the pixel's centre; the last must be (0, 0)
    edge: float  # the share of the scene's `pixel_filter` over which each sample smooths an edge


QUALITIES = {
    "default": Quality(True, False, True, ((0.0, 0.0),), 1.0),
    "high": Quality(False, True, False, ((0.2, 0.5), (0.5, -0.2), (-0.2, -0.5), (-0.5, 0.2), (0.0, 0.0)), 0.6),
}


@dataclasses.dataclass(frozen=True)
class Settings:
    """The static options of a render. Each distinct value compiles a program of its own."""

    size: tuple[int, int]  # (height, width)
    quality: str
    as_float: bool
    outputs: tuple[str, ...]
    schedule: Schedule


def check_settings(
    image_size: ImageSize, quality: str, dtype: DTypeLike, outputs: Iterable[str], *, is_3d: bool, schedule: Schedule
) -> Settings:
    """Check the options that a user gave for a render, and return them as `Settings`."""
    try:
        dtype_name = np.dtype(dtype).name
    except TypeError:
        dtype_name = str(dtype)
    as_float = match_name("dtype", dtype_name, ("uint8", "float32")) == "float32"
    return Settings(
        size=check_image_size(image_size),
        quality=match_name("quality", quality, QUALITIES),
        as_float=as_float,
        outputs=match_names("output" if is_3d else "2D output", outputs, OUTPUTS_3D if is_3d else OUTPUTS_2D),
        schedule=schedule,
    )


def check_softness(softness: Scalar) -> Scalar:
    """Check `softness`, and return it as a float32. An untraced 0 becomes None, which compiles a shorter program."""
    if isinstance(softness, jax.core.Tracer):
        return softness.astype(jnp.float32)
    value = softness.item() if isinstance(softness, np.ndarray | jax.Array) and softness.ndim == 0 else softness
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < np.inf:
        raise SvibjaxError(f"softness is {softness!r}; use a width in pixels, 0 or more.")
    return np.float32(float(value)) if value else None
