"""SVIB's image and mask files."""

import io
from pathlib import Path

import numpy as np
from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.tasks.svib.worlds import World

# The published colours of the background and the first two objects, then ours for any further ones.
_FURTHER = [
    (255, 255, 0),
    (0, 255, 255),
    (255, 0, 255),
    (255, 255, 255),
    (255, 128, 0),
    (128, 0, 255),
    (0, 128, 255),
    (128, 255, 128),
]
_MASK_COLORS = {
    "dsprites": np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255), *_FURTHER], np.uint8),
    "clevr": np.array([(64, 64, 64), (0, 0, 0), (255, 0, 0), *_FURTHER], np.uint8),
    "clevrtex": np.array([(0, 0, 0), (227, 0, 0), (0, 227, 0), *_FURTHER], np.uint8),
}


def _encode(world: World, pixels: np.ndarray) -> bytes:
    """A PNG with the published channels: RGB in 2D and RGBA in 3D."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).convert("RGBA" if world.is_3d else "RGB").save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def picture_files(world: World, stem: str, image: np.ndarray, mask: np.ndarray) -> dict[str, bytes]:
    """The names and contents of a frame's image file and mask file."""
    return {f"{stem}.png": _encode(world, image), f"{stem}_mask.png": _encode(world, _MASK_COLORS[world.name][mask])}


def read_image(path: Path) -> np.ndarray:
    """RGB, with any alpha dropped, as the original loaders read it."""
    try:
        with Image.open(path) as image:
            return np.array(image.convert("RGB"))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SvibjaxError(f"Cannot read the image {path}: {error}. Restore the file, or remove its episode.") from None


def read_mask(path: Path, world: World, objects: int) -> np.ndarray:
    """Ids by nearest colour, since some published masks are smoothed and dithered."""
    colors = _MASK_COLORS[world.name][: objects + 1].astype(np.int32)
    return ((read_image(path)[:, :, None] - colors) ** 2).sum(axis=-1).argmin(axis=-1).astype(np.uint8)
