"""What every format's reader returns: surfaces, each a set of triangles with one material."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from svibjax.renderers.meshes.triangles import Wrap
from svibjax.renderers.shading.encoding import decode_srgb


class TextureMap(NamedTuple):
    """A picture that is laid on T triangles."""

    picture: Image.Image
    uv: np.ndarray  # [T, 3, 2], from the picture's top left
    wrap: tuple[Wrap, Wrap] = (Wrap.REPEAT, Wrap.REPEAT)  # across and down
    is_pixelated: bool = False  # whether its pixels show as squares when it is magnified


class Opacity(NamedTuple):
    """How opaque a surface is: the product of `alpha` and of a map, both from 0 to 1."""

    name: str  # what the file calls the feature, for messages
    alpha: np.ndarray | float  # broadcasts to [T, 3]
    map: TextureMap | None  # its picture's alpha channel counts, or its brightness if it has no such channel
    cutoff: float | None = None  # the surface is absent below this opacity, and solid elsewhere; None means blending


class Surface(NamedTuple):
    """T triangles with one material, in the file's axes and units. Their corners run anticlockwise from the front."""

    corners: np.ndarray  # [T, 3, 3]
    normals: np.ndarray | None = None  # [T, 3, 3]
    colors: np.ndarray | None = None  # linear RGB that broadcasts to [T, 3, 3], and multiplies `color_map`
    color_map: TextureMap | None = None
    opacity: Opacity | None = None


def from_top_left(uv: np.ndarray) -> np.ndarray:
    """Convert texture coordinates that start at a picture's bottom left, as those of OBJ and PLY do."""
    return uv * (1, -1) + (0, 1)


def linear_colors(levels: np.ndarray) -> np.ndarray:
    """Decode sRGB levels. They run to 65,535 if they are uint16, to 255 if they are other integers or pass 1."""
    is_bytes = levels.dtype.kind in "iu" or levels.max() > 1.001
    return decode_srgb((levels / (65535 if levels.dtype == np.uint16 else 255 if is_bytes else 1)).clip(0, 1))
