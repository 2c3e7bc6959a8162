"""The poses in which a shape rests on the floor, found by toppling its convex hull from face to face."""

from typing import NamedTuple

import numpy as np
import scipy  # it loads each of its modules on first use

from svibjax.physics.rigid.probes import Probes, sphere_directions
from svibjax.renderers.meshes.triangles import unit

POSES = 32
_SETTLING_TURNS = 40
_NUDGE = 0.1  # radians; a pose from which such a tilt lowers the centre of mass is too precarious


class Resting(NamedTuple):
    """For each of S shapes, `POSES` equally likely poses at rest on the floor. Each may also be turned about z.

    Attributes:
        quaternion: [S, POSES, 4], the shape's rotation.
        height: [S, POSES], the height of the shape's origin, at scale 1.
    """

    quaternion: np.ndarray
    height: np.ndarray


def _solid_angles(corners: np.ndarray) -> np.ndarray:
    """The solid angle of each triangle [F, 3, 3] from the origin, by Van Oosterom and Strackee's formula."""
    rays = unit(corners)
    return 2 * np.arctan2(np.abs(np.linalg.det(rays)), 1 + (rays * np.roll(rays, 1, axis=1)).sum(axis=(1, 2)))


def _landings(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The outward normals [F, 3] of the hull's faces on which it can lie, and the solid angle that topples onto each.

    The centre of mass is the origin. The hull tips over the edge that this lies farthest beyond, until there is none.
    """
    hull = scipy.spatial.ConvexHull(points, qhull_options="QJ")
    corners, normals = points[hull.simplices], hull.equations[:, :3]
    starts, edges = np.roll(corners, 1, axis=1), np.roll(corners, -1, axis=1) - np.roll(corners, 1, axis=1)
    inward = unit(np.cross(normals[:, None], edges))
    inward *= np.sign(((corners - starts) * inward).sum(axis=2, keepdims=True))
    margins, faces = -(starts * inward).sum(axis=2), np.arange(len(corners))
    is_stable = margins.min(axis=1) >= -1e-6 * np.abs(points).max()
    following = np.where(is_stable, faces, hull.neighbors[faces, margins.argmin(axis=1)])
    for _ in range(len(faces).bit_length()):
        following = following[following]
    return normals[is_stable], np.bincount(following, _solid_angles(corners), len(faces))[is_stable]


def _heights(probes: Probes, downs: np.ndarray) -> np.ndarray:
    """How high the origin is above the floor when each of the directions [..., 3] points down."""
    return probes.reach(downs.reshape(-1, 3))[0].max(axis=0).reshape(downs.shape[:-1])


def _settled(probes: Probes, downs: np.ndarray, noise: float) -> np.ndarray:
    """Tilt each pose [P, 3] for as long as that lowers the origin by over `noise`. The hull's faces are too coarse."""
    steps, rows = np.full(len(downs), _NUDGE), np.arange(len(downs))
    for tilts in sphere_directions(12 * _SETTLING_TURNS).reshape(12, -1, 3).swapaxes(0, 1):
        tilted = unit(downs[:, None] + steps[:, None, None] * np.r_[np.zeros((1, 3)), tilts])
        best = (_heights(probes, tilted) + noise * (np.arange(13) > 0)).argmin(axis=1)
        downs, steps = tilted[rows, best], np.minimum(steps * np.where(best > 0, 1.5, 0.5), 2 * _NUDGE)
        if steps.max() < 1e-3:
            break
    return downs


def resting_poses(probes: Probes, center: np.ndarray) -> Resting:
    """The poses of one shape, each about as often as it ends so when it is set down gently in a random rotation."""
    probes, directions = probes._replace(center=probes.center - center), sphere_directions(1000)
    reach, t = probes.reach(directions)
    farthest = probes.select(rows := reach.argmax(axis=0))
    points = farthest.at(t[rows, np.arange(len(rows)), None])[:, 0] + farthest.radius[:, None] * directions
    downs, shares = _landings(np.unique(points, axis=0))
    likeliest = np.argsort(-shares, kind="stable")[: 2 * POSES]
    downs, shares = downs[likeliest], shares[likeliest]
    tilted = unit(downs[:, None] + _NUDGE * np.r_[np.zeros((1, 3)), sphere_directions(12)])
    heights = _heights(probes, tilted)
    drops = heights[:, 0] - heights.min(axis=1)
    shares = np.cumsum(shares * (drops <= max(drops.min(), 5e-4 * reach.max())))
    chosen = np.searchsorted(shares, (np.arange(POSES) + 0.5) / POSES * shares[-1])
    distinct, chosen = np.unique(chosen, return_inverse=True)
    downs = _settled(probes, downs[distinct], 1e-6 * reach.max())[chosen]
    x, y, z = downs.T
    quaternions = np.where(z[:, None] < 1 - 1e-9, unit(np.c_[1 - z, -y, x, 0 * z]), (0, 1, 0, 0))
    return Resting(quaternions, _heights(probes, downs) + downs @ center)
