"""A group of scenes as flat tables, from which the shaders read their rows."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.kernels.sweeps import pointwise
from svibjax.renderers.assets import Assets
from svibjax.renderers.camera import View
from svibjax.renderers.lighting import Glow, Surroundings, part_glow, surroundings_of
from svibjax.renderers.meshes.tables import mesh_tables
from svibjax.renderers.placed import PlacedPart, place_part, with_mesh
from svibjax.renderers.scene import Finish, Light, Object, Scene
from svibjax.renderers.settings import QUALITIES, Quality, Settings
from svibjax.renderers.tiles import Grid, grid_of
from svibjax.renderers.vectors import as_planes, larger


class FrameRow(NamedTuple):
    view: View
    softness: Array | None
    edge: Array  # the radius in pixels over which one sample smooths an outline, softness included
    around: Surroundings


@dataclasses.dataclass(frozen=True)
class Layout:
    """What is static about a group of frames."""

    frames: int
    objects: int  # in a frame
    slots: int  # for parts, in an object
    kinds: tuple[int, ...]
    textures: tuple[int, ...]
    tinted: bool
    tone_curve: str
    assets: Assets
    settings: Settings

    @property
    def quality(self) -> Quality:
        return QUALITIES[self.settings.quality]

    @property
    def grid(self) -> Grid:
        return grid_of(self.settings.size)

    @property
    def tiles(self) -> int:
        """In a frame."""
        return self.grid[0] * self.grid[1]

    @property
    def chunk(self) -> int:
        """The rows in a turn. A small group would only pad a large one."""
        return min(self.settings.schedule.chunk_rows, max(1, self.frames * self.tiles // 8))

    @property
    def long_chunk(self) -> int:
        """The same for a shader so short that finding the rows would take longer."""
        return min(self.settings.schedule.long_chunk_rows, max(1, self.frames * self.tiles // 4))

    def frame_of_rows(self, rows: int) -> Array:
        """For a table with this many `rows` for each frame."""
        return jnp.asarray(np.repeat(np.arange(self.frames, dtype=np.int32), rows))


class Tables(NamedTuple):
    """For F frames of O objects of P parts."""

    frames: FrameRow  # [F]
    objects: Object  # [F × O], without parts
    parts: PlacedPart  # [F × O × P]
    glows: Glow | None  # [F × O × P]; a landscape has no bounced light
    finishes: Finish | None  # [F × O × P]


def reshaped(table: PyTree, *shape: int) -> PyTree:
    return jax.tree.map(lambda leaf: leaf.reshape(shape), table)


def layout_of(scenes: Scene, settings: Settings) -> Layout:
    static = scenes.kinds, scenes.textures, scenes.tinted, scenes.tone_curve, scenes.assets
    frames, objects, slots = scenes.objects.parts.kind.shape
    return Layout(frames, objects, slots, *static, settings)


def object_planes(objects: Object) -> Object:
    """Objects [..., O] as planes [..., O, 1], with their parts as [..., O, P]."""
    rank = objects.scale.ndim
    owners = reshaped(as_planes(objects._replace(parts=None), rank), *objects.scale.shape, 1)
    return owners._replace(parts=as_planes(objects.parts, rank + 1))


def _frame_planes(scenes: Scene) -> Scene:
    """Without the objects. The lights, and the points of the ground's profile, become tuples."""

    def columns(leaf: Array) -> tuple[Array, ...]:
        return jnp.unstack(leaf, axis=1)

    ground, land = scenes.ground, scenes.landscape
    fields: dict[str, PyTree] = {
        "objects": None,
        "finishes": None,
        "lights": tuple(map(Light, *map(columns, scenes.lights))),
        "ground": ground._replace(distances=columns(ground.distances), heights=columns(ground.heights)),
        "landscape": land and land._replace(slab_size=columns(land.slab_size)),
    }
    return as_planes(dataclasses.replace(scenes, **fields), 1)


def _frame_row(layout: Layout, scene: Scene, softness: Array | None) -> FrameRow:
    edge = larger(scene.pixel_filter * layout.quality.edge, 1e-3) + (0.0 if softness is None else softness)
    return FrameRow(View.aimed(scene.camera, layout.settings.size), softness, edge, surroundings_of(scene))


def _part_row(layout: Layout, owner: Object, frame: FrameRow) -> tuple[PlacedPart, Glow | None]:
    part, around = place_part(owner), frame.around
    if layout.assets.meshes:
        part = with_mesh(mesh_tables(layout.assets.meshes), part, owner.parts.kind, frame.view)
    return part, part_glow(around, part, owner.material) if around.landscape is None else None


def make_tables(layout: Layout, scenes: Scene, softness: Array | None) -> Tables:
    """`scenes` and `softness` have a first axis of frames."""
    frames = pointwise(functools.partial(_frame_row, layout), _frame_planes(scenes), softness)
    objects = object_planes(scenes.objects)
    parts, glows = pointwise(functools.partial(_part_row, layout), objects, reshaped(frames, -1, 1, 1))
    return Tables(frames, *reshaped((objects._replace(parts=None), parts, glows, as_planes(scenes.finishes, 3)), -1))
