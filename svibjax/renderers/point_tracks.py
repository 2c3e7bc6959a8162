"""Point tracks as in TAP-Vid-Kubric: choose surface points of a rendered clip, and follow them through its frames.

In shapes, T is the frames, N the tracks and O the objects. A *segment* is the background or one object.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below
from svibjax.renderers.annotations import carry, surface_points
from svibjax.renderers.camera import NEAR, View
from svibjax.renderers.geometry.vectors import Vec
from svibjax.renderers.scene import Scene

# No segment's share of the queries exceeds its share of the pixels by more than this factor. It follows from Kubric's
# limit of one query for every 640 pixels, with 256 queries in 24 frames of 256 × 256.
_MOST_FAVOUR = 9.6


class Tracks(NamedTuple):
    """The point tracks of one clip, in pixels from the image's top-left corner.

    Attributes:
        query_points: [N, 3], the frame, y and x at which each point is given. It is the centre of a pixel.
        target_points: [N, T, 2], the point's x and y in each frame, whether it is seen or not.
        occluded: [N, T], true where the point is outside the image, behind the camera or behind a surface.
        track_objects: uint8 [N], the mask id of the point's object, or 0 for the ground.
    """

    query_points: Array
    target_points: Array
    occluded: Array
    track_objects: Array


def _query_shares(pixels: Array) -> Array:
    """Share the queries equally among segments with these numbers of `pixels`, up to the limit of each."""
    limits = _MOST_FAVOUR * pixels / jnp.maximum(pixels.sum(), 1)
    ascending = jnp.sort(limits)
    # If the j smallest limits bind, the other segments divide the rest. The true j gives the largest such share.
    equal_share = ((1 - (jnp.cumsum(ascending) - ascending)) / np.arange(len(pixels), 0, -1, dtype=np.float32)).max()
    return jnp.minimum(limits, equal_share)


def _choose_pixels(segments: Array, count: int, words: Array) -> tuple[Array, Array, Array]:
    """Choose the frame, row and column of each query, from a clip's `segments` [T, H, W] and random `words` [2, N].

    Only the ids below `count` are chosen. A query is assigned to a segment, and then to any of its pixels alike.
    """
    lines, queries = segments.reshape(-1, segments.shape[2]), words.shape[1]
    in_lines = (lines == np.arange(count, dtype=np.uint8)[:, None, None]).sum(axis=2, dtype=jnp.int32)
    up_to_lines = jnp.cumsum(in_lines, axis=1)
    pixels = up_to_lines[:, -1]
    ends = jnp.cumsum(_query_shares(pixels.astype(jnp.float32)))
    # The places are shuffled, so that the order of the queries does not tell their objects.
    places = (jnp.argsort(words[0]).astype(jnp.float32) + 0.5) / queries * ends[-1]
    segment = (ends[:-1] <= places[:, None]).sum(axis=1, dtype=jnp.int32)
    rank = below(words[1], jnp.maximum(pixels[segment], 1))
    line = (up_to_lines[segment] > rank[:, None]).argmax(axis=1)
    rank_in_line = rank - (up_to_lines - in_lines)[segment, line]
    up_to_columns = jnp.cumsum(lines[line] == segment[:, None].astype(jnp.uint8), axis=1, dtype=jnp.int32)
    return line // segments.shape[1], line % segments.shape[1], (up_to_columns > rank_in_line[:, None]).argmax(axis=1)


def _is_covered(view: View, mask: Array, depth: Array, ids: Array, points: Vec, normals: Vec) -> Array:
    """Whether a nearer surface hides each point, judged by the four pixels around it, weighted bilinearly."""
    # Without the barrier, XLA projects the points anew for each use, and rounding may then pick different pixels.
    x, y = jax.lax.optimization_barrier(view.project(points))
    own_depth = (points - view.origin).dot(view.forward)
    pixel_width = own_depth / view.focal
    columns = jnp.clip(jnp.floor(x - 0.5) + np.array([[0], [1], [0], [1]], np.float32), -1, mask.shape[1])
    rows = jnp.clip(jnp.floor(y - 0.5) + np.array([[0], [0], [1], [1]], np.float32), -1, mask.shape[0])
    weights = (1 - jnp.abs(columns + 0.5 - x)) * (1 - jnp.abs(rows + 0.5 - y))
    rows, columns = jnp.clip(rows, 0, mask.shape[0] - 1), jnp.clip(columns, 0, mask.shape[1] - 1)
    at = rows.astype(jnp.int32), columns.astype(jnp.int32)
    lead = own_depth - depth[at]
    # A slanted surface is nearer on one side of the point without hiding it, but does not rise above its own tangent.
    rise = (surface_points(view, columns + 0.5, rows + 0.5, depth[at]) - points).dot(normals)
    hides = jnp.where(mask[at] == ids, (ids > 0) & (lead > pixel_width) & (rise > pixel_width), lead > 0)
    is_far_behind = (lead > 2 * pixel_width).all(axis=0) & (ids > 0)
    return (jnp.where(hides, weights, 0.0).sum(axis=0) > 0.5) | is_far_behind


def point_tracks(scenes: Scene, masks: Array, depth: Array, normals: Array, words: Array) -> Tracks:
    """Choose query points in a rendered clip, favouring objects over the ground, and track them.

    A point moves with its object's pose and scale. No point is chosen in the sky.

    Args:
        scenes: The scene of each frame, stacked along a first axis [T].
        masks: [T, H, W], the rendered masks.
        depth: [T, H, W], the rendered depth.
        normals: [T, H, W, 3], the rendered normals.
        words: uint32 [2, N], random words that choose the N queries.
    """
    size, count = (masks.shape[1], masks.shape[2]), scenes.objects.scale.shape[1] + 1
    frames, rows, columns = at = _choose_pixels(jnp.where(jnp.isinf(depth), np.uint8(count), masks), count, words)
    x, y, ids = columns.astype(jnp.float32) + 0.5, rows.astype(jnp.float32) + 0.5, masks[at]
    poses = scenes.objects._replace(parts=None, material=None)  # type: ignore[arg-type]

    def follow(
        frame: Array, x: Array, y: Array, own_depth: Array, normal: Array, own_id: Array
    ) -> tuple[Vec, Vec, Array]:
        """One query's point and normal in every frame, and whether that normal faces the camera at the query."""
        camera, start = jax.tree.map(lambda leaf: leaf[frame], (scenes.camera, poses))
        view = View.of(camera, size)
        point = surface_points(view, x, y, own_depth)
        points, tips = (
            jax.vmap(carry, (None, 0, None, None))(start, poses, own_id, each)
            for each in (point, point + Vec.of(normal))
        )
        return points, (tips - points).unit(), Vec.of(normal).dot(view.origin - point) > 0

    points, turned, trusts_normal = jax.vmap(follow)(frames, x, y, depth[at], normals[at], ids)

    def look(scene: Scene, mask: Array, depth: Array, points: Vec, normals: Vec) -> tuple[Array, Array]:
        """Where all points are in one frame, and whether they are occluded there."""
        view = View.of(scene.camera, size)
        (x, y), sight = view.project(points), points - view.origin
        is_inside = (sight.dot(view.forward) > NEAR) & (x >= 0) & (x <= size[1]) & (y >= 0) & (y <= size[0])
        is_there = (ids == 0) | scene.objects.present[jnp.maximum(ids.astype(jnp.int32) - 1, 0)]
        faces_away = trusts_normal & (ids > 0) & (normals.dot(sight) > 0)
        is_covered = _is_covered(view, mask, depth, ids, points, normals)
        return jnp.stack([x, y], axis=-1), ~is_inside | ~is_there | faces_away | is_covered

    targets, occluded = jax.vmap(look, (0, 0, 0, 1, 1), 1)(scenes, masks, depth, points, turned)
    return Tracks(jnp.stack([frames.astype(jnp.float32), y, x], axis=-1), targets, occluded, ids)
