"""What each object shows in each tile that it touches. Such a (tile, object) pair is a patch.

Each part of a patch is met once by the tile's rays. Then the parts are blended by coverage and depth, in
no particular order. So edges are smooth, and gradients cross silhouettes and occlusion.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.sweeps import Into, pointwise, sweep
from svibjax.kernels.worklists import Bitset, Indices, entries, first_rows, pack_bits, rows_where, take_rows
from svibjax.renderers.assets import MESH
from svibjax.renderers.camera import NEAR
from svibjax.renderers.finishes import finished_color
from svibjax.renderers.lighting import NEARLY_ALL
from svibjax.renderers.meshes.rasterizer import Raster, rasterize
from svibjax.renderers.meshes.surface import mesh_point
from svibjax.renderers.placed import PlacedPart
from svibjax.renderers.tables import FrameRow, Layout, Tables
from svibjax.renderers.tiles import Point
from svibjax.renderers.vectors import Plane, Vec, grey, larger, positive, ramp, smaller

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
    # In a scene with meshes: a factor on the part's tint, and 1 where the ray hits, which coverage does not tell.
    color: Vec | None = None
    is_hit: Array | None = None


class Blend(NamedTuple):
    """Sums over the parts of a patch, each times its weight."""

    weight: Array
    distance: Array
    normal: Vec
    tint: Vec | None
    gloss: Array | None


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
    depth = larger(0.5 * (first.distance + second.distance), NEAR) * first.seam + smaller(first.blend, second.blend)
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


def _sunk(frame: FrameRow, direction: Vec, distance: Array) -> Array:
    """How far below the floor a point on a ray lies."""
    return frame.around.ground.heights[0] - frame.view.origin.z - direction.z * distance


def _covered(frame: FrameRow, gap: Array, distance: Array) -> Array:
    coverage = ramp(-gap / (larger(distance, NEAR) * (frame.edge / frame.view.focal)))
    return jnp.where(distance > NEAR, positive(coverage), 0.0)  # rounding may leave a ramp below 0


def _meet_solid(kind: int, frame: FrameRow, part: PlacedPart, pixel: Point) -> Fragment:
    view = frame.view
    direction, _ = view.ray(*pixel)
    solid, origin = part.solid(kind), part.local_point(view.origin)
    local, to_world = part.local_direction(direction, kind)
    closest = -origin.dot(local)
    start = origin + local * closest
    gap = solid.gap(start, local)
    width = origin.length() / view.focal
    entry = solid.entry(start, local, None if frame.softness is None else frame.softness * width)
    _, normal = solid.surface(start + local * entry, frame.edge * width)
    distance = (closest + entry) * to_world
    coverage = _covered(frame, larger(gap, _sunk(frame, direction, distance)), distance)
    fragment = Fragment(coverage, distance, part.world_normal(normal))
    return fragment if part.mesh is None else fragment._replace(color=grey(1.0), is_hit=jnp.int32(coverage > 0.5))


def _meet_mesh(frame: FrameRow, part: PlacedPart, pixel: Point, raster: Raster) -> Fragment:
    coverage, is_hit, distance, normal, color = mesh_point(frame.view, part, pixel, raster)
    # A flat mesh may lie on the floor, so it counts as sunk only from a pixel below.
    pixel_below = distance * (frame.edge / frame.view.focal)
    above = _covered(frame, _sunk(frame, frame.view.ray(*pixel)[0], distance) - pixel_below, distance)
    return Fragment(coverage * above, distance, normal, color, jnp.int32(is_hit & (above > 0.5)))


def _meet(
    kind: int, frame: FrameRow, part: PlacedPart, patch: Point, pair: Raster, whole: Point
) -> tuple[Fragment, Array]:
    pixel = patch.moved(whole)
    fragment = _meet_mesh(frame, part, pixel, pair) if kind == MESH else _meet_solid(kind, frame, part, pixel)
    return fragment, lax.stop_gradient(fragment.coverage)


def _is_seen(coverage: Array, showing: tuple[Showing, Showing]) -> Array:
    return showing[0].share * showing[1].share * coverage > 1e-3 * coverage


def _merge(layout: Layout, frame: FrameRow, part: PyTree, patch: Point, pair: PyTree, whole: Point) -> Surface:
    (placed, finish), ((coverage, distance, normal, color, is_hit), showing) = part, pair
    weight, tint = weight_of(coverage, showing), placed.tint
    if finish is not None:
        direction = frame.view.ray(*patch.moved(whole))[0]
        pixel = distance / (frame.view.focal * jnp.sqrt(larger(-normal.dot(direction), 0.1)))
        point = frame.view.origin + direction * distance
        tint = finished_color(layout.assets.atlas, finish, placed, point, normal, pixel)
    tint = (tint if color is None else tint * color) * weight if layout.tinted else None
    blend = Blend(weight, distance * weight, normal * weight, tint, None if finish is None else finish.gloss * weight)
    return Surface(blend, coverage, jnp.where(coverage > 0.5 if is_hit is None else is_hit > 0, -distance, -MISS))


def find_surfaces(layout: Layout, tables: Tables, patches: Patches, lanes: Point, room: int) -> tuple[Surface, Array]:
    """The surface of each patch, and whether it covers anything. The patches hold at most `room` parts."""
    listed, numbers, count = Bitset.of(patches.parts), np.arange(room, dtype=np.int32), len(patches.tile)
    patch, slot = listed.locate(numbers, patches.parts.shape[1])
    frame, part = take_rows(patches.frame, patch), take_rows(patches.object, patch) * layout.slots + slot
    kind = jnp.where(numbers < listed.size, take_rows(tables.parts.case, part), -1)
    indices, rasters = {"pair": None, "patch": patch, "frame": frame, "part": part}, None
    if layout.assets.meshes:
        sources = (tables.frames, frame), (tables.parts, part), (patches.corner, patch)
        pairs: PyTree = [jax.tree.map(functools.partial(take_rows, rows=rows), table) for table, rows in sources]
        rasters = rasterize(layout, pairs, kind == MESH, lanes)
    fragments, most_covered = sweep(
        rows_where(kind[None] == np.array(layout.kinds, np.int32)[:, None], layout.chunk, **indices),
        [functools.partial(_meet, kind) for kind in layout.kinds],
        (Into("pair", room), Into("pair", room, "max", has_lanes=False)),
        frame=tables.frames,
        part=tables.parts,
        patch=patches.corner,
        pair=rasters,
        whole=lanes,
    )
    shown = most_covered > 0
    # Catalogue objects have windows and labels that stand only just proud of other parts.
    seam = tables.frames.edge / tables.frames.view.focal * (1.0 if tables.glows is not None else 0.12)
    blend = (tables.finishes or tables.parts).blend
    overlaps = Overlap(fragments.coverage, fragments.distance, take_rows(seam, frame), take_rows(blend, part))
    showing = occlude(overlaps, patch, shown, layout.slots, layout.long_chunk)
    work = first_rows(listed.size, layout.long_chunk, **indices)
    if tables.finishes is not None:  # their images cost more than a search for the pairs that are not hidden
        is_seen = pointwise(_is_seen, fragments.coverage, showing).any(axis=1)
        work = rows_where((shown & is_seen)[None], layout.long_chunk, **indices)
    surfaces = sweep(
        work,
        [functools.partial(_merge, layout)],
        Surface(Into("patch", count), Into("patch", count, "max"), Into("patch", count, "max", -MISS)),  # type: ignore[arg-type]
        frame=tables.frames,
        part=(tables.parts, tables.finishes),
        patch=patches.corner,
        pair=(fragments, showing),
        whole=lanes,
    )
    return surfaces, jnp.zeros(count, jnp.float32).at[patch].max(most_covered) > 0
