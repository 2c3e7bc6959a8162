"""Images and masks as files."""

import io
import os
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from svibjax.core.errors import SvibjaxError


def png(pixels: ArrayLike, mode: str | None = None) -> bytes:
    buffer, image = io.BytesIO(), Image.fromarray(np.asarray(pixels))
    (image.convert(mode) if mode else image).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def read_picture(source: Path | IO[bytes], mode: str = "RGB", place: Path | None = None) -> np.ndarray:
    """In Pillow's `mode`, so with any alpha dropped. `place` is the file that holds an embedded picture."""
    try:
        with Image.open(source) as image:
            if image.mode.startswith("I;16") and mode == "RGB":  # Pillow would clip it at 255
                return np.array(Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8)).convert(mode))
            if image.mode in ("I", "F") and mode == "RGB":
                raise ValueError("it has 32 bits a pixel, whose range is unknown, and not 8 or 16")
            return np.array(image.convert(mode))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SvibjaxError(
            f"Cannot read the image {place or source}: {error}. Restore the file, or generate it again."
        ) from None


def picture_modes(frames: tuple[str, ...]) -> dict[str, str]:
    """Pillow's mode for each of a task's image fields, and for the mask that goes with it."""
    masks = [{"image": "mask", "images": "masks"}.get(name, f"{name}_mask") for name in frames]
    return dict.fromkeys(frames, "RGB") | dict.fromkeys(masks, "L")


def check_replaceable(path: Path, signature: str, flag: str, suffix: str = ".png") -> None:
    """A picture may replace an earlier one with the same signature, and nothing else."""
    if path.suffix.lower() != suffix:
        raise SvibjaxError(f"{path} does not end in {suffix}; that is its format, so name it that way.")
    try:
        with Image.open(path) as image:
            is_free = image.info.get("Software") == signature or image.info.get("comment") == signature.encode()
    except (OSError, Image.DecompressionBombError):
        is_free = not os.path.lexists(path)
    if not is_free:
        raise SvibjaxError(f"{path} exists and is no {signature}, so it was left alone; choose another {flag}.")


def jpeg(pixels: ArrayLike) -> bytes:
    buffer = io.BytesIO()
    # Full colour resolution, or the thin outlines would bleed.
    Image.fromarray(np.asarray(pixels)).save(buffer, "JPEG", quality=92, subsampling=0)
    return buffer.getvalue()
