"""What each object shows in each tile that it touches. Such a (tile, object) pair is a patch.

Each part of a patch is met once by the tile's rays. Then the parts are blended by coverage and depth, in
no particular order. So edges are smooth, and gradients cross silhouettes and occlusion.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.sweeps import Into, sweep
from svibjax.kernels.worklists import Bitset, Indices, entries, first_rows, pack_bits, rows_where, take_rows
from svibjax.renderers.camera import NEAR
from svibjax.renderers.lighting import NEARLY_ALL
from svibjax.renderers.placed import PlacedPart
from svibjax.renderers.scene import Kind
from svibjax.renderers.tables import FrameRow, Layout, Tables
from svibjax.renderers.tiles import Point
from svibjax.renderers.vectors import Plane, Vec, larger, positive, ramp

MISS = 1e9
NO_WEIGHT = 1e-14  # added to a sum of weights before it divides


class Patches(NamedTuple):
    """Those of one tile lie together."""

    tile: Array  # among the group's
    frame: Array
    object: Array  # among the group's
    corner: Point
    parts: Array  # [patches, words]: packed, those that may touch the tile; none in padding


class Fragment(NamedTuple):
    """A part along a ray."""

    coverage: Array
    distance: Array
    normal: Vec


class Blend(NamedTuple):
    """Sums over the parts of a patch, each times its weight."""

    weight: Array
    distance: Array
    normal: Vec
    tint: Vec | None


class Surface(NamedTuple):
    """An object along a ray. Only `closeness` is hard: minus the exact distance, or −MISS."""

    blend: Blend
    coverage: Array
    closeness: Array


class Overlap(NamedTuple):
    """What decides how much of a surface shows. Two change places over a depth of `seam` × distance + `blend`."""

    coverage: Array
    distance: Array
    seam: Array
    blend: Plane
    closeness: Array | None = None


class Showing(NamedTuple):
    share: Array  # that the others leave of a surface
    is_nearest: Array | None  # 1 where no other's hard hit is nearer, and else 0


def weight_of(coverage: Array, showing: tuple[Showing, Showing]) -> Array:
    """Where dozens of surfaces coincide, the products vanish, and coverage alone decides."""
    return coverage * (showing[0].share * showing[1].share + 1e-7)


def _overlap(first: Overlap, second: Overlap) -> tuple[Showing, Showing]:
    depth = larger(0.5 * (first.distance + second.distance), NEAR) * first.seam + first.blend
    ahead = ramp((second.distance - first.distance) / depth)
    left = 1 - NEARLY_ALL * second.coverage * (1 - ahead), 1 - NEARLY_ALL * first.coverage * ahead
    if first.closeness is None or second.closeness is None:
        return Showing(left[0], None), Showing(left[1], None)
    wins = (first.closeness >= second.closeness).astype(jnp.int32)
    return Showing(left[0], wins), Showing(left[1], 1 - wins)


def occlude(surfaces: Overlap, groups: Array, shown: Array, most: int, chunk: int) -> tuple[Showing, Showing]:
    """What the later rows of its group leave of each row, and what the earlier ones do.

    The rows of a group lie together and are at most `most`. Only those `shown` take part.
    """
    count = len(groups)
    keys = jnp.pad(jnp.where(shown, groups, -1), (0, most), constant_values=-1)
    later = jnp.stack([keys[step : step + count] for step in range(1, max(most, 2))])

    def locate(_: None, step: Array, row: Array) -> Indices:
        return {"first": row, "second": jnp.minimum(row + step + 1, count - 1)}

    work = entries(pack_bits((later == keys[None, :count]) & shown[None])[None], chunk, locate, None)
    into = Into("first", count, "multiply", 1), Into("second", count, "multiply", 1)
    return sweep(work, [_overlap], into, first=surfaces, second=surfaces)


def _meet(kind: Kind, frame: FrameRow, part: PlacedPart, patch: Point, whole: Point) -> tuple[Fragment, Array]:
    view = frame.view
    direction, _ = view.ray(*patch.moved(whole))
    solid, origin = part.solid(kind), part.local_point(view.origin)
    local, to_world = part.local_direction(direction, kind)
    closest = -origin.dot(local)
    start = origin + local * closest
    gap = solid.gap(start, local)
    pixel = origin.length() / view.focal
    entry = solid.entry(start, local, None if frame.softness is None else frame.softness * pixel)
    _, normal = solid.surface(start + local * entry, frame.edge * pixel)
    distance = (closest + entry) * to_world
    sunk = frame.around.ground.heights[0] - view.origin.z - direction.z * distance
    coverage = ramp(-larger(gap, sunk) / (larger(distance, NEAR) * (frame.edge / view.focal)))
    coverage = jnp.where(distance > NEAR, positive(coverage), 0.0)  # rounding may leave a ramp below 0
    return Fragment(coverage, distance, part.world_normal(normal)), lax.stop_gradient(coverage)


def _merge(tinted: bool, part: PlacedPart, pair: PyTree) -> Surface:
    (coverage, distance, normal), showing = pair
    weight = weight_of(coverage, showing)
    blend = Blend(weight, distance * weight, normal * weight, part.tint * weight if tinted else None)
    return Surface(blend, coverage, jnp.where(coverage > 0.5, -distance, -MISS))


def find_surfaces(layout: Layout, tables: Tables, patches: Patches, lanes: Point, room: int) -> tuple[Surface, Array]:
    """The surface of each patch, and whether it covers anything. The patches hold at most `room` parts."""
    listed, numbers, count = Bitset.of(patches.parts), np.arange(room, dtype=np.int32), len(patches.tile)
    patch, slot = listed.locate(numbers, patches.parts.shape[1])
    frame, part = take_rows(patches.frame, patch), take_rows(patches.object, patch) * layout.slots + slot
    kind = jnp.where(numbers < listed.size, take_rows(tables.parts.kind, part), -1)
    by_kind = kind[None] == np.array(layout.kinds, np.int32)[:, None]
    fragments, most_covered = sweep(
        rows_where(by_kind, layout.chunk, pair=None, patch=patch, frame=frame, part=part),
        [functools.partial(_meet, kind) for kind in layout.kinds],
        (Into("pair", room), Into("pair", room, "max", has_lanes=False)),
        frame=tables.frames,
        part=tables.parts,
        patch=patches.corner,
        whole=lanes,
    )
    shown = most_covered > 0
    # Catalogue objects have windows and labels that stand only just proud of other parts.
    seam = tables.frames.edge / tables.frames.view.focal * (1.0 if tables.glows is not None else 0.12)
    overlaps = Overlap(
        fragments.coverage, fragments.distance, take_rows(seam, frame), take_rows(tables.parts.blend, part)
    )
    showing = occlude(overlaps, patch, shown, layout.slots, layout.long_chunk)
    surfaces = sweep(
        first_rows(listed.size, layout.long_chunk, pair=None, patch=patch, part=part),
        [functools.partial(_merge, layout.tinted)],
        Surface(Into("patch", count), Into("patch", count, "max"), Into("patch", count, "max", -MISS)),  # type: ignore[arg-type]
        part=tables.parts,
        pair=(fragments, showing),
    )
    return surfaces, jnp.zeros(count, jnp.float32).at[patch].max(most_covered) > 0
