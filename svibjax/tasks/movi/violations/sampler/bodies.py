"""Draw the objects of a scene's two worlds, and simulate them.

Each object moves along x in a lane of its own. The subjects' lane is y = 0, and the bystanders' lanes are behind it.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.objects.backgrounds import landscapes
from svibjax.objects.paints import linear
from svibjax.renderers.building import rotation
from svibjax.tasks.catalogue_scenes.rng import Rng
from svibjax.tasks.movi.recipes import Models
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.simulation import Simulation
from svibjax.tasks.movi.violations.vocabulary import (
    BODIES,
    BYSTANDERS,
    COLOR,
    COLORS,
    LENGTH,
    PLACE,
    PRESENCE,
    SCREEN_VARIANT,
    SCREENS,
    SHAPE,
    SHAPES,
    SIZE,
    SLOTS,
    VARIANTS,
    WALL,
    WALL_VARIANT,
)
from svibjax.tasks.movi.vocabulary import FLOOR_FRICTION, FRAME_RATE, GRAVITY

MODELS = Models(VARIANTS)
BODY_WORDS, BODY_DRAWS = 1 + BYSTANDERS + len(COLORS), 16 + 9 * BYSTANDERS

_LOOKALIKES = [{"cube", "cylinder"}, {"sphere", "teapot"}, {"cone", "teapot"}]  # in a small picture
_SHAPE_PAIRS = np.array(
    [[*map(SHAPES.index, pair)] for pair in itertools.permutations(SHAPES, 2) if set(pair) not in _LOOKALIKES], np.int32
)
_REBOUNDING = 3  # the first shapes, which meet a wall at the height of their centre and so do not topple
_IS_ANGULAR = np.isin(VARIANTS, ("cube", "teapot"))
_SCALES = np.array([{"torus": 0.95, "teapot": 0.9}.get(name, 1.0) for name in VARIANTS], np.float32)
_GROWTH = 1.9  # how much larger one subject is, if the worlds differ in size
# Both worlds are simulated at once, with the subject of world 1 moved far from everything else.
_ASIDE = np.zeros((SLOTS, 3), np.float32)
_ASIDE[1, 1] = -16.0


def palette() -> np.ndarray:
    """[colours, 3]: the objects' colours, in linear RGB."""
    return np.stack([*map(linear, COLORS.values())]).astype(np.float32)


def _reaches() -> np.ndarray:
    """[variants]: how far a model of size 1 may reach sideways from its centre of mass, at any heading."""
    solids = MODELS.solids
    sides = np.abs(solids.bounds - solids.center[:, None]).max(axis=1)[:, :2]
    return np.where(_IS_ANGULAR, np.hypot(*sides.T), sides[:, 1]).astype(np.float32)


def ground_colors() -> np.ndarray:
    """[backgrounds, 3]: the mean colour of each landscape's ground."""
    return (landscapes().soil + landscapes().cover) / 2


def _likest_colors() -> np.ndarray:
    """[backgrounds, 2]: the colour of the palette that is most like each ground, and the next."""
    distances = ((np.sqrt(palette()) - np.sqrt(ground_colors())[:, None]) ** 2).sum(axis=-1)
    return distances.argsort(axis=1)[:, :2].astype(np.int32)


def _distinct_colors(words: Array, background: Array) -> Array:
    """The palette's indices in a random order, but with the two colours that are most like the ground last."""
    likest = jnp.asarray(_likest_colors())[background]
    return jnp.argsort((words >> 1).at[likest].set(np.array([2**31 + 1, 2**31], np.uint32))).astype(jnp.int32)


def _subjects(rng: Rng, word: Array, difference: Array, swap_time: Array) -> dict[str, Array]:
    """Draw the two subjects and the wall. A subject passes x = 0 at about `swap_time`, unless the places differ."""
    has_wall, heading = difference == WALL, rng.sign()
    pair = jnp.asarray(_SHAPE_PAIRS)[below(word, len(_SHAPE_PAIRS))]
    shapes = jnp.where(difference == SHAPE, pair, below(word, jnp.where(has_wall, _REBOUNDING, len(SHAPES))))
    is_narrow = has_wall | (difference == PLACE)
    growth = np.array([1, _GROWTH], np.float32)
    sizes = jnp.where(difference == SIZE, rng.uniform(0.62, 0.72) * growth, rng.uniform(0.85, 1.15 - 0.15 * is_narrow))

    # An object that has two places is slow, so that it plainly cannot cross from one screen to the other unseen.
    slowest = jnp.select([has_wall, difference == PLACE], [2.6, 0.3], 0.7)
    fastest = jnp.select([has_wall, difference == PLACE], [3.0, 0.7], 2.0)
    speed = rng.uniform(slowest, fastest) * (has_wall | (rng.uniform() < 0.75))
    friction = rng.uniform(0.03, jnp.where(has_wall, 0.05, 0.08))
    slowing = friction * FLOOR_FRICTION * GRAVITY
    time = jnp.minimum(swap_time, speed / slowing)
    start = -heading * (speed * time - slowing * time**2 / 2)
    apart = jnp.where(difference == PLACE, rng.uniform(4.1, 4.5), 0.0) * np.array([-0.5, 0.5], np.float32)
    drop = rng.uniform(0.15, jnp.where(has_wall, 0.25, 0.8)) * (rng.uniform() < 0.4)

    wall_size = rng.uniform(1.35, 1.6)
    wall_x = heading * (sizes[0] / 2 + wall_size * MODELS.solids.bounds[WALL_VARIANT, 1, 0])

    def beside_wall(subjects: Array, wall: Array | float) -> Array:
        return jnp.append(jnp.broadcast_to(subjects, 2), jnp.asarray(wall, subjects.dtype))

    return {
        "object_present": jnp.stack([jnp.bool(True), difference != PRESENCE, has_wall]),
        "variants": beside_wall(shapes, WALL_VARIANT),
        "sizes": beside_wall(sizes, wall_size),
        "frictions": beside_wall(friction, 0.0),
        "restitutions": beside_wall(rng.uniform(jnp.where(has_wall, 0.88, 0.6), 0.95), 1.0),
        "x": beside_wall(start + apart, wall_x),
        "speeds": beside_wall(heading * speed, 0.0),
        "drops": beside_wall(drop, 0.0),
        "yaws": beside_wall(rng.angle(0.0) * ~has_wall, 0.0),
    }


