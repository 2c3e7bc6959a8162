"""A viewer that judges a clip by simulating the objects that it cannot see. It shares no code with svibjax.

It is given what a camera with a range finder has: each frame's picture, depth and normals, the camera's matrices, and
the outlines of the visible surfaces, numbered anew in each frame. It knows that objects slide along x and slow down,
rebound from a wall, and keep their looks. A clip is possible if one such motion of each object explains every frame.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import ndimage

SPEEDS, SLOWINGS, REBOUNDS = np.arange(-3.6, 3.6, 0.04), (0.0, 0.1, 0.2, 0.3, 0.45), (0.7, 0.8, 0.9, 1.0)
HOPS = (0.0, 0.6, 1.2)  # an object may be this far above the ground
EXACT, ROUGH = 0.2, 1.3  # how well the x of an object is known when all of it shows, and when a part does
SLANTS = [-1, 0.15, 0.3, 0.6, 0.95, 1.01]  # bins of a normal's z


class View(NamedTuple):
    time: float
    picture: np.ndarray
    depth: np.ndarray
    normals: np.ndarray
    outlines: np.ndarray
    intrinsics: np.ndarray
    camera_from_world: np.ndarray

    def points(self):
        rows, columns = np.indices(self.depth.shape) + 0.5
        rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(self.intrinsics).T
        seen = rays * np.minimum(self.depth, 1e4)[..., None]
        return (seen - self.camera_from_world[:3, 3]) @ self.camera_from_world[:3, :3]

    def cover(self, hinge):
        """The depth beyond which an object may be hidden at each pixel. It cannot hide inside another object."""
        _, y, z = np.moveaxis(self.points(), -1, 0)
        depth = np.where((self.outlines > 0) & (z > 0.12), self.depth + np.where(y < hinge + 0.1, 0, 1), np.inf)
        return ndimage.minimum_filter(depth, 3)

    def shows(self, points, cover):
        """Whether an object at each of the points would be in plain view."""
        seen = (points @ self.camera_from_world[:3, :3].T + self.camera_from_world[:3, 3]) @ self.intrinsics.T
        columns, rows = np.floor(seen[..., :2] / seen[..., 2:]).astype(int).T
        height, width = self.depth.shape
        is_inside = (rows >= 2) & (rows < height - 2) & (columns >= 2) & (columns < width - 2)
        return is_inside & (cover[rows.clip(0, height - 1), columns.clip(0, width - 1)] > seen[..., 2])


class Sighting(NamedTuple):
    place: np.ndarray
    sides: np.ndarray
    slants: np.ndarray
    pixels: int
    is_whole: bool


def surfaces(view):
    points = view.points()
    return [(region, points[region]) for region in (view.outlines == n for n in np.unique(view.outlines) if n)]


def fixtures(view):
    """The y up to which the screens lie in the first frame, and the least and greatest corner of the wall, if any."""
    clouds = [cloud for _, cloud in surfaces(view)]
    hinge = max(cloud[:, 1].max() for cloud in clouds if cloud[:, 2].max() < 0.12 and len(cloud) > 50)
    walls = [cloud for cloud in clouds if np.ptp(cloud[:, 1]) > 1.4 and np.ptp(cloud[:, 0]) < 0.6 < cloud[:, 2].max()]
    return hinge, (walls[0].min(axis=0), walls[0].max(axis=0)) if walls else None


def sightings(view, hinge, wall):
    """The loose objects in a frame, by which of red, green and blue are strong in them."""
    found, heights = {}, view.points()[..., 2]
    for region, cloud in surfaces(view):
        middle = np.median(cloud, axis=0)
        is_wall = wall is not None and (wall[0] - 0.15 < middle).all() and (middle < wall[1] + 0.15).all()
        if len(cloud) < 6 or middle[1] < hinge + 0.1 or is_wall:
            continue
        color = np.median(view.picture[region], axis=0)
        around = ndimage.binary_dilation(region) & ~region & (view.outlines > 0) & (heights > 0.12)
        is_cut = region[[0, -1]].any() or region[:, [0, -1]].any()
        is_whole = not is_cut and not (view.depth[around] < view.depth[region].max()).any()
        slants = np.histogram(view.normals[region][:, 2], SLANTS)[0] / len(cloud)
        place = np.array([(cloud[:, 0].min() + cloud[:, 0].max()) / 2, *middle[1:]])
        sighting = Sighting(place, np.ptp(cloud, axis=0), slants, len(cloud), is_whole)
        name = tuple(color > 0.62 * color.max())
        found[name] = max(sighting, found.get(name, sighting), key=lambda each: each.pixels)
    return found


def motions(times, time, seen, wall):
    """[motions, times]: the x of an object in each of many motions that are at `seen` at that `time`."""
    speed, slowing, rebound = np.array(list(itertools.product(SPEEDS, SLOWINGS, REBOUNDS))).T[..., None]

    def travel(until):
        until = np.minimum(until, np.abs(speed) / (slowing + 1e-9))
        return speed * until - np.sign(speed) * slowing * until**2 / 2

    x = seen.place[0] + travel(times) - travel(time)
    if wall is None or not wall[0][1] < seen.place[1] < wall[1][1]:
        return x
    side = np.sign(wall[0][0] - seen.place[0])
    stop = wall[int(side < 0)][0] - side * seen.sides[0] / 2
    return np.where(side * (x - stop) > 0, stop - (x - stop) * rebound, x)


def looks_alike(first, second):
    heights = sorted([first.sides[2], second.sides[2]])
    return heights[1] < 1.4 * heights[0] + 0.05 and np.abs(first.slants - second.slants).sum() < 0.62


def explains(views, covers, track, wall):
    """Whether one motion explains the `track`, which has an object's sighting or None for each view."""
    whole = [(view, seen) for view, seen in zip(views, track, strict=True) if seen and seen.is_whole]
    if not whole:
        return True
    first_view, first = whole[0]
    clear = [seen for _, seen in whole if seen.pixels >= 30]
    if clear and not looks_alike(clear[0], clear[-1]):
        return False
    paths = motions(np.array([view.time for view in views]), first_view.time, first, wall)
    lowest = min(seen.place[2] for _, seen in whole)
    for number, (view, seen) in enumerate(zip(views, track, strict=True)):
        x = paths[:, number]
        if seen:
            paths = paths[np.abs(x - seen.place[0]) < (EXACT if seen.is_whole else ROUGH)]
        else:
            places = [np.column_stack(np.broadcast_arrays(x, first.place[1], lowest + hop)) for hop in HOPS]
            paths = paths[~np.all([view.shows(each, covers[number]) for each in places], axis=0)]
    return len(paths) > 0


def is_possible(views):
    hinge, wall = fixtures(views[0])
    seen, covers = [sightings(view, hinge, wall) for view in views], [view.cover(hinge) for view in views]
    return all(explains(views, covers, [each.get(name) for each in seen], wall) for name in set().union(*seen))


def views_of(clip, rng):
    """What the viewer is given of a rendered clip. The ids of its masks are shuffled in each frame."""
    return [
        View(
            clip["frame_numbers"][at] / 12,
            clip["frames"][at],
            clip["frames_depth"][at],
            clip["frames_normals"][at],
            np.append(0, 1 + rng.permutation(255))[clip["frames_mask"][at]],
            clip["intrinsics"][at],
            clip["camera_from_world"][at],
        )
        for at in range(len(clip["frames"]))
    ]
