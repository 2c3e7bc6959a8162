"""Read the objects' positions on the table back from the frames that a model predicts.

The tracker knows the true state at the last frame that the model was shown, and nothing true about the future. It
renders each body of that state alone, to learn its area in the picture. It then follows each body from frame to frame,
by moving it to the centre of the nearby pixels of its colour.

A *body* is an object or the pusher, which comes last. B counts episodes, T frames, O objects, N = O + 1 bodies, and K
the pixels of a frame that may show a body. Image coordinates are in units of the distance between two pixels that are
read.
"""

from typing import NamedTuple

import jax
import numpy as np

from svibjax.core.records import Record
from svibjax.tasks.dynamics.evaluation.colors import Palette, keeping, kinds_of, pictures_of, strided
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.dynamics.vocabulary import PUSHER_HEIGHT, STUDIO_SIDE, footprint_rows, footprints

# How far a body looks for its pixels in each pass, in radii of the disc that has its area.
_WINDOWS = (6.0, 2.5, 1.8, 1.8)
_INERTIA = 0.05  # The weight, in pixels, of a body's last position. It keeps a body that is gone where it was seen.
# An object is lost if its area is off by this share, or if less than the second share of it is in view.
_AREA_TOLERANCE, _LEAST_IN_VIEW = 0.5, 0.15
_TIE_BREAK = 0.25  # Of two bodies of one colour and area, the one with fewer pixels is taken to be the missing one.


class Reading(NamedTuple):
    """What a tracker reads from B clips of T frames.

    Attributes:
        positions: [B, T, O, 2]: the objects' positions, in table widths.
        is_lost: [B, T, O]: whether the object is faded, missing or doubled, so that its position means nothing.
        angles: [B, T, O]: the objects' angles, up to their outlines' symmetry. None unless they were asked for.
    """

    positions: np.ndarray
    is_lost: np.ndarray
    angles: np.ndarray | None = None


class _Pixels(NamedTuple):
    """The pixels of one frame of each clip that may show a body, padded to K with pixels that show nothing.

    Attributes:
        places: [B, K, 3]: the image coordinates x and y, and 1.
        chances: [B, N, K]: the probability that the pixel has each body's colour.
        is_covered: [B, 1, K]: whether an occluder covers the pixel.
    """

    places: np.ndarray
    chances: np.ndarray
    is_covered: np.ndarray


class _Bodies(NamedTuple):
    """What is known of each episode's bodies before the first predicted frame.

    Attributes:
        centres: [B, N, 2]: the centre of each body's pixels.
        areas: [B, N]: the number of pixels that are read of the whole body at a depth of 1.
        table_from_image: [B, N, 3, 3]: the homography from the centre of a body's pixels to its place on the table.
            The third coordinate of its result is 1 / depth.
        kinds: [B, N]: the bodies' kinds in the palette.
        present: [B, N]: false for an empty slot.
        tips: [B, N]: the number of tips of each outline, or 4 if it is round.
        headings: [B, N]: the direction of a tip when the body's angle is 0.
    """

    centres: np.ndarray
    areas: np.ndarray
    table_from_image: np.ndarray
    kinds: np.ndarray
    present: np.ndarray
    tips: np.ndarray
    headings: np.ndarray

    @property
    def is_alike(self) -> np.ndarray:
        """[B, N, N]: 1 where the second body is present and has the kind of the first, and otherwise 0."""
        return ((self.kinds[:, :, None] == self.kinds[:, None]) & self.present[:, None]).astype(np.float32)