def _bystanders(rng: Rng, words: Array) -> dict[str, Array]:
    """Draw the bystanders. Some come into view during the clip, or leave it."""
    count = (BYSTANDERS,)
    speeds = rng.uniform(-2.2, 2.2, count) * (rng.uniform(shape=count) < 0.6)
    return {
        "object_present": (rng.uniform(shape=count) < 0.6).at[0].set(True),
        "variants": below(words, len(SHAPES)),
        "sizes": rng.uniform(0.7, 1.15, count),
        "frictions": jnp.full(count, rng.uniform(0.03, 0.12)),
        "restitutions": jnp.full(count, rng.uniform(0.6, 0.95)),
        "x": rng.uniform(-4.5, 4.5, count) - speeds * (LENGTH / FRAME_RATE / 2),
        "speeds": speeds,
        "drops": rng.uniform(0.2, 1.2, count) * (rng.uniform(shape=count) < 0.35),
        "yaws": rng.angle(0.0, shape=count),
    }


def _lanes(reaches: Array) -> Array:
    """[BODIES]: each body's y, so that the lanes of bodies with these `reaches` do not touch."""
    front, behind = reaches[: BODIES - BYSTANDERS].max(), reaches[BODIES - BYSTANDERS :] + 0.2
    return jnp.pad(front + 0.4 + 2 * jnp.cumsum(behind) - behind, (BODIES - BYSTANDERS, 0))


def draw_worlds(rng: Rng, words: Array, difference: Array, swap_frame: Array, background: Array) -> Clips:
    """Draw and simulate the objects of both worlds, as one record in which the screens' slots are still empty.

    Args:
        rng: `BODY_DRAWS` random numbers.
        words: `BODY_WORDS` random words.
        difference: What the worlds differ in.
        swap_frame: The frame at which a subject reaches the wall's place.
        background: The landscape, from whose ground the objects' colours stand out.
    """
    subjects = _subjects(rng, words[0], difference, (swap_frame.astype(jnp.float32) + 0.5) / FRAME_RATE)
    drawn = jax.tree.map(jnp.append, subjects, _bystanders(rng, words[1 : 1 + BYSTANDERS]))
    variants, order = drawn["variants"], _distinct_colors(words[-len(COLORS) :], background)
    colors = jnp.append(jnp.stack([order[0], jnp.where(difference == COLOR, order[1], order[0]), -1]), order[2:-1])

    def of_variants(table: np.ndarray) -> Array:
        return jnp.asarray(table, jnp.float32)[variants]

    solids, sizes, is_wall = MODELS.solids, drawn["sizes"] * of_variants(_SCALES), variants == WALL_VARIANT
    heights = of_variants(solids.center[:, 2] - solids.bounds[:, 0, 2]) * sizes + drawn["drops"]
    lanes = _lanes(jnp.where(drawn["object_present"], of_variants(_reaches()) * sizes, 0.0))
    fields = {name: drawn[name] for name in ("object_present", "frictions", "restitutions")} | {
        "tossed": (drawn["speeds"] != 0) | (drawn["drops"] > 0),
        "factors": jnp.stack([jnp.where(is_wall, -1, variants), colors], axis=1),
        "sizes": sizes,
        "masses": jnp.where(is_wall, jnp.inf, of_variants(solids.volume) * sizes**3),
        "start_positions": jnp.stack([drawn["x"], lanes, heights], axis=1) + _ASIDE[:BODIES],
        "start_rotations": jax.vmap(lambda yaw: rotation(z=yaw))(drawn["yaws"] * of_variants(_IS_ANGULAR)),
        "start_velocities": jnp.pad(drawn["speeds"][:, None], ((0, 0), (0, 2))),
    }
    fields = {name: jnp.concatenate([field, jnp.zeros_like(field[:SCREENS])]) for name, field in fields.items()}
    start = Clips(
        fields,
        variants=jnp.pad(variants, (0, SCREENS), constant_values=SCREEN_VARIANT),
        start_rotations=fields["start_rotations"].at[BODIES:].set(np.eye(3, dtype=np.float32)[None]),
        camera_positions=jnp.zeros((LENGTH, 3), jnp.float32),  # it only tells the simulation the clip's length
    )
    moved = Simulation(MODELS)(None, start)
    aside = _ASIDE * moved.object_present[:, None]
    return moved.replace(
        masses=jnp.where(jnp.isinf(moved.masses), 0.0, moved.masses),
        positions=moved.positions - aside[None],
        start_positions=moved.start_positions - aside,
        end_positions=moved.end_positions - aside,
        collision_points=moved.collision_points - aside[None, :, None] * (moved.collisions[..., None] > 0),
    )
