"""Contact sheets."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from svibjax.core.errors import SvibjaxError
from svibjax.formats.output import write_file

_SIGNATURE = "svibjax contact sheet"
_COLUMNS, _GAP, _TITLE, _MARGIN = 8, 4, 24, 70

Panel = tuple[str, Mapping[str, np.ndarray]]
"""A title, and named rows of uint8 images [N, H, W, 3] that belong above one another."""


def check_sheet_path(path: Path) -> None:
    """A sheet may replace an earlier sheet, and nothing else."""
    if path.suffix.lower() != ".png":
        raise SvibjaxError(f"{path} does not end in .png; the sheet is a PNG file, so name it that way.")
    if path.exists():
        try:
            with Image.open(path) as image:
                is_ours = image.info.get("Software") == _SIGNATURE
        except (OSError, Image.DecompressionBombError):
            is_ours = False
        if not is_ours:
            raise SvibjaxError(f"{path} exists and is no svibjax sheet, so it was left alone; choose another --out.")


def write_sheet(path: Path, panels: Sequence[Panel]) -> None:
    check_sheet_path(path)
    texts, pictures, top = [], [], 0
    for title, rows in panels:
        texts.append(((_GAP, top + _TITLE // 2), title))
        top += _TITLE
        for start in range(0, len(next(iter(rows.values()))), _COLUMNS):
            for name, images in rows.items():
                _, height, width, _ = images.shape
                texts.append(((_GAP, top + height // 2), name))
                for column, image in enumerate(images[start : start + _COLUMNS]):
                    pictures.append(((_MARGIN + column * (width + _GAP), top), Image.fromarray(np.asarray(image))))
                top += height + _GAP
            top += _GAP
    right = max(240, *(left + picture.width + _GAP for (left, _), picture in pictures))
    sheet = Image.new("RGB", (right, top), "white")
    for corner, picture in pictures:
        sheet.paste(picture, corner)
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for place, text in texts:
        pen.text(place, text, fill="black", font=font, anchor="lm")
    buffer, info = io.BytesIO(), PngInfo()
    info.add_text("Software", _SIGNATURE)
    sheet.save(buffer, "PNG", pnginfo=info)
    write_file(path, buffer.getvalue())
