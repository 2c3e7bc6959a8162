"""Which catalogue objects move and which stand by, and how large an actor must be to be seen."""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.core.types import Tensor
from svibjax.objects.modelling import Box
from svibjax.tasks.motion.vocabulary import CATALOGUE
from svibjax.tasks.scenery.visibility import outline_area

# Bulky from every side, so that none thins to a sliver as the view changes.
ACTOR_NAMES = (
    *("ball", "can", "clock", "helmet", "mug", "parcel", "vase", "microwave"),
    *("bear", "cow", "elephant", "rabbit", "sheep", "car", "truck"),
)
# None is an actor, so that a noun in a question fits one object.
NEAR_PROP_NAMES = ("bottle", "lamp", "bench", "cabinet", "chair", "fridge", "sofa", "stool", "table", "tree", "crate")
FAR_PROP_NAMES = ("tree", "large")


class Dimensions(NamedTuple):
    """Of a variant scaled so that its smallest outline has area 1: its radius, and the height of its centre."""

    radius: Tensor
    rest: Tensor


@functools.cache
def all_dimensions() -> Dimensions:
    """Of every variant."""
    shapes = CATALOGUE.shapes
    around, above = np.radians(np.mgrid[0:180:22.5, 0:91:30]).reshape(2, -1, 1)
    toward = np.stack([np.cos(around) * np.cos(above), np.sin(around) * np.cos(above), np.sin(above)], axis=-1)
    parts, half = Box(shapes.parts.center, shapes.parts.half_size, shapes.parts.rotation), shapes.size / 2
    side = np.sqrt(outline_area(parts, shapes.parts.kind, shapes.parts.ratio, half, toward).min(axis=0))
    return Dimensions((np.linalg.norm(half, axis=1) / side).astype(np.float32), (half[:, 2] / side).astype(np.float32))


def largest_dimensions() -> Dimensions:
    """A ball on the ground that holds any actor."""
    rows = [row for name in ACTOR_NAMES for row in CATALOGUE.categories[CATALOGUE.names.index(name)].variants]
    return Dimensions(*[all_dimensions().radius[rows].max()] * 2)


def category_among(names: tuple[str, ...], choice: Array) -> Array:
    return jnp.asarray([CATALOGUE.names.index(name) for name in names], jnp.int32)[choice]


def draw_actors(words: Array) -> Array:
    """Two different categories, from two random words."""
    count = len(ACTOR_NAMES)
    first = below(words[0], count)
    return category_among(ACTOR_NAMES, jnp.stack([first, (first + 1 + below(words[1], count - 1)) % count]))
