"""Sample the first state of an episode. Every choice is made in integers, so that all platforms agree on it.

Positions are in *grid steps*, of which `GRID` make a table width. `words` are random uint32 values, and a body's
*reach* is the radius of the circle round its outline.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import below, example_key, random_words
from svibjax.core.types import Tensor
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.vocabulary import (
    GRID,
    OCCLUDER_SIDE,
    STUDIO_CAMERA,
    STUDIO_SIDE,
    footprint_rows,
    grid_reaches,
    occluder_height,
)
from svibjax.tasks.factor_worlds.worlds import World

_MARGIN = 0.03  # table widths added round an occluder, so that a body whose centre is in view also shows its shape


def hides(world: World, occluders: Array, places: Array) -> Array:
    """Whether occluders cover the centres of bodies at `places`. Both are [..., 2] in grid steps, and broadcast."""
    if world.is_3d:  # project each position along the camera's ray, to the height of the occluders
        *ground, height = STUDIO_CAMERA
        below_camera = np.round((np.array(ground) / STUDIO_SIDE + 0.5) * GRID).astype(np.int32)
        shrink = (height - occluder_height(world)) / (height - min(world.space.sizes))
        places = below_camera + (places - below_camera) * round(shrink * GRID) // GRID
    return (jnp.abs(places - occluders) < round((OCCLUDER_SIDE / 2 + _MARGIN) * GRID)).all(axis=-1)


_CANDIDATES, _OCCLUDER_CANDIDATES = 16, 64
# If objects start in motion: the most that they move along each axis in a step, in grid steps, and the most that they
# turn, in 1 / `GRID` radians.
_FASTEST = 240
_FASTEST_SPIN = 600


class Source(NamedTuple):
    """The arrays that a split's sampler draws from. They are arguments, so that splits share a compiled program.

    Attributes:
        root: The task's root key.
        binds: Combinations of factor values, each as one row-major number (a flat bind), padded to a fixed length.
        bind_count: How many of `binds`, from the first on, the split uses.
        counts: The numbers of objects that an episode may have, padded to a fixed length.
        count_choices: How many of `counts`, from the first on, the split uses.
        properties: [binds, 4]: the properties of each flat bind.
        first_bind_count: How many of `binds` the first object draws from, if that differs from `bind_count`.
    """

    root: Tensor
    binds: Tensor
    bind_count: Tensor
    counts: Tensor
    count_choices: Tensor
    properties: Tensor
    first_bind_count: Tensor | None = None


def _cells_across(bodies: int) -> int:
    """The number of cells along each side of the table, when it is cut into enough equal squares for `bodies`."""
    return math.ceil(math.sqrt(bodies))


def check_room(world: World, name: str, objects: int) -> None:
    """Raise unless each object and the pusher fit in square cells of their own, so that placement cannot fail.

    `name` is the option that set the number of `objects`, for the error message.
    """
    across = GRID // (2 * int(grid_reaches(world).max()))
    if across < _cells_across(objects + 1):
        fewer = f"lower {name} to {across**2 - 1}, or " if across > 1 else ""
        raise SvibjaxError(
            f"{name} is {objects}, and the table has no room for so many of size "
            f"{max(world.space.sizes)} beside the pusher; {fewer}list smaller sizes in factors.size."
        )


def _inside(words: Array, reach: Array, side: int = GRID) -> Array:
    """Uniform coordinates at which a body of radius `reach` lies wholly within [0, side]."""
    return reach + below(words, side - 2 * reach + 1)


def _scattered(words: Array, reaches: Array, present: Array) -> tuple[Array, Array]:
    """Place each body in turn at the first of its random candidates that overlaps no earlier body.

    Returns:
        The positions in grid steps, and whether every body found a free one.
    """
    candidates, slots = _inside(words, reaches[:, None, None]), jnp.arange(len(reaches))

    def place(places: Array, slot: Array) -> tuple[Array, Array]:
        own = candidates[slot]
        is_apart = ((own[:, None] - places) ** 2).sum(axis=-1) >= (reaches + reaches[slot]) ** 2
        is_clear = (is_apart | ~present | (slots >= slot)).all(axis=1)
        return jnp.where((slots == slot)[:, None], own[is_clear.argmax()], places), is_clear.any() | ~present[slot]

    places, found = jax.lax.scan(place, candidates[:, 0], slots)
    return places, found.all()


def _in_cells(ranks: Array, words: Array, reaches: Array) -> Array:
    """The fallback placement: each body lies at a random position inside its own random cell of the table."""
    across = _cells_across(len(reaches))
    cells = jnp.stack(jnp.divmod(jnp.argsort(ranks, stable=True)[: len(reaches)], across), axis=1).astype(jnp.int32)
    return cells * (GRID // across) + _inside(words, reaches[:, None], GRID // across)


@dataclasses.dataclass(frozen=True)
class StartSampler:
    """Makes the first state of one episode from its index, with `slots` object slots and `occluders` plates."""

    world: World
    slots: int
    occluders: int
    starts_moving: bool

    retries_often = False

    def __call__(self, source: Source, index: Array) -> State:
        slots, bodies = self.slots, self.slots + 1
        shapes = {
            "count": (),
            "binds": (slots,),
            "angles": (slots,),
            "motion": (slots, 3),
            "candidates": (bodies, _CANDIDATES, 2),
            "cells": (_cells_across(bodies) ** 2,),
            "occluders": (self.occluders, _OCCLUDER_CANDIDATES, 2),
        }
        ends = np.cumsum([*map(math.prod, shapes.values())])
        parts = jnp.split(random_words(example_key(jnp.asarray(source.root), index), int(ends[-1])), ends[:-1])
        words = {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}

        present = jnp.arange(slots) < jnp.asarray(source.counts)[below(words["count"], source.count_choices)]
        pool = jnp.maximum(source.bind_count, 1)
        if source.first_bind_count is not None:
            pool = jnp.where(np.arange(slots) == 0, source.first_bind_count, pool)
        binds = jnp.asarray(source.binds)[below(words["binds"], pool)]
        factors = self.world.space.unravel(binds)
        rows = jnp.append(footprint_rows(self.world, factors), -1)
        reaches = jnp.asarray(grid_reaches(self.world))[rows]
        scattered, is_placed = _scattered(words["candidates"], reaches, jnp.append(present, True))
        places = jnp.where(is_placed, scattered, _in_cells(words["cells"], words["candidates"][:, 0], reaches))
        limits = np.array([_FASTEST, _FASTEST, _FASTEST_SPIN], np.int32) * self.starts_moving
        motion = below(words["motion"], 2 * limits + 1) - limits

        def measure(steps: Array, unit: float = 1 / GRID) -> Array:
            return jnp.where(present.reshape(-1, *[1] * (steps.ndim - 1)), steps, 0).astype(jnp.float32) * unit

        state = State(
            index=index,
            valid=(index[0] < np.uint32(2**31)) & (source.bind_count > 0),
            time=jnp.int32(0),
            factors=jnp.where(present[:, None], factors, -1),
            properties=jnp.where(present[:, None], jnp.asarray(source.properties)[binds], 0),
            object_present=present,
            positions=measure(places[:-1]),
            angles=measure(below(words["angles"], GRID) - GRID // 2, 2 * math.pi / GRID),
            velocities=measure(motion[:, :2]),
            angular_velocities=measure(motion[:, 2]),
            pusher_positions=places[-1].astype(jnp.float32) / GRID,
            pusher_velocities=jnp.zeros(2, jnp.float32),
            contacts=jnp.zeros((slots, slots + 2), bool),
        )
        if not self.occluders:
            return state
        # An object's factors decide its properties, so the occluders are put where they hide the fewest bodies at
        # first.
        candidates = _inside(words["occluders"], jnp.int32(OCCLUDER_SIDE / 2 * GRID))
        hidden = (hides(self.world, candidates[:, :, None], places) & jnp.append(present, True)).sum(axis=-1)
        centres = candidates[np.arange(self.occluders), hidden.argmin(axis=1)]
        return state.replace(occluders=centres.astype(jnp.float32) / GRID)
