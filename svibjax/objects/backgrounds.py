"""The named landscapes that catalogue scenes stand in, read from the two files `backgrounds.toml`."""

import functools

import jax
import numpy as np

from svibjax.objects.catalogue import FLAT, NATURAL, read_data
from svibjax.objects.natural import handle_of
from svibjax.objects.paints import linear
from svibjax.renderers.shading.landscape import Landscape

_FILES = {FLAT: "backgrounds", NATURAL: "natural/backgrounds"}


@functools.cache
def background_names(look: str = FLAT) -> tuple[str, ...]:
    """The names of one look's landscapes, in the order of their file."""
    return tuple(read_data(_FILES[look]))


@functools.cache
def landscapes(look: str = FLAT) -> Landscape:
    """All landscapes of one look as a single `Landscape`, whose arrays are stacked as in `background_names`."""
    rows = []
    for entry in read_data(_FILES[look]).values():
        land = Landscape(**{name: linear(color) for name, color in entry["colors"].items()} | entry["pattern"])
        land = Landscape._make(None if field is None else np.array(field, np.float32) for field in land)
        if "floor" in entry:
            walls = handle_of(entry["walls"]) if "walls" in entry else -1
            land = land._replace(floor=np.int32(handle_of(entry["floor"])), walls=np.int32(walls))
        rows.append(land)
    return jax.tree.map(lambda *fields: np.stack(fields), *rows)
