"""Encode and read SVIB's image and mask files."""

from pathlib import Path

import numpy as np

from svibjax.files.pictures import png, read_picture
from svibjax.tasks.factor_worlds.worlds import World

# A mask file has the published colours for the background and the first two objects, and these for further objects.
_EXTRA_MASK_COLORS = [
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
    "dsprites": np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255), *_EXTRA_MASK_COLORS], np.uint8),
    "clevr": np.array([(64, 64, 64), (0, 0, 0), (255, 0, 0), *_EXTRA_MASK_COLORS], np.uint8),
    "clevrtex": np.array([(0, 0, 0), (227, 0, 0), (0, 227, 0), *_EXTRA_MASK_COLORS], np.uint8),
}


def picture_files(world: World, stem: str, image: np.ndarray, mask: np.ndarray) -> dict[str, bytes]:
    """The names and contents of a frame's image file and mask file: RGBA in 3D and RGB in 2D, as published."""
    mode = "RGBA" if world.is_3d else "RGB"
    return {f"{stem}.png": png(image, mode), f"{stem}_mask.png": png(_MASK_COLORS[world.name][mask], mode)}


def read_mask(path: Path, world: World, objects: int) -> np.ndarray:
    """Read a mask file as object ids, by nearest colour, since some published masks are smoothed and dithered."""
    colors = _MASK_COLORS[world.name][: objects + 1].astype(np.int32)
    picture = read_picture(path)
    # A mask is mostly long runs of one colour, so only the first pixel of each run is looked up.
    pixels, values = picture.reshape(-1, 3), picture.ravel()
    starts = np.unique(np.append(0, np.flatnonzero(values[3:] != values[:-3]) // 3 + 1))
    ids = ((pixels[starts, None] - colors) ** 2).sum(axis=-1).argmin(axis=-1).astype(np.uint8)
    return np.repeat(ids, np.diff(starts, append=len(pixels))).reshape(picture.shape[:2])
