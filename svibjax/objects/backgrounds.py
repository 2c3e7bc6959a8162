"""The named landscapes that scenes stand in."""

import functools

import jax
import numpy as np

from svibjax.objects.catalogue import read_data
from svibjax.objects.paints import linear
from svibjax.renderers.landscape import Landscape


@functools.cache
def background_names() -> tuple[str, ...]:
    return tuple(read_data("backgrounds"))


@functools.cache
def landscapes() -> Landscape:
    """All of them, stacked in the order of their names."""
    rows = []
    for entry in read_data("backgrounds").values():
        land = Landscape(**{name: linear(color) for name, color in entry["colors"].items()}, **entry["pattern"])
        rows.append(Landscape(*(np.array(field, np.float32) for field in land)))
    return jax.tree.map(lambda *fields: np.stack(fields), *rows)