def _mapped(homographies: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Apply homographies [..., 3, 3] to points [..., 2]. Returns the new points, and the divisors that made them."""
    mapped = (homographies[..., :2] @ points[..., None])[..., 0] + homographies[..., 2]
    return mapped[..., :2] / mapped[..., 2:], mapped[..., 2]


def _fourth_power(values: np.ndarray) -> np.ndarray:
    return np.square(np.square(values))  # many times faster than `**`


def _follow(bodies: _Bodies, pixels: _Pixels, last: np.ndarray, slack: float) -> tuple[np.ndarray, ...]:
    """Move the bodies from their `last` centres [B, N, 2] to those in the next frame.

    Bodies of one colour share its pixels by how near each is. Where something in front hides a part of the disc that
    stands for a body, those pixels count as the body's too. Its centre would otherwise lean away from what hides it.

    Returns:
        The new centres; whether each body is lost, [B, N]; and each body's share of each pixel, [B, N, K].
    """
    nearness, is_alike, centres = _mapped(bodies.table_from_image, last)[1], bodies.is_alike, last
    areas, is_behind = bodies.areas * nearness**2 + 1e-3, (nearness[:, :, None] < nearness[:, None]).astype(np.float32)
    x, y = (np.ascontiguousarray(pixels.places[:, None, :, axis]) for axis in range(2))
    for window in _WINDOWS:
        squares = (np.square(x - centres[..., :1]) + np.square(y - centres[..., 1:])) * (np.pi / areas[..., None])
        claims = np.square(_fourth_power(1 / (1 + np.minimum(squares, 1e3))))
        own = pixels.chances * claims / (is_alike @ claims + 1e-30)
        seen, disc = own / (1 + _fourth_power(squares / window**2)), np.clip(2.5 - 2 * squares, 0, 1)
        sums = (seen + disc * (is_behind @ seen + pixels.is_covered)) @ pixels.places
        centres = (sums[..., :2] + _INERTIA * centres) / (sums[..., 2:] + _INERTIA)
    in_view = (seen + disc * pixels.is_covered).sum(axis=-1)
    is_faded = (slack * sums[..., 2] < (1 - _AREA_TOLERANCE) * areas) | (slack * in_view < _LEAST_IN_VIEW * areas)
    # Bodies of one colour may share what is left of it, or share a copy, so each colour's whole area is checked too.
    is_missing = _accounts_for(areas - slack * sums[..., 2], areas, is_alike, _TIE_BREAK)
    if (is_gone := is_missing & bodies.present & (is_alike.sum(axis=-1) > 1)).any():
        # A missing body has taken pixels from another of its colour, so the frame is read again without it.
        others = pixels._replace(chances=pixels.chances * ~is_gone[..., None])
        centres, is_lost, seen = _follow(bodies._replace(present=bodies.present & ~is_gone), others, last, slack)
        return centres, is_lost | is_gone, seen
    is_doubled = _accounts_for(own.sum(axis=-1) - slack * areas, areas, is_alike, 0)
    return centres, (is_faded | is_missing | is_doubled) & bodies.present, seen


def _accounts_for(differences: np.ndarray, areas: np.ndarray, is_alike: np.ndarray, tie_break: float) -> np.ndarray:
    """Sum the `differences` [B, N] of area over each colour. Mark the body whose area is nearest to a large sum.

    `tie_break` is how much a body's own difference counts towards marking it.
    """
    totals = (is_alike @ differences[..., None])[..., 0]
    misfits = np.where(is_alike > 0, (np.abs(areas - totals) - tie_break * differences)[:, None], np.inf)
    return (totals > _AREA_TOLERANCE * areas) & (misfits.argmin(axis=-1) == np.arange(areas.shape[1]))


def _angles(bodies: _Bodies, pixels: _Pixels, centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The angles [B, N] of bodies that are seen from above. With n tips, the sum of zⁿ points n times as far round."""
    offsets = pixels.places[:, None, :, :2] - centres[:, :, None]
    powers = (offsets[..., 0] - 1j * offsets[..., 1]) ** bodies.tips[..., None]
    return np.angle((shares * powers).sum(axis=-1)) / bodies.tips - bodies.headings


class Tracker(NamedTuple):
    """Follows the objects of B episodes from one state of each. `tracker_at` builds it.

    Attributes:
        palette: The world's colours.
        empty: The `image` and `mask` of each table without its bodies.
        bodies: What is known of the bodies.
        slack: The factor by which a contact rule may change an object's area, or 1.
    """

    palette: Palette
    empty: Record
    bodies: _Bodies
    slack: float

    def read(self, frames: np.ndarray, *, has_angles: bool = False) -> Reading:
        """Read the frames [B × M, T, H, W, 3] that follow the state, as uint8 or as floats from 0 to 1.

        Each episode may have several clips, M, in consecutive rows. Angles can be read only in a 2D world.
        """
        episodes = np.arange(len(self.empty.mask)).repeat(len(frames) // len(self.empty.mask))
        bodies, (stride, chances) = jax.tree.map(lambda field: field[episodes], self.bodies), self.palette
        clips = frames.reshape(len(self.empty.mask), -1, *frames.shape[2:])
        bins = self.palette.bins(clips, self.empty.image).reshape(*frames.shape[:2], -1)
        is_covered = strided(self.empty.mask[..., None], stride)[episodes, :, 0] > 0
        grid, may_show = _grid(frames.shape[2:4], stride), chances.any(axis=1)
        centres, steps = bodies.centres, []
        for frame in bins.swapaxes(0, 1):
            numbers, is_listed = _listed(may_show.take(frame) | is_covered)
            rows = np.take_along_axis(frame, numbers, axis=1).astype(np.intp) * chances.shape[1]
            own = chances.take(rows[:, None] + bodies.kinds[..., None]) * (
                is_listed[:, None] & bodies.present[..., None]
            )
            covers = (np.take_along_axis(is_covered, numbers, axis=1) & is_listed)[:, None].astype(np.float32)
            pixels = _Pixels(grid.take(numbers, axis=0), own, covers)
            centres, is_lost, shares = _follow(bodies, pixels, centres, self.slack)
            positions = _mapped(bodies.table_from_image, centres)[0] * bodies.present[..., None]
            steps.append([positions, is_lost, *([_angles(bodies, pixels, centres, shares)] if has_angles else [])])
        return Reading(*(np.stack(field, axis=1)[:, :, :-1] for field in zip(*steps, strict=True)))


def _listed(is_chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns [B, K] that are true in each row of `is_chosen`, padded with 0; and which entries are no padding."""
    counts = np.count_nonzero(is_chosen, axis=1)
    is_listed = np.arange(counts.max()) < counts[:, None]
    numbers = np.zeros(is_listed.shape, np.intp)
    numbers[is_listed] = np.flatnonzero(is_chosen) % is_chosen.shape[1]
    return numbers, is_listed


def _grid(size: tuple[int, ...], stride: int) -> np.ndarray:
    """[P, 3]: the homogeneous image coordinates of the pixels that are read, in units of `stride` pixels."""
    rows, columns = (np.indices(size, np.float32) + 0.5) / stride
    return strided(np.stack([columns, rows, np.ones_like(rows)], axis=-1), stride)


def _image_from_table(task: DynamicsTask, now: State, empty: Record) -> np.ndarray:
    """The homographies [B, N, 3, 3] from each body's position on the table to its centre in the image."""
    count, bodies, (height, width) = len(now.valid), task.slots + 1, empty.mask.shape[1:]
    if not task.world.is_3d:
        side = min(height, width)
        flat = np.array([[side, 0, (width - side) / 2], [0, -side, (height + side) / 2], [0, 0, 1]])
        return np.broadcast_to(flat, (count, bodies, 3, 3))
    world_from_table = np.zeros((count, bodies, 4, 3))
    world_from_table[..., :2, :] = STUDIO_SIDE * np.array([[1, 0, -0.5], [0, 1, -0.5]])
    world_from_table[..., 3, 2] = 1
    sizes = np.array(task.world.space.sizes)[task.world.space.column(np.maximum(now.factors, 0), "size")]
    world_from_table[:, :, 2, 2] = np.pad(sizes, [(0, 0), (0, 1)], constant_values=PUSHER_HEIGHT / 2)
    return (empty.intrinsics @ empty.camera_from_world[:, :3])[:, None] @ world_from_table


def tracker_at(task: DynamicsTask, palette: Palette, now: State) -> Tracker:
    """Prepare to follow the bodies of the NumPy states `now`."""
    bodies, stride = np.arange(task.slots + 1), palette.stride
    views = [keeping(now, body) for body in (None, *bodies.tolist())]
    seen = pictures_of(task, jax.tree.map(lambda *fields: np.concatenate(fields), *views))
    empty = seen.select(slice(len(now.valid)))
    images, masks = (
        seen[name].reshape(len(views), -1, *seen[name].shape[1:])[1:].swapaxes(0, 1) for name in ("image", "mask")
    )
    kinds = kinds_of(task, now.factors)
    is_body = strided(masks[..., None], stride)[..., 0] == bodies[:, None] + 1
    weights = palette.chances[palette.bins(images, empty.image), kinds[..., None]] * is_body
    sums = weights @ _grid(masks.shape[2:], stride)

    image_from_table = _image_from_table(task, now, empty) / [[stride], [stride], [1]]
    places = np.concatenate([now.positions, now.pusher_positions[:, None]], axis=1)
    projected, depths = _mapped(image_from_table, places)
    centres = (sums[..., :2] + _INERTIA * projected) / (sums[..., 2:] + _INERTIA)
    # A body's pixels may be centred beside its own centre, as where metal mirrors the floor.
    image_from_table[..., :2, :] += (centres - projected)[..., None] * image_from_table[..., 2:, :]
    areas, inverses = (sums[..., 2] * depths**2).astype(np.float32), np.linalg.inv(image_from_table).astype(np.float32)
    present = np.pad(now.object_present, [(0, 0), (0, 1)], constant_values=True)
    shapes = footprints(task.world)
    may_grow = task.contact_rule and {"shape", "size"} & set(task.contact_rule.written)
    slack = float(shapes.reach[:-1].max() / shapes.inradius[:-1].min()) ** 2 if may_grow else 1.0
    rows = np.pad(footprint_rows(task.world, np.maximum(now.factors, 0)), [(0, 0), (0, 1)], constant_values=-1)
    tips = np.where(shapes.outline.has_three, 3, 4)[rows]
    known = _Bodies(centres.astype(np.float32), areas, inverses, kinds, present, tips, shapes.heading[rows])
    return Tracker(palette, empty, known, slack)
