"""Motion frames as a model is shown them: with the frame's name, and a letter above each outlined target."""

import io

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from svibjax.tasks.motion.marks import COLORS
from svibjax.tasks.motion.vocabulary import ACTORS, STRIDE


def jpeg(pixels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    # Full colour resolution, or the thin outlines would bleed.
    Image.fromarray(np.asarray(pixels)).save(buffer, "JPEG", quality=92, subsampling=0)
    return buffer.getvalue()


def labelled(outlined: ArrayLike, mask: np.ndarray, targets: ArrayLike, frame: int) -> np.ndarray:
    """`frame` counts the 33; only the nine among them have a name."""
    image, height = Image.fromarray(np.asarray(outlined)), max(9, min(mask.shape) // 28)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(height)

    def tag(text: str, left: int, top: int, paper: tuple[int, int, int], ink: str) -> None:
        width = round(pen.textlength(text, font)) + 4
        left, top = min(max(left - width // 2, 0), image.width - width), max(top, 0)
        pen.rectangle((left, top, left + width - 1, top + height), paper)
        pen.text((left + 2, top - 1), text, ink, font)

    for slot in np.flatnonzero(targets):
        rows, columns = np.nonzero(mask == slot + 1)
        if len(rows):
            tag(ACTORS[slot], int(np.median(columns)), int(rows[0]) - height - height // 4, COLORS[slot], "black")
    if frame % STRIDE == 0:
        tag(f"F{frame // STRIDE}", 0, 0, (0, 0, 0), "white")
    return np.asarray(image)
