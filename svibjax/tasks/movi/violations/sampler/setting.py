"""Fit a camera, a sun and screens to the simulated motion of both worlds, and find what the screens hide.

The screens lie flat at first, so that a viewer sees all that there is. They stand upright around the swap. Then they
fall again, unless the worlds differ in the wall: there the subject itself comes out to tell which world it is in.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.camera import Camera, View
from svibjax.renderers.geometry.vectors import Vec
from svibjax.tasks.catalogue_scenes.boxes import turned
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.violations.sampler.bodies import MODELS
from svibjax.tasks.movi.violations.sampler.screens import THICKNESS, Screen, box_corners, fitted_screen, with_shadows
from svibjax.tasks.movi.violations.vocabulary import (
    BODIES,
    LENGTH,
    PLACE,
    SCREENS,
    SHARED_FRAMES,
    SHOWN_FRAMES,
    SPHERE,
    WALL,
    WALL_SLOT,
)

SETTING_DRAWS = 20 + 7 * SCREENS
FIRST_SWAP, LAST_SWAP, LAST_SWAP_AT_WALL = 13, 21, 16
TIMES = np.arange(LENGTH, dtype=np.float32)

_DIFFERING = WALL_SLOT + 1  # the slots that may differ between the worlds
# How far inside a screen's outline an object and its shadow must be to count as concealed. It covers the shadow's soft
# edge, and a pixel of a picture of 128 px.
_CONCEALING_MARGIN = 0.1
_LEAST_MARGIN = _CONCEALING_MARGIN + 0.02
_SCREEN_REACH = 1.4  # how far to each side of a hidden subject the camera leaves room for its screen


class Setting(NamedTuple):
    """A scene's camera, sun and S screens, and what the camera sees of its bodies in each of T frames.

    Attributes:
        camera: The camera, with a position [T, 3] for each frame.
        sun: [3]: the direction to the sun.
        screens: The screens, stacked along an axis [S].
        has_body: [bodies]: false for an empty slot, and for a bystander that is left out.
        has_screen: [S]: false for a screen that is left out.
        tilts: [T, S]: each screen's tilt.
        concealed: [T, bodies]: whether one screen hides all of a subject or of the wall, and its shadow.
        boxes: [T, bodies, 4]: each body's box in the picture, or zeros if its centre is not in view.
        is_sound: Whether the swap is hidden, and a viewer sees enough before and after it.
    """

    camera: Camera
    sun: Array
    screens: Screen
    has_body: Array
    has_screen: Array
    tilts: Array
    concealed: Array
    boxes: Array
    is_sound: Array


def _bounding_boxes(worlds: Clips) -> tuple[Array, Array]:
    """The centre and the half sides, both [T, bodies, 3], of a box along the world's axes that holds each body."""
    solids, variants, sizes = MODELS.solids, worlds.variants[:BODIES], worlds.sizes[:BODIES, None]
    middles, halves = (
        (jnp.asarray(table, jnp.float32)[variants] * sizes)[None]
        for table in (solids.bounds.mean(axis=1) - solids.center, np.ptp(solids.bounds, axis=1) / 2)
    )
    rotations = worlds.rotations[:, :BODIES]
    halves = jnp.where((variants == SPHERE)[None, :, None], halves, turned(jnp.abs(rotations), halves))
    return worlds.positions[:, :BODIES] + turned(rotations, middles), halves


def _direction(azimuth: Array, elevation: Array) -> Array:
    """[..., 3]: the unit vector that is `elevation` above the horizon, and `azimuth` from −y towards x."""
    level = jnp.cos(elevation)
    return jnp.stack(jnp.broadcast_arrays(level * jnp.sin(azimuth), -level * jnp.cos(azimuth), jnp.sin(elevation)), -1)


