"""Encode and decode images and masks as PNG and JPEG files."""

import io
import os
import struct
import zlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from svibjax.core.errors import SvibjaxError
from svibjax.files.stores import StoreError, is_remote, read_whole

_PNG_SIGNATURE, _UP_FILTER = b"\x89PNG\r\n\x1a\n", 2
_COLOR_TYPES = {(): 0, (3,): 2}  # PNG's colour type for each shape of a pixel: grey, or RGB


def _png_chunk(kind: bytes, content: bytes) -> bytes:
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def _filtered(pixels: np.ndarray) -> np.ndarray:
    """The rows of a PNG under its "up" filter, which stores each byte's difference from the row above."""
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(len(pixels), -1).view(np.uint8)
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    return filtered


def _png_of(pixels: np.ndarray, filtered: np.ndarray) -> bytes:
    """The PNG file of an image whose rows are `filtered`."""
    header = struct.pack(">IIBBBBB", *pixels.shape[1::-1], 8 * pixels.itemsize, _COLOR_TYPES[pixels.shape[2:]], 0, 0, 0)
    return (
        _PNG_SIGNATURE
        + _png_chunk(b"IHDR", header)
        + _png_chunk(b"IDAT", zlib.compress(filtered.data, 1))
        + _png_chunk(b"IEND", b"")
    )


def png(pixels: ArrayLike, mode: str | None = None) -> bytes:
    """Encode an image [H, W] or [H, W, C] as a PNG, converted to the Pillow `mode` if one is given."""
    pixels = np.asarray(pixels)
    if pixels.dtype == np.uint16 and pixels.shape[2:] == (3,):  # Pillow has no colour of 16 bits
        return _png_of(pixels, _filtered(pixels))
    is_plain = pixels.dtype == np.uint8 and (pixels.shape[2:], mode) in (((), None), ((3,), None), ((3,), "RGB"))
    # Pillow spends most of its time on choosing a filter for each row, which an image of flat colour does not need.
    if is_plain and np.count_nonzero(filtered := _filtered(pixels)) <= filtered.size // 4:
        return _png_of(pixels, filtered)
    buffer, image = io.BytesIO(), Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(buffer, "PNG", compress_level=3)
    return buffer.getvalue()


def _open_image(source: Any) -> Image.Image:
    """Open an image from a file object, or from a path on a disk or in an object store."""
    return Image.open(io.BytesIO(read_whole(source)) if hasattr(source, "fs") else source)


def read_picture(source: Path | IO[bytes], mode: str = "RGB", place: Path | None = None) -> np.ndarray:
    """Decode an image into an array, converted to the Pillow `mode`. "RGB" and "L" drop any alpha channel.

    For an image that is embedded in another file, `place` is that file's path, which an error then names.
    """
    try:
        with _open_image(source) as image:
            # Pillow's own conversion would clip 16-bit values at 255.
            if image.mode.startswith("I;16") and mode == "RGB":
                return np.array(Image.fromarray(np.rint(np.asarray(image) / 257).astype(np.uint8)).convert(mode))
            if image.mode in ("I", "F") and mode == "RGB":
                raise ValueError("it has 32 bits a pixel, whose range is unknown, and not 8 or 16")
            return np.array(image.convert(mode))
    except StoreError:
        raise
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise SvibjaxError(
            f"Cannot read the image {place or source}: {error}. Restore the file, or generate it again."
        ) from None


def picture_modes(frames: tuple[str, ...]) -> dict[str, str]:
    """Map each of a task's image fields, `frames`, to the Pillow mode "RGB", and each one's mask field to "L"."""
    masks = [{"image": "mask", "images": "masks"}.get(name, f"{name}_mask") for name in frames]
    return dict.fromkeys(frames, "RGB") | dict.fromkeys(masks, "L")


def check_replaceable(path: Path, signature: str, flag: str, suffix: str = ".png") -> None:
    """Refuse an output path unless it is free, or holds a picture that we wrote with the same signature.

    Args:
        path: The picture that is about to be written.
        signature: The text that marks this kind of picture, in a PNG's metadata or a GIF's comment.
        flag: The option that gave the path, for the error message.
        suffix: The ending that the path must have.
    """
    if path.suffix.lower() != suffix:
        raise SvibjaxError(f"{path} does not end in {suffix}; that is its format, so name it that way.")
    try:
        with _open_image(path) as image:
            is_free = image.info.get("Software") == signature or image.info.get("comment") == signature.encode()
    except (OSError, Image.DecompressionBombError):
        is_free = not (path.exists() if is_remote(path) else os.path.lexists(path))
    if not is_free:
        raise SvibjaxError(f"{path} exists and is no {signature}, so it was left alone; choose another {flag}.")


def jpeg(pixels: ArrayLike) -> bytes:
    buffer = io.BytesIO()
    # No chroma subsampling, which would make the colour of thin outlines bleed.
    Image.fromarray(np.asarray(pixels)).save(buffer, "JPEG", quality=92, subsampling=0)
    return buffer.getvalue()
