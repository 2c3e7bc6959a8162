"""Which parts matter where. These choices are discrete, and carry no gradient."""

import enum
import functools

import numpy as np
from jax import Array

from svibjax.kernels.sweeps import pointwise
from svibjax.kernels.worklists import pack_bits
from svibjax.renderers.daylight import along_shadows, contact_reach, toward_sun
from svibjax.renderers.placed import PlacedPart
from svibjax.renderers.tables import FrameRow, Layout, Tables, reshaped
from svibjax.renderers.tiles import TILE
from svibjax.renderers.vectors import Vec, choose, larger, positive


class Cast(enum.Enum):
    """What of a part a tile may show."""

    ITSELF = enum.auto()
    SHADOW = enum.auto()  # on the plain
    CONTACT = enum.auto()  # the darkness on the plain close to it


def _penumbra(frame: FrameRow, part: PlacedPart) -> Array:
    """The most by which the soft edge of a part's shadow on the plain lies outside the hard one."""
    top = part.center.z + part.bound(Vec(0.0, 0.0, 1.0))
    travel = positive(top) / larger(toward_sun(frame.around).z, 1e-3)
    return frame.around.lights[0].radius * travel + 0.02 * part.radius


def _reaches_strip(
    layout: Layout, cast: Cast, frame: FrameRow, part: PlacedPart, is_row: Array, start: Array, stop: Array
) -> Array:
    """Whether a part reaches between the planes that bound the rays of a row or a column of tiles."""
    view, shadows = frame.view, cast != Cast.ITSELF
    # An outline is smoothed over `edge` pixels at the image's middle, and over more towards its corners.
    margin = -0.5 if shadows else 1.5 * frame.edge - 0.5 + float(np.abs(layout.quality.offsets).max())
    axis, center = choose(is_row, (view.down, view.center_y), (view.right, view.center_x))
    reaches = part.casts_shadow if shadows else part.present
    if cast == Cast.CONTACT:
        reaches &= part.center.z - part.bound(Vec(0.0, 0.0, 1.0)) < contact_reach(part)
    for bound, sign in ((start - margin, 1.0), (stop + margin, -1.0)):
        inward = (axis - view.forward * ((bound - center) / view.focal)) * sign
        along = along_shadows(frame.around, inward) if cast == Cast.SHADOW else inward
        along = Vec(along.x, along.y, 0.0) if cast == Cast.CONTACT else along
        farthest = along.dot(part.center) + part.bound(along)
        if shadows:
            farthest += along.length() * (_penumbra(frame, part) if cast == Cast.SHADOW else contact_reach(part))
        reaches &= farthest > inward.dot(view.origin)
    return reaches


def parts_by_tile(layout: Layout, tables: Tables, cast: Cast = Cast.ITSELF) -> Array:
    """Whether each part, or what it casts on the plain, may touch each tile.

    The bits are packed: as [F × tiles, O, words] for the parts, and [F × tiles, words] for the rest.
    """
    rows, columns = layout.grid
    is_row = np.arange(rows + columns) < rows
    sides = np.where(is_row, *TILE).astype(np.float32)
    starts = np.concatenate([np.arange(rows), np.arange(columns)]).astype(np.float32) * sides
    strips = pointwise(
        functools.partial(_reaches_strip, layout, cast),
        reshaped(tables.frames, -1, 1, 1),
        reshaped(tables.parts, layout.frames, 1, -1),
        *reshaped((is_row, starts, starts + sides), 1, -1, 1),
    )
    words = pack_bits(strips if cast != Cast.ITSELF else strips.reshape(*strips.shape[:2], layout.objects, -1))
    return (words[:, :rows, None] & words[:, None, rows:]).reshape(-1, *words.shape[2:])
