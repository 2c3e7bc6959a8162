"""What the samplers know of a mesh: a few boxes that hold it, a level top, and a container's hollow."""

import numpy as np
import scipy  # it loads each of its modules on first use

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Document
from svibjax.renderers.meshes.mesh import Mesh
from svibjax.renderers.meshes.triangles import surface_points

_MOST_BOXES = 10
_CUTS = 24  # that are tried along each axis
_MAP = 32  # cells along each side of the plan
_THINNEST = 0.02  # of a box, in the mesh's lengths
_LEAST_SEAT = 0.2  # of the plan's area
_LEAST_HOLLOW = 0.12


def _volume(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(high - low, _THINNEST).prod(axis=-1)


def _best_cut(points: np.ndarray) -> tuple[float, np.ndarray]:
    """The volume that it saves, and which points lie before it. A ring's first cut saves none, and is in its middle."""
    best, whole = (-1.0, np.ones(len(points), bool)), _volume(points.min(axis=0), points.max(axis=0))
    for axis in range(3):
        ordered = points[np.argsort(points[:, axis])]
        places = np.linspace(ordered[0, axis], ordered[-1, axis], _CUTS + 1)[1:-1]
        counts = np.searchsorted(ordered[:, axis], places).clip(1, len(points) - 1)
        before, after = (_volume(np.minimum.accumulate(p), np.maximum.accumulate(p)) for p in (ordered, ordered[::-1]))
        evenness = np.sqrt((places - ordered[0, axis]) * (ordered[-1, axis] - places))
        saved = whole - before[counts - 1] - after[-counts - 1] + 0.03 * whole * evenness
        if places[0] < places[-1] and saved.max() > best[0]:
            best = saved.max(), points[:, axis] < places[saved.argmax()]
    return best


def _boxes(points: np.ndarray, most: int) -> list[np.ndarray]:
    """Each is [2, 3]: its least corner and its greatest."""
    groups = [(points, *_best_cut(points))]
    while len(groups) < most and max(saved for _, saved, _ in groups) > 0:
        group, _, is_before = groups.pop(int(np.argmax([saved for _, saved, _ in groups])))
        halves = group[is_before], group[~is_before]
        groups += [(half, *(_best_cut(half) if len(half) > 1 else (-1.0, half))) for half in halves]
    return [np.array([group.min(axis=0), group.max(axis=0)]) for group, _, _ in groups]


def _largest_rectangle(is_free: np.ndarray) -> tuple[slice, slice] | None:
    """Of a plan's cells."""
    sums, best, most = np.pad(is_free.cumsum(axis=0).cumsum(axis=1), (1, 0)), None, 0
    for rows, columns in np.ndindex(is_free.shape):
        if (area := (rows + 1) * (columns + 1)) > most:
            a, b = rows + 1, columns + 1
            if len(fits := np.argwhere(sums[a:, b:] - sums[:-a, b:] - sums[a:, :-b] + sums[:-a, :-b] == area)):
                x, y = fits[len(fits) // 2]
                best, most = (slice(x, x + a), slice(y, y + b)), area
    return best


def _over(cells: tuple[slice, slice], half: np.ndarray, bottom: float, top: float) -> np.ndarray:
    plan = (np.array([[each.start for each in cells], [each.stop for each in cells]]) * 2 / _MAP - 1) * half[:2]
    return np.c_[plan, [bottom, top]]


def _seat(heights: np.ndarray, half: np.ndarray) -> np.ndarray | None:
    """The largest level rectangle that nothing is above."""
    tolerance, tops = 0.015 * half.max(), heights[np.isfinite(heights)]
    level = tops[np.argmax((np.abs(tops[:, None] - tops) < tolerance).sum(axis=1))]
    cells = _largest_rectangle(np.abs(heights - level) < tolerance)
    if cells is None or heights[cells].size < _LEAST_SEAT * heights.size:
        return None
    return _over(cells, half, heights[cells].max() - _THINNEST, heights[cells].max())


def _hollow(heights: np.ndarray, half: np.ndarray) -> np.ndarray | None:
    """The largest empty box over a floor, which walls stand all round."""
    is_deep = np.isfinite(heights) & (heights < -0.5 * half[2])
    is_walled = scipy.ndimage.binary_fill_holes(heights > 0.2 * half[2])
    cells = _largest_rectangle(is_deep & is_walled)
    if cells is None or heights[cells].size < _LEAST_HOLLOW * heights.size:
        return None
    return _over(cells, half, heights[cells].max(), half[2])


def stand_in(mesh: Mesh, length: float, *, is_container: bool) -> Document:
    """The `add` and `cavity` of a variant in a catalogue file, for a mesh of this `length` in centimetres."""
    half = np.maximum(mesh.half.astype(float), _THINNEST / 2)
    points, heights = surface_points(mesh.triangles.corners, 0.015), np.full((_MAP, _MAP), -np.inf)
    np.maximum.at(
        heights, tuple(((points[:, :2] / half[:2] + 1) * _MAP / 2).astype(int).clip(0, _MAP - 1).T), points[:, 2]
    )

    def entry(box: np.ndarray) -> Document:
        sides = np.maximum(box[1] - box[0], _THINNEST)
        middle = box.mean(axis=0).clip(sides / 2 - half, half - sides / 2)
        return {"box": (sides * length / 2).round(3).tolist(), "at": (middle * length / 2).round(3).tolist()}

    sparse = np.concatenate([points[:: 1 + len(points) // 20_000], points[points.argmin(0)], points[points.argmax(0)]])
    if not is_container:
        seat = _seat(heights, half)
        seats = [] if seat is None else [entry(seat) | {"seat": True}]
        return {"add": [*map(entry, _boxes(sparse, _MOST_BOXES)), *seats]}
    if (hollow := _hollow(heights, half)) is None:
        raise SvibjaxError("it has no floor with walls round it that is open at the top; check `up`, or its `role`.")
    # Whatever lies to each side of the hollow is a wall, and what is under it the floor.
    sides = [points[(points[:, axis] - hollow[end, axis]) * (2 * end - 1) >= 0] for axis in (0, 1) for end in (0, 1)]
    walls = [np.array([side.min(axis=0), side.max(axis=0)]) for side in sides if len(side)]
    floor = np.c_[hollow[:, :2], [-half[2], hollow[0, 2]]]
    return {"add": [*map(entry, [floor, *walls])], "cavity": entry(hollow)}