def _camera(rng: Rng, azimuth: Array, spans: Array) -> Camera:
    """A camera that stands still or circles slowly, and sees the subjects' lane between the x of `spans` [T, 2]."""
    drift = rng.angle(0.0, -8.0, 8.0) * (rng.uniform() < 0.5)
    azimuths, focal = azimuth + drift * (TIMES / LENGTH - 0.5), rng.uniform(1.15, 1.7)
    backward = _direction(azimuths, rng.angle(0.0, 15.0, 27.0))
    middle = (spans.min() + spans.max()) / 2
    target = jnp.stack([middle + rng.uniform(-0.3, 0.3), rng.uniform(0.0, 0.5), rng.uniform(0.6, 1.1)])
    # Keep the lane's middle and its near edge in view, also for an object that is 1 above the target.
    x, y = jnp.tile(spans - target[0], 2), np.array([[0, 0, -1, -1]], np.float32) - target[1]
    aside = x * jnp.cos(azimuths)[:, None] + y * jnp.sin(azimuths)[:, None]
    nearer = x * backward[:, :1] + y * backward[:, 1:2] + backward[:, 2:]
    distance = (jnp.abs(aside) * (2 * focal / rng.uniform(0.92, 0.99)) + nearer).max()
    least = focal * rng.uniform(5.5, 7.0)
    return Camera(target[None] + backward * jnp.maximum(distance, least), target, focal)


def _projected(camera: Camera, points: Array) -> Array:
    """[T, ..., 2]: where `points` [T, ..., 3] are in a square picture that runs from 0 to 1."""

    def project(position: Array, seen: Array) -> Array:
        return jnp.stack(View.of(camera._replace(position=position), (1, 1)).project(Vec.of(seen)), axis=-1)

    return jax.vmap(project)(camera.position, points)


def _tilts(rng: Rng, swap_frame: Array, stays_up: Array) -> Array:
    """[T, S]: the screens' tilts. They are flat up to frame 3, upright around a swap, and flat from frame 30 on."""

    def progress(start: Array) -> Array:
        share = jnp.clip((TIMES[:, None] - start[None]) / rng.uniform(4.0, 6.0, (1, SCREENS)), 0.0, 1.0)
        return share * share * (3 - 2 * share)

    risen = progress(rng.uniform(3.0, 5.0, (SCREENS,)))
    earliest = jnp.maximum(swap_frame + SHARED_FRAMES.stop, 19).astype(jnp.float32)
    fallen = jnp.where(stays_up, 0.0, progress(rng.uniform(earliest, 24.0, (SCREENS,))))
    return math.pi / 2 * (1 - risen + fallen)


def _screens(rng: Rng, difference: Array, cameras: Array, points: Array, hidden: Array, y: Array) -> Screen:
    """The two screens, which hide the `points` [T, 3, K, 3] of the subjects and the wall where `hidden` [T, 3] says.

    If the worlds differ in place, each subject has a screen of its own. Otherwise the first screen hides everything,
    and the second stands beside it.
    """
    is_split, is_tight = difference == PLACE, (difference == PLACE) | (difference == WALL)

    def fitted(slots: Array) -> Screen:
        most = jnp.where(is_tight, np.array([0.2, 0.2, 0.5], np.float32), np.array([0.7, 0.7, 0.6], np.float32))
        return fitted_screen(y, cameras, points, hidden & slots[None], rng.uniform(_LEAST_MARGIN, most, (3,)))

    is_second = np.arange(_DIFFERING) == 1
    first, second = fitted(~(is_split & is_second)), fitted(~is_split | is_second)
    shift = rng.sign() * (jnp.maximum(first.right - second.left, second.right - first.left) + rng.uniform(0.4, 1.2))
    shift = jnp.where(is_split, 0.0, shift)
    second = second._replace(left=second.left + shift, right=second.right + shift)
    return jax.tree.map(lambda *fields: jnp.stack(fields), first, second)


def _is_eclipsed(boxes: Array) -> Array:
    """[bodies]: whether a body is a bystander that is behind a nearer body as a question starts or ends.

    Such a bystander might seem to appear or to vanish. It touches nothing, so it can be left out.
    """
    boxes = boxes[np.array([SHOWN_FRAMES[0], SHOWN_FRAMES[-1]])]
    low, high, middles = (
        boxes[:, None, :, :2],
        boxes[:, None, :, 2:],
        (boxes[:, :, None, :2] + boxes[:, :, None, 2:]) / 2,
    )
    is_nearer = np.tri(BODIES, k=-1, dtype=bool) & (np.arange(BODIES) >= _DIFFERING)[:, None]
    return (((low < middles) & (middles < high)).all(axis=-1) & is_nearer[None]).any(axis=(0, 2))


