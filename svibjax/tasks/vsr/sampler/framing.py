"""Put two couples in one picture, so that no object's place in the picture tells whether its relation holds.

A couple is a subject and its object, one of which moves between the picture in which their relation holds and the one
in which it does not. Each couple gets a *cell*: a rectangle in view, centred half way between those two places. The
cells alone decide where the couples stand and where the camera looks, so the picture favours neither place.

View coordinates are lengths along the camera's right, down and forward axes. `view` is the camera's rotation.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor
from svibjax.renderers.geometry.vectors import floats, positive
from svibjax.tasks.catalogue_scenes.boxes import heading, turned
from svibjax.tasks.catalogue_scenes.cameras import Pinhole, frame_points
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.vsr.sampler.casting import Cast
from svibjax.tasks.vsr.vocabulary.cues import Cue

BEARINGS = 16  # how many directions from the first couple to the second an attempt compares
CLOSER = 1.4  # the other couple's object is this many times as far from a subject as "the object closest to it"

_CELL_CORNERS = floats([[-1, -1, 0], [-1, 1, 0], [1, -1, 0], [1, 1, 0]])
_WIDEST = 0.97  # the share of the picture's side that objects may reach


class Cells(NamedTuple):
    """The cells of the two couples.

    Attributes:
        centres: [2, 3]: their centres, in the world.
        halves: [2, 2]: their half sides, in view coordinates.
        outlines: [2, N, 3]: the corners of each couple's objects, a few of which perspective may put outside the cell.
    """

    centres: Array
    halves: Array
    outlines: Array

    @staticmethod
    def around(centres: Array, outlines: Array, view: Array) -> "Cells":
        return Cells(centres, jnp.abs(turned(view, outlines - centres[:, None])[..., :2]).max(axis=1), outlines)

    def shifted(self, shifts: Array) -> "Cells":
        return Cells(self.centres + shifts, self.halves, self.outlines + shifts[:, None])


def floor_shifts(moves: Array, view: Array) -> Array:
    """[..., 3]: the shifts along the floor that the camera sees as `moves` [..., 2] to the right and down."""
    return jnp.stack([moves[..., 0], moves[..., 1] / view[1, 1], jnp.zeros_like(moves[..., 0])], axis=-1)


def _distances_for_closeness(named: Array, along: Array) -> Array:
    """[K]: how far the second couple must move `along` [K, 3] for each subject to be `CLOSER` to its own object."""
    (subject, own), (its_subject, its_own) = jnp.moveaxis(named, 2, 1)
    across = jnp.concatenate([its_own - subject, its_subject - own])
    radii = CLOSER**2 * ((named[:, :, 0] - named[:, :, 1]) ** 2).sum(axis=-1).ravel()
    ahead = (along[:, None] * across).sum(axis=-1)
    reach = ahead**2 - (across**2).sum(axis=-1) + 1.02 * radii
    return jnp.where(reach > 0, jnp.sqrt(positive(reach)) - ahead, 0).max(axis=1)


def spread(rng: Rng, cells: Cells, named: Array, view: Array, cast: Cast, packing: Tensor, lane: Array) -> Array:
    """[2, 3]: the shifts along the floor that set the two couples apart.

    Of several directions, it takes one that makes the picture small and suits the cue.

    Args:
        rng: The attempt's random numbers.
        cells: The couples' cells, before they are shifted.
        named: [2, 2, 2, 3]: the positions of the subject and the object, by couple and picture.
        view: The camera's rotation.
        cast: What the pictures show.
        packing: The least distance between the cells, as a share of that at which they touch.
        lane: The width of floor to leave between the couples.
    """
    centred = floor_shifts(-turned(view, cells.centres)[:, :2], view)
    outlines, named, halves = cells.outlines + centred[:, None], named + centred[:, None, None], cells.halves
    along = heading((np.arange(BEARINGS, dtype=np.float32) + rng.uniform()) * (2 * np.pi / BEARINGS))
    seen, reaches = turned(view, along), (outlines[:, :, None] * along).sum(axis=-1)
    on_floor = reaches[0].max(axis=0) - reaches[1].min(axis=0) + lane
    in_view = (packing * halves.sum(axis=0) / (jnp.abs(seen[:, :2]) + 1e-6)).min(axis=1)
    lengths = jnp.maximum(jnp.maximum(on_floor, in_view), cast.needs_closest * _distances_for_closeness(named, along))

    offsets = jnp.abs(seen) * lengths[:, None]
    # A couple that stands far behind the other looks smaller, as it would in a larger picture.
    sides = jnp.maximum(offsets[:, :2] + halves.sum(axis=0), 2 * halves.max(axis=0)).max(axis=1) + 0.3 * offsets[:, 2]
    x, y, _ = jnp.moveaxis(named[1, :, 0] - named[0, :, 0] + (along * lengths[:, None])[:, None], -1, 0)
    # Only if the subjects lie diagonally can the one that is nearer to a mark look farther from it in the picture.
    bonus = 0.5 * cast.has_marks * (2 * jnp.abs(x * y) / (x**2 + y**2 + 1e-9)).mean(axis=1)
    costs = sides * (1 + rng.temperature * (rng.uniform(0.0, 0.25, (BEARINGS,)) - bonus))
    best = jnp.where((cast.cue == Cue.PICTURE) & (x.min(axis=1) < 0.18 * sides), 10 * costs, costs).argmin()
    return centred + floats([[-0.5], [0.5]]) * along[best] * lengths[best]


def frame_cells(rng: Rng, cells: Cells, view: Array, side: Array) -> Pinhole:
    """Place a camera so that it shows both cells, at a random place in the picture.

    Args:
        rng: The attempt's random numbers.
        cells: The couples' cells.
        view: The camera's rotation.
        side: The length that the picture's side should span. It spans more if the cells need more.
    """
    edges = cells.centres[:, None] + turned(view.T, _CELL_CORNERS * jnp.pad(cells.halves, ((0, 0), (0, 1)))[:, None])
    points = jnp.concatenate([edges, cells.outlines], axis=1).reshape(-1, 3)
    # The lens is not wide, since an object that stands farther back in one picture must not look much smaller there.
    focal, span = 0.5 / jnp.tan(rng.angle(14.0, 26.0, 38.0) / 2), jnp.ptp(turned(view, points)[:, :2], axis=0).max()
    fill = jnp.minimum(span / side, rng.near(_WIDEST, 0.88, _WIDEST))
    camera = frame_points(points, view, focal, fill, floats([0, 0]))
    seen = turned(view, points - camera.position)
    reach = _WIDEST / (2 * focal) * seen[:, 2:]
    aside = rng.uniform((seen[:, :2] - reach).max(axis=0), (seen[:, :2] + reach).min(axis=0), (2,))
    return camera._replace(position=camera.position + turned(view.T, jnp.pad(aside, (0, 1))))
