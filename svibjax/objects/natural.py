"""The natural look of catalogue objects: more detailed parts, finishes (images and gloss), and lifelike colours.

The detailed parts fill the same bounding boxes as the simple solids of the flat look, so labels do not depend on the
look.
"""

import functools

import numpy as np

from svibjax.core.types import Document
from svibjax.objects.catalogue import Catalogue, read_data
from svibjax.objects.modelling import Piece, build_pieces
from svibjax.objects.paints import linear
from svibjax.objects.pictures import paint_picture
from svibjax.renderers.scene import Finish
from svibjax.renderers.shading.images import Atlas, ImageTexture

_FILES = ("small", "furniture", "living", "vehicles", "others", "flyers", "furnishings")
_FACES = ("front", "back", "side", "top")
_ANY_COLOR = ["#b8342c #d8b040", "#2c5494 #e4e2dc", "#3c7c48 #c8a068", "#d8b040 #2c5494", "#c8a068 #b8342c"]
_PALETTE_ROWS = 60  # the length of every palette divides this
_SETTINGS = {"outdoors": -1, None: 0, "indoors": 1}


@functools.cache
def _styles() -> Document:
    return {name: entry for file in _FILES for name, entry in read_data(f"natural/{file}").items()}


def _style(catalogue: Catalogue, name: str) -> Document:
    """A category's table in `data/natural`. It is empty for a user's object, and for a category that has none."""
    return {} if name in catalogue.own_objects else _styles().get(name, {})


_pictures = functools.cache(functools.partial(read_data, "natural/pictures"))
_finishes = functools.cache(functools.partial(read_data, "natural/finishes"))


@functools.cache
def images() -> tuple[ImageTexture, ...]:
    """Paint all images of the natural look, in the order of `pictures.toml`."""
    return tuple(paint_picture(name, entry) for name, entry in _pictures().items())


@functools.cache
def _handles() -> dict[str, int]:
    return dict(zip(_pictures(), Atlas(images()).handles.values.tolist(), strict=True))


def handle_of(picture: str) -> int:
    """The `Atlas` handle of the image that has this name in `pictures.toml`."""
    return _handles()[picture]


def natural_pieces(catalogue: Catalogue, name: str, middle: np.ndarray) -> list[Piece]:
    """The detailed pieces of the variant `name`, relative to `middle`, the centre of its flat look's box."""
    (category, variant), (own, _, variant_name) = catalogue.entries[name], name.partition("/")
    style = _style(catalogue, own)
    parts = (category | style)["parts"] + style.get("details", [])
    return build_pieces({"parts": parts}, variant | style.get("variants", {}).get(variant_name, {}), middle)


def finish_of(catalogue: Catalogue, name: str, piece: Piece, length: float) -> Finish:
    """The finish of one piece of the variant `name`. `length` is the longest side of the variant's box."""
    by_paint = _finishes()["by-paint"] | _style(catalogue, name.partition("/")[0]).get("finishes", {})
    given = _finishes()["finishes"][piece.entry.get("finish", by_paint.get(piece.paint, "matte"))] | piece.entry
    pictures = [given.get(face, given["picture"]) for face in _FACES]
    tiles = [_pictures()[picture].get("tile") for picture in pictures]
    handles = [
        ~handle_of(picture) if tile else handle_of(picture) for picture, tile in zip(pictures, tiles, strict=True)
    ]
    repeats = 2 * piece.box.half / (length * next(filter(None, tiles), 1))
    return Finish(*handles, repeats, given.get("gloss", 0), given.get("blend", 0))  # type: ignore[call-arg]


def _by_variant(catalogue: Catalogue, key: str, default: object) -> list:
    """For each variant, the value of `key` in its category's table in `data/natural`, or else `default`."""
    return [_style(catalogue, each.name).get(key, default) for each in catalogue.categories for _ in each.variants]


@functools.cache
def palettes(catalogue: Catalogue) -> np.ndarray:
    """[V, rows, 2, 3]: for each of V variants, the pairs of a main and a trim colour it may have, in linear RGB.

    Each palette is repeated to fill the rows, so a uniformly drawn row gives each of its pairs equally often.
    """

    def rows(palette: list[str]) -> np.ndarray:
        return np.resize([[linear(code) for code in (row.split() * 2)[:2]] for row in palette], (_PALETTE_ROWS, 2, 3))

    return np.stack([*map(rows, _by_variant(catalogue, "palette", _ANY_COLOR))])


@functools.cache
def settings(catalogue: Catalogue) -> np.ndarray:
    """[V]: where each variant belongs, as 1 for indoors, −1 for outdoors and 0 for either."""
    return np.array([_SETTINGS[setting] for setting in _by_variant(catalogue, "setting", None)], np.int32)
