"""Phrases that pick out one object among several of the same noun, such as "the mug that is on the shelf"."""

import enum
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.objects.catalogue import Catalogue
from svibjax.objects.facts import facts
from svibjax.renderers.shading.noise import cell_value
from svibjax.tasks.catalogue_scenes.cameras import Pinhole


class Way(enum.IntEnum):
    """The ways to pick out an object. `ON`, `NEAREST` and `FARTHEST` relate it to another object, the *anchor*."""

    NOUN = 0
    COLOR = 1
    ON = 2
    NEAREST = 3
    FARTHEST = 4
    LEFTMOST = 5
    RIGHTMOST = 6
    FOREMOST = 7
    HINDMOST = 8


_WORDINGS = {
    Way.NOUN: ("the {noun}",),
    Way.COLOR: ("the {color} {noun}",),
    Way.ON: ("the {noun} that is on {anchor}", "the {noun} resting on {anchor}"),
    Way.NEAREST: ("the {noun} that is nearest to {anchor}", "the {noun} closest to {anchor}"),
    Way.FARTHEST: ("the {noun} that is farthest from {anchor}", "the {noun} furthest away from {anchor}"),
    Way.LEFTMOST: ("the leftmost {noun} in the picture", "the {noun} that is farthest left in the picture"),
    Way.RIGHTMOST: ("the rightmost {noun} in the picture", "the {noun} that is farthest right in the picture"),
    Way.FOREMOST: ("the {noun} that is nearest to the camera", "the {noun} closest to the camera"),
    Way.HINDMOST: ("the {noun} that is farthest from the camera", "the {noun} furthest away from the camera"),
}
_DISTANCE_RATIO = 1.35  # of a rival's distance from an anchor to the object's, or the other way round
_DEPTH_RATIO = 1.15  # the same for distances from the camera
_LEAST_ASIDE = 0.06  # between two centres in the image, as a share of its side


class Lineup(NamedTuple):
    """The O objects of a picture.

    Attributes:
        categories: [O]: each one's category, or −1 for an empty slot.
        color_names: [O]: its index of `COLOR_NAMES`, or −1 if its colour has no name.
        positions: [O, 3]: the centre of its box.
        sizes: [O, 3]: the sides of its box, which stands upright.
    """

    categories: Array
    color_names: Array
    positions: Array
    sizes: Array
    camera: Pinhole


def draw_color_names(catalogue: Catalogue, words: Array, categories: Array) -> Array:
    """Draw a named colour that suits each object, from one random uint32 each. No two of a category get the same.

    An object gets −1 if its slot is empty, or if no colour that suits it is left.
    """
    suits, is_same = jnp.asarray(facts(catalogue).colors)[categories], categories[:, None] == categories
    # The objects of a category share the word of the first, and take successive colours in the order that it draws.
    colors, shared = suits.shape[1], words[is_same.argmax(axis=1), None]
    draws = cell_value(below(shared, 2**21), np.arange(colors, dtype=np.float32))
    ranks = ((draws[:, None] < draws[..., None]) & suits[:, None]).sum(axis=2)
    turn = (is_same & np.tri(len(categories), k=-1, dtype=bool)).sum(axis=1, keepdims=True)
    is_drawn = suits & (ranks == turn) & (categories >= 0)[:, None]
    return jnp.where(is_drawn, np.arange(colors, dtype=np.int32), -1).max(axis=1)


def singles_out(lineup: Lineup) -> Array:
    """[ways, O, O]: whether a `Way` picks out an object by a clear margin, with each other object as its anchor.

    A way that has no anchor gives the same answer for all anchors. An anchor has another noun than the object, and its
    noun or its colour picks it out.
    """
    categories, colors, positions, sizes, camera = lineup
    is_there, is_same = categories >= 0, categories[:, None] == categories
    is_rival = is_same & ~np.eye(len(categories), dtype=bool)

    def beats(wins: Array) -> Array:
        """[O, anchors], from [O, O, anchors]: whether an object has rivals, and wins against each."""
        return (wins | ~is_rival[..., None]).all(axis=1) & is_rival.any(axis=1)[:, None]

    def extremes(values: Array, margin: float) -> tuple[Array, Array]:
        """Whether an object's value [O, anchors] is the least among its rivals', and whether it is the greatest."""
        return beats(values[:, None] + margin < values), beats(values[:, None] > values + margin)

    by_noun = ~is_rival.any(axis=1)
    by_color = (colors >= 0) & ~(is_rival & ((colors[:, None] == colors) | (colors < 0))).any(axis=1)
    is_anchor = is_there & (by_noun | by_color) & ~is_same
    offsets, half = positions[:, None] - positions, sizes / 2
    apart, radii = jnp.hypot(offsets[..., 0], offsets[..., 1]), jnp.hypot(half[:, 0], half[:, 1])
    rise = offsets[..., 2] - half[:, None, 2] + half[:, 2]  # of an object's base over the anchor's
    is_over = (rise > 0.3 * sizes[:, 2]) & (apart < radii)
    is_on = is_over & (rise < 1.02 * sizes[:, 2]) & (apart < half[:, :2].min(axis=1))
    # People judge a distance by the centres or by the gap, so both must agree.
    centers = jnp.log(jnp.hypot(apart, offsets[..., 2]) + 1e-6)
    gaps = jnp.log(jnp.maximum(jnp.exp(centers) - 0.75 * (radii[:, None] + radii), 1e-3))
    nearest, farthest = map(jnp.logical_and, *(extremes(each, np.log(_DISTANCE_RATIO)) for each in (centers, gaps)))
    depths = 0.5 * jnp.log(((positions - camera.position) ** 2).sum(axis=1, keepdims=True))
    ways = (
        by_noun[:, None],
        by_color[:, None],
        is_on & beats(~is_over[None]) & is_anchor,
        nearest & is_anchor,
        farthest & is_anchor,
        *extremes(camera.project(positions)[:, :1], _LEAST_ASIDE),
        *extremes(depths, np.log(_DEPTH_RATIO)),
    )
    return jnp.stack(jnp.broadcast_arrays(*ways)) & is_there[:, None]


def refer(way: int, noun: str, color: str | None = None, anchor: str | None = None, wording: int = 0) -> str:
    """The phrase that picks out an object in a `Way`. `anchor` is the anchor's phrase, and `wording` any integer."""
    wordings = _WORDINGS[Way(way)]
    return wordings[wording % len(wordings)].format(noun=noun, color=color, anchor=anchor)
