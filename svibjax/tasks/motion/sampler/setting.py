"""Put the still things round a clip's actors: the props near them, and the place with its furniture.

Everything here reads all the siblings alike and never the answer, so the gaps that it leaves give no answer away.
Lengths are in metres.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import IS_INDOORS
from svibjax.objects.modelling import Box
from svibjax.renderers.geometry.vectors import Vec, clamp, floats, larger
from svibjax.tasks.catalogue_scenes.boxes import UP
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.furnishing import FURNITURE_COUNTS, furnish
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.motion.labels.trajectories import Trajectory
from svibjax.tasks.motion.sampler.casts import PROPS, Dimensions
from svibjax.tasks.motion.sampler.goals import Goal
from svibjax.tasks.motion.sampler.search import beneath
from svibjax.tasks.motion.vocabulary import MOST_OPTIONS, RANGE, SHIFT, STEPS, STRIDE, TURN

_SPOTS = 32  # how many candidate places are tried for each prop
SETTING_NUMBERS = 2 * _SPOTS * PROPS + 24
_HARD_LIGHT = floats([0.8, 0.4])  # the strengths of the sun and the sky where things fly, for dark shadows
_OCCLUDERS = (0, 1, 3)  # on each level, the most pieces of furniture that hide a part of an actor


class Siblings(NamedTuple):
    """Six clips, which repeat a question's siblings.

    Attributes:
        poses: The poses, with the components [6, 33].
        sized: [6, 2]: the actors' dimensions.
    """

    poses: Trajectory
    sized: Dimensions

    def at(self, rows: Array | slice, frames: Array | slice) -> Trajectory:
        """The poses of some siblings in some frames."""
        return jax.tree.map(lambda part: part[rows, frames] if part.ndim > 1 else part[0], self.poses)


def _spots(rng: Rng, goal: Goal, siblings: Siblings) -> Vec:
    """[props, spots]: draw candidate places on the ground for each prop.

    They depend on the camera and not on the actors, or a target's place among the props would show where it was before.
    """
    # The first two siblings have opposite answers, so their mean pose does not depend on the answer.
    ends = siblings.at(slice(2), STRIDE * goal.window)
    camera, forward = jax.tree.map(jnp.mean, (ends.camera, ends.forward))
    spread, shape = jnp.where(goal.form == TURN, jnp.float32(0.95), 0.6), (PROPS, _SPOTS)
    bearing = jnp.arctan2(forward.x, forward.y) + rng.uniform(-spread, spread, shape)
    # Distances are in units of the camera's height. A camera that looks steeply down sees only the ground close by.
    span = jnp.where((goal.form == RANGE) | (forward.z > -0.2), floats([1.8, 9.0]), floats([1.3, 4.2]))
    nearest, farthest = jnp.log(jnp.where(forward.z < -0.8, floats([0.15, 1.3]), span))
    distance = camera.z * jnp.exp(rng.uniform(nearest, farthest, shape))
    return Vec(camera.x + distance * jnp.sin(bearing), camera.y + distance * jnp.cos(bearing), 0.0)


def _merits(goal: Goal, siblings: Siblings, spots: Vec, props: Dimensions) -> Array:
    """[props, spots]: 0 if a prop at a spot would be in the way in any sibling, and else more for a better landmark.

    It must never touch the camera or be under an actor, nor hide an actor or its shadow in the nine measured frames.
    """
    spots, props = jax.tree.map(lambda part: part[..., None], (spots, Dimensions(*(each[:, None] for each in props))))

    def in_every(stride: int) -> tuple[Vec, list[tuple[Vec, Dimensions]]]:
        """The camera, and each actor with its dimensions, along one axis for the siblings and frames."""
        poses = siblings.at(slice(None), slice(None, None, stride))
        sized = [Dimensions(*(each[:, slot, None] for each in siblings.sized)) for slot in range(2)]
        moving = poses.camera, list(zip(poses.actors, sized, strict=True))
        return jax.tree.map(lambda part: jnp.broadcast_to(part, poses.camera.x.shape).reshape(1, 1, -1), moving)

    camera, actors = in_every(1)
    is_apart = (spots - camera).length() > 2.5 * props.radius
    for actor, sized in actors:
        is_apart &= beneath(spots - actor).length() > 1.02 * (props.footprint + sized.footprint)
    camera, actors = in_every(STRIDE)
    offset, is_aside = spots - camera, jnp.bool(True)
    for actor, sized in actors:
        for seen, reach in (actor, 0.55 * sized.radius), (beneath(actor), 0.2 * sized.radius):
            sight = seen - camera
            share = clamp(offset.dot(sight) / sight.dot(sight), 0.0, 1.0)
            is_aside &= (offset - sight * share).length() > 0.7 * props.radius + reach * share
    ends = jax.tree.map(lambda part: part.reshape(1, 1, -1), siblings.at(slice(None), STRIDE * goal.window))
    x, y, _ = ends.project(spots)
    # A turn needs no landmarks, and ones that are always in view would show where the camera looked before.
    is_landmark = (larger(jnp.abs(x), jnp.abs(y)) < 0.46).all(axis=-1) & (goal.form != TURN)
    # A target's direction shows best against close neighbours.
    distances = beneath(spots - ends.actors[0]).length().mean(axis=-1) / ends.camera.z.mean()
    closeness = jnp.where(goal.question == SHIFT, 1 / (1 + distances), 0)
    return (is_apart.all(axis=-1) & is_aside.all(axis=-1)) * (1 + is_landmark + closeness)


def place_props(rng: Rng, goal: Goal, siblings: Siblings, props: Dimensions, is_cast: Array) -> tuple[Array, Array]:
    """Give each prop that `is_cast` a free spot, one after another. Returns their positions, and which found room."""
    spots = _spots(rng, goal, siblings)
    spots = Vec(spots.x, spots.y, jnp.broadcast_to(props.rest[:, None], spots.x.shape))

    def settle(merits: Array, prop: Array) -> tuple[Array, tuple[Array, Array]]:
        choice = jnp.argmax(merits[prop])
        position, has_room = spots.stack()[prop, choice], merits[prop, choice] > 0
        is_crowded = beneath(spots - Vec.of(position)).length() < props.footprint[:, None] + props.footprint[prop]
        return jnp.where(is_crowded & has_room, 0, merits), (position, has_room)

    merits = _merits(goal, siblings, spots, props) * is_cast[:, None]
    return jax.lax.scan(settle, merits, jnp.arange(PROPS, dtype=jnp.int32))[1]


def _upright(low: Array, high: Array) -> Box:
    """The boxes along the world's axes that have these lowest and highest corners, extended down to the ground."""
    low = low * (1 - UP)
    return Box((low + high) / 2, (high - low) / 2, jnp.broadcast_to(np.eye(3, dtype=np.float32), (*low.shape, 3)))


