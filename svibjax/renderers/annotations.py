"""Bounding boxes, optical flow and object coordinates, computed from a scene and its rendered mask and depth."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.assets import MESH
from svibjax.renderers.camera import View, pixel_centers
from svibjax.renderers.geometry.placed import place_part
from svibjax.renderers.geometry.vectors import TINY, Vec, as_planes, larger
from svibjax.renderers.scene import Kind, Object, Scene
from svibjax.renderers.sprites import Sprites, place_sprites


def boxes_2d(mask: Array, count: int) -> Array:
    """The box around each object's visible pixels, as [O, 4]: left, top, right and bottom. Zeros if it has none."""
    shown = mask == jnp.arange(1, count + 1, dtype=mask.dtype)[:, None, None]
    columns, rows = shown.any(axis=1), shown.any(axis=2)
    starts = [line.argmax(axis=1) for line in (columns, rows)]
    ends = [line.shape[1] - line[:, ::-1].argmax(axis=1) for line in (columns, rows)]
    return (jnp.stack(starts + ends, axis=1) * rows.any(axis=1)[:, None]).astype(jnp.int32)


def boxes_3d(scene: Scene) -> Array:
    """The world corners [O, 8, 3] of the tightest box along each object's own axes. Padding gets zeros."""
    objects = scene.objects
    owners = jax.tree.map(lambda leaf: leaf[:, None], as_planes(objects._replace(parts=None), 1))
    parts = place_part(owners._replace(parts=as_planes(objects.parts, 2)))
    present, kinds = parts.present, [Kind.BOX if kind == MESH else kind for kind in scene.kinds]
    axes = Vec.of(jnp.transpose(objects.rotation, (2, 0, 1))[:, :, None])

    def bound(sign: float) -> Array:
        reaches = jax.vmap(lambda axis: jnp.where(present, parts.farthest(axis * sign, kinds), -1e9))(axes)
        return sign * reaches.max(axis=2).T[:, None]

    is_high = np.array([list(itertools.product((False, True), repeat=3))])
    corners = Vec.of(jnp.where(is_high, bound(1.0), bound(-1.0))).times(objects.rotation[:, None]).stack()
    return jnp.where(present.any(axis=1)[:, None, None], corners, 0.0)


def surface_points(view: View, x: Array, y: Array, depth: Array) -> Vec:
    """The world points that the image points (x, y) show at `depth`. The sky's points are put at a depth of 1."""
    return view.origin + view.toward(x, y) * jnp.where(jnp.isinf(depth), 1.0, depth)


def carry(before: Object, after: Object, ids: Array, points: Vec) -> Vec:
    """Move world points with the objects whose mask `ids` they have, from one pose and scale to another.

    Points of the background, whose id is 0, stay where they are.
    """
    before, after = jax.tree.map(jnp.asarray, (before, after))  # a NumPy array takes no traced index
    owner = jnp.maximum(ids.astype(jnp.int32) - 1, 0)
    local = (points - Vec.of(before.position[owner])).times_transposed(before.rotation[owner])
    growth = after.scale / larger(before.scale, 1e-6)
    carried = local.times(after.rotation[owner]) * growth[owner] + Vec.of(after.position[owner])
    return points.map(lambda still, moved: jnp.where(ids > 0, moved, still), carried)


def flow_3d(scene: Scene, following: Scene, mask: Array, depth: Array) -> tuple[Array, Array]:
    """The optical flow from `scene` to `following`, as two arrays [H, W]: pixels to the right, and pixels down.

    The surface point in each pixel moves with its object's pose and scale, and is then seen by the second camera.
    """
    size = mask.shape[0], mask.shape[1]
    x, y = pixel_centers(size)
    view, next_view = View.of(scene.camera, size), View.of(following.camera, size)
    moved = carry(scene.objects, following.objects, mask, surface_points(view, x, y, depth))
    moved = moved.map(lambda point, sky: jnp.where(jnp.isinf(depth), sky, point), next_view.origin + view.toward(x, y))
    next_x, next_y = next_view.project(moved)
    return next_x - x, next_y - y


def object_coordinates(scene: Scene, mask: Array, depth: Array) -> Array:
    """Where each pixel's point lies in its object's box, as [H, W, 3] from 0 to 1 along the object's own axes.

    The box is that of `boxes_3d`. The background gets zeros.
    """
    size, corners = (mask.shape[0], mask.shape[1]), boxes_3d(scene)
    owner = jnp.maximum(mask.astype(jnp.int32) - 1, 0)
    edges = corners[:, np.array([4, 2, 1])] - corners[:, :1]
    box_from_world = edges / larger((edges**2).sum(axis=-1, keepdims=True), TINY)
    offsets = surface_points(View.of(scene.camera, size), *pixel_centers(size), depth) - Vec.of(corners[owner, 0])
    return jnp.where((mask > 0)[..., None], jnp.clip(offsets.times(box_from_world[owner]).stack(), 0.0, 1.0), 0.0)


def flow_2d(sprites: Sprites, following: Sprites, mask: Array) -> Array:
    """The optical flow from `sprites` to `following`, as [H, W, 2] in pixels right and down. The background has 0."""
    sprites, following = jax.tree.map(jnp.asarray, (sprites, following))
    size, owner = (mask.shape[0], mask.shape[1]), jnp.maximum(mask.astype(jnp.int32) - 1, 0)
    x, y = pixel_centers(size)
    (from_x, from_y), (to_x, to_y) = (place_sprites(each.position.T, size) for each in (sprites, following))
    before, after = (0.0 if scene.rotation is None else scene.rotation for scene in (sprites, following))
    growth = following.size / larger(sprites.size, 1e-6)
    cos, sin = (growth * jnp.cos(after - before))[owner], (growth * jnp.sin(after - before))[owner]
    right, down = x - from_x[owner], y - from_y[owner]
    moved = to_x[owner] + cos * right + sin * down - x, to_y[owner] + cos * down - sin * right - y
    return jnp.where((mask > 0)[..., None], jnp.stack(moved, axis=-1), 0.0)
