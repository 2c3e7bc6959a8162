"""The objects of a group of frames, as one translucent layer over their tiles.

The patches go through in waves of whole tiles, so that working memory has a bound whatever the scenes hold.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.bundles import LANES, Write
from svibjax.kernels.sweeps import pointwise, sweep_chunks
from svibjax.kernels.worklists import (
    Bitset,
    Turn,
    Turns,
    WorkList,
    count_bits,
    divide,
    pack_bits,
    round_up,
    running_total,
)
from svibjax.renderers.binning import parts_by_tile
from svibjax.renderers.patches import Layer, Nearest, draw_patches, only_wanted
from svibjax.renderers.shadows import Casters
from svibjax.renderers.tables import Layout, Tables
from svibjax.renderers.tiles import TILE, Point, lane_centers
from svibjax.renderers.vectors import grey
from svibjax.renderers.visibility import Patches

_TILES_PER_PAIR = 2  # a wave has room for one (tile, part) pair for so many tiles of the group
_PAIRS_PER_PATCH = 2  # what a patch counts for at least, as it needs more memory than a pair


def _waves(layout: Layout, touching: Array) -> tuple[WorkList, int]:
    """The waves of the patches in `touching` [tiles, O, words], and the most pairs in one."""
    tiles = min(len(touching), layout.settings.schedule.group_pixels // LANES)  # one large frame may have more
    budget = max(1, tiles // _TILES_PER_PAIR)
    most = budget + layout.objects * max(layout.slots, _PAIRS_PER_PATCH)  # the last tile may overshoot
    pairs = count_bits(touching)
    costs = jnp.where(pairs > 0, jnp.maximum(pairs, _PAIRS_PER_PATCH), 0).sum(axis=1, dtype=jnp.int32)

    def plan(operands: tuple[Bitset, Array, Array]) -> Turns:
        listed, patches, before = operands

        def turn(number: Array) -> Turn:
            limits = (number + np.arange(2, dtype=np.int32)) * budget
            start, stop = jnp.where(before[None] < limits[:, None], patches[None], 0).sum(axis=1, dtype=jnp.int32)
            ranks = start + np.arange(most // _PAIRS_PER_PATCH, dtype=np.int32)
            patch = listed.locate(ranks, listed.words.size)[1]
            return Turn(0, ranks < stop, {"patch": patch, "tile": divide(patch, layout.objects)[0]})

        return divide(jnp.where(patches > 0, before + budget, 0).max(), budget)[0], turn

    operands = (
        Bitset.of(pack_bits(pairs.ravel() > 0)),
        (pairs > 0).sum(axis=1, dtype=jnp.int32),
        running_total(costs) - costs,
    )
    return WorkList(plan, operands), round_up(most, layout.long_chunk)


def _draw_wave(layout: Layout, room: int, turn: Turn, patch: Array, whole: tuple[Tables, Casters, Point]) -> Layer:
    """`patch` holds each one's parts, packed."""
    tables, casters, lanes = whole
    tile, slot = divide(turn.rows["patch"], layout.objects)
    frame, place = divide(tile, layout.tiles)
    row, column = divide(place, layout.grid[1])
    corner = Point((column * TILE[1]).astype(jnp.float32), (row * TILE[0]).astype(jnp.float32))
    patches = Patches(tile, frame, frame * layout.objects + slot, corner, jnp.where(turn.valid[:, None], patch, 0))
    return draw_patches(layout, tables, casters, patches, lanes, room)


def _layer_types(layout: Layout) -> PyTree:
    plane: PyTree = Write("tile", (layout.frames * layout.tiles, LANES), np.dtype(np.float32))
    ids = plane._replace(dtype=np.dtype(np.int32))
    amodal = ids._replace(by="patch", shape=(plane.shape[0] * layout.objects, LANES))
    clear = plane._replace(reducer="multiply", start=1)
    return only_wanted(layout, Layer(grey(plane), plane, clear, Nearest(ids, plane, grey(plane)), amodal))


def paint_objects(layout: Layout, tables: Tables, casters: Casters) -> Layer:
    """The layer over every tile of the group, as planes [F × tiles, LANES]. Hard fields are the pixel centre's."""
    touching, types = parts_by_tile(layout, tables), _layer_types(layout)
    (waves, room), offsets = _waves(layout, touching), layout.quality.offsets

    def sample(lanes: Point) -> Layer:
        draw, parts = functools.partial(_draw_wave, layout, room), touching.reshape(-1, touching.shape[2])
        return sweep_chunks(waves, draw, types, patch=parts, whole=(tables, casters, lanes))

    def add(mean: Layer, offset: Array) -> tuple[Layer, None]:
        layer, share = sample(lane_centers().moved(Point(*offset))), 1 / len(offsets)
        color = pointwise(lambda soft: soft.premultiplied * share, layer._replace(amodal=None))
        clear = mean.clear + layer.clear * share
        return layer._replace(color=mean.color + color, weight=1 - clear, clear=clear), None

    if len(offsets) == 1:
        return sample(lane_centers())
    zeros = jax.tree.map(lambda write: jnp.zeros(write.shape, write.dtype), types, is_leaf=lambda x: type(x) is Write)
    return lax.scan(add, zeros, jnp.array(offsets, jnp.float32))[0]