def draw_setting(rng: Rng, worlds: Clips, difference: Array, swap_frame: Array) -> Setting:
    """Fit a setting to the simulated `worlds`, from `SETTING_DRAWS` random numbers."""
    is_split, has_wall = difference == PLACE, difference == WALL
    is_there, (centers, halves) = worlds.object_present[:_DIFFERING], _bounding_boxes(worlds)
    corners = box_corners(centers, halves)
    since_swap = np.arange(LENGTH, dtype=np.int32) - swap_frame
    is_shared = (SHARED_FRAMES.start <= since_swap) & (since_swap < SHARED_FRAMES.stop)

    # A wall is seen at a slant, so that it shows a face. Two screens are seen from the front, so that the gap shows.
    azimuth = rng.sign() * rng.angle(0.0, 16.0 * has_wall, jnp.where(is_split, 10.0, 25.0))
    x, reach = centers[:, :2, 0], jnp.maximum(halves[:, :2, 0], _SCREEN_REACH * is_shared[:, None])
    ends = [(side * x + reach).max(axis=1, where=is_there[None, :2], initial=-jnp.inf) * side for side in (-1, 1)]
    camera = _camera(rng, azimuth, jnp.stack(ends, axis=1))
    # The sun is high and behind the camera, so that a screen which hides an object need not be much larger to hide its
    # shadow too.
    aside = jnp.where(is_split | has_wall, 35.0, 65.0)
    sun = _direction(azimuth + rng.angle(0.0, -aside, aside), rng.angle(0.0, 52.0, 70.0))

    points = with_shadows(corners[:, :_DIFFERING], sun)
    front = corners[:, :_DIFFERING, :, 1].min(where=is_there[None, :, None], initial=0.0)
    to_hide = jnp.stack([is_shared, is_shared, since_swap >= SHARED_FRAMES.start], axis=1) & is_there[None]
    screens = _screens(rng, difference, camera.position, points, to_hide, front - THICKNESS - 0.12)
    has_screen = jnp.stack([jnp.bool(True), is_split | (~has_wall & (rng.uniform() < 0.4))])
    tilts = _tilts(rng, swap_frame, has_wall)

    def behind(seen: Array, margin: float = 0.0) -> Array:
        """[S, T, ...]: whether each screen hides each of the points [T, ..., 3]."""

        def by(screen: Screen, is_present: Array, own_tilts: Array) -> Array:
            return is_present & jax.vmap(screen.hides, (0, 0, 0, None))(own_tilts, camera.position, seen, margin)

        return jax.vmap(by, (0, 0, 1))(screens, has_screen, tilts)

    concealed = behind(points, _CONCEALING_MARGIN).all(axis=-1).any(axis=0) & is_there[None]
    # Each body's centre, and its two ends along x.
    steps = np.array([[0, 0, 0], [-1, 0, 0], [1, 0, 0]], np.float32)
    marks = centers[:, :, None] + halves[:, :, None] * steps[None, None]
    in_view = ~behind(marks).any(axis=0) & (jnp.abs(_projected(camera, marks) - 0.5) < 0.5).all(axis=-1)
    outlines = jnp.clip(_projected(camera, corners), 0.0, 1.0)
    boxes = jnp.concatenate([outlines.min(axis=2), outlines.max(axis=2)], axis=-1) * in_view[:, :, :1]

    is_plain = in_view[np.array([*SHOWN_FRAMES[:2], SHOWN_FRAMES[-1]]), :2].all(axis=(0, 2)) | ~is_there[:2]
    has_gap = ~is_split | (screens.left[1] - screens.right[0] > 0.75 * worlds.sizes[0])
    is_sound = (concealed | ~to_hide).all() & is_plain.all() & has_gap
    has_body = worlds.object_present[:BODIES] & ~_is_eclipsed(boxes * worlds.object_present[None, :BODIES, None])
    concealed = jnp.pad(concealed, ((0, 0), (0, BODIES - _DIFFERING)))
    return Setting(camera, sun, screens, has_body, has_screen, tilts, concealed, boxes, is_sound)