def _high_sun(rng: Rng) -> Array:
    """The direction to a sun so high that each shadow lies under its object."""
    elevation, azimuth = rng.angle(0.0, 80.0, 86.0), rng.angle(0.0)
    return Vec(jnp.cos(elevation) * jnp.cos(azimuth), jnp.cos(elevation) * jnp.sin(azimuth), jnp.sin(elevation)).stack()


class Site(NamedTuple):
    """What `furnish_clip` needs to know besides the clips.

    Attributes:
        place: An index of `PLACES`.
        level: The level of difficulty.
        heading: The direction of the walls or the road, in radians.
        categories: [O]: the categories of the actors and the props.
        props: [3]: the props' boxes, which have no size if they are absent.
    """

    place: Array
    level: Tensor
    heading: Array
    categories: Array
    props: Box


def furnish_clip(
    catalogue: Catalogue, key: Array, rng: Rng, goal: Goal, siblings: Siblings, site: Site
) -> dict[str, Array]:
    """The fields of the place and its furniture, which keeps out of the way in every sibling."""
    poses, sized = siblings
    actors = jnp.stack([actor.stack() for actor in poses.actors], axis=2)
    halves = Vec(sized.footprint, sized.footprint, sized.rest).stack()[:, None]
    lows, highs = (actors - halves).min(axis=0), (actors + halves).max(axis=0)
    # The camera's box reaches further by a random amount, so that the walls do not show where it has been.
    eyes, slack = poses.camera.stack(), poses.camera.z.mean() * rng.uniform(0.2, 0.9, (2, 1, 3)) * floats([[[1, 1, 0]]])
    swept = _upright(
        jnp.concatenate([lows.min(axis=0), eyes.min(axis=(0, 1))[None] - slack[0]]),
        jnp.concatenate([highs.max(axis=0), eyes.max(axis=(0, 1))[None] + slack[1]]),
    )
    keep = Box(*map(jnp.concatenate, zip(swept, site.props, strict=True)))

    # The cameras are those of all siblings at the window's ends, and between them those of a random one in every frame.
    ends, some = np.arange(MOST_OPTIONS, dtype=np.int32), rng.uniform(0, 12).astype(jnp.int32) % goal.option_count
    rows = jnp.concatenate([ends, jnp.full(STEPS + 1, some), ends])
    first, last = (jnp.full(MOST_OPTIONS, end) for end in goal.window)
    frames = STRIDE * jnp.concatenate([first, np.arange(STEPS + 1, dtype=np.int32), last])
    views = siblings.at(rows, frames)
    fields = furnish(
        catalogue,
        key,
        site.place,
        Pinhole(views.camera.stack(), views.rotation(), views.focal),
        keep,
        watch=_upright(lows[frames], highs[frames]),
        avoid=site.categories[:2],
        count=jnp.asarray(FURNITURE_COUNTS, jnp.int32)[site.level],
        # What hides the foot of a flyer's box would hide its shadow.
        occluders=jnp.asarray(_OCCLUDERS, jnp.int32)[site.level] * ~goal.is_in_air,
        heading=site.heading,
    )
    # A room gets no rug, which would cover the boards and tiles against which motion shows.
    has_patch = jnp.stack([~jnp.asarray(IS_INDOORS)[site.place], jnp.bool(True)])
    fields["place_bounds"] *= has_patch[:, None, None]
    lighting = {"sun": _high_sun(rng), "light": _HARD_LIGHT}
    return fields | {name: jnp.where(goal.is_in_air, value, fields[name]) for name, value in lighting.items()}
