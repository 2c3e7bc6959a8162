"""The first kernels of a 3D frame, which turn a scene into tables of its parts, objects and lights."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jaxtyping import PyTree

from svibjax.kernels import ops
from svibjax.kernels.control import listed, sweep, sweep_by_case
from svibjax.kernels.ir import Table
from svibjax.kernels.programs import Builder
from svibjax.kernels.tables import Total, read
from svibjax.kernels.values import Scalar
from svibjax.renderers.camera import View
from svibjax.renderers.geometry.placed import PlacedPart, caster_kind, place_part, with_mesh
from svibjax.renderers.geometry.vectors import TINY, Matrix, Vec, larger, total
from svibjax.renderers.meshes.tables import mesh_tables
from svibjax.renderers.raster.binning import NOWHERE, Bounds, ScreenBoxes, part_bounds, screen_boxes
from svibjax.renderers.scene import Finish, Kind, Light, Object, Scene
from svibjax.renderers.settings import QUALITIES, Settings
from svibjax.renderers.shading.lighting import Ball, Glow, Surroundings, glow_at, surroundings_of


class FrameRow(NamedTuple):
    """The values that are the same for all pixels of a frame."""

    view: View
    softness: Scalar | None
    edge: Scalar  # the radius in pixels over which one sample smooths an outline, softness included
    around: Surroundings


class PartRow(NamedTuple):
    """What is computed once for each part."""

    placed: PlacedPart
    owner: Scalar  # the index of the part's object
    boxes: ScreenBoxes
    glow: Glow | None  # None in a landscape, which has no bounced light
    finish: Finish | None


class ObjectRow(NamedTuple):
    """What is computed once for each object."""

    own: Object  # the object's own fields, without its parts
    boxes: ScreenBoxes  # the union of its parts' boxes
    pieces: Scalar  # how many parts it has; a mesh counts as two, because it can shadow itself
    mesh_stretch: Scalar  # the largest `stretch` of any mesh among its parts, or 0
    ball: Ball | None  # what stands for the object in indirect light, or None if its parts do


def row_of(record: PyTree, rank: int, row: Scalar = 0) -> PyTree:
    """Read one row of each table in a pytree. The first `rank` axes of a table count its rows, in flat order.

    A row of 3 elements becomes a `Vec`, a row of 9 becomes a `Matrix`, and any other row gives its first element.
    """

    def element(table: Table) -> Scalar | Vec | Matrix:
        size = math.prod(table.shape[rank:])
        # A constant table of zeros is read at a constant row, so that the terms that it multiplies are left out.
        own_row = 0 if table.contents is not None and not table.contents.any() else row
        values = [read(table, own_row * size + place) for place in range(size)]
        if size == 9:
            return Matrix(*(Vec(*values[first : first + 3]) for first in (0, 3, 6)))
        return Vec(*values) if size == 3 else values[0]

    return jax.tree.map(element, record)


class SceneTables:
    """A scene as the tables that the later kernels of a frame read. Making it traces the kernels that fill them.

    Attributes:
        scene: The scene, with a `Table` in place of each array.
        count: The number of objects.
        slots: The number of parts in each object, padding included.
        frame: The `FrameRow`.
        has_balls: Whether a ball stands for each object in indirect light.
        parts: A `PartRow` for each part. Part p of object n is in the row n × `slots` + p.
        objects: An `ObjectRow` for each object.
    """

    def __init__(self, builder: Builder, scene: Scene, softness: Array | None, settings: Settings) -> None:
        self.settings, self.quality, self._lanes = settings, QUALITIES[settings.quality], builder.lanes
        self.count, self.slots = scene.objects.parts.kind.shape
        self.scene, widening = builder.given((scene, softness))
        self.frame: FrameRow = builder.compute(lambda: self._frame_row(widening))
        self.has_balls = scene.ball_bounces and self.quality.allows_balls
        self.light_count = len(self.frame.around.lights)
        self.parts = builder.tabulate("parts", self.count * self.slots, self._part_row)
        self.objects = builder.tabulate("objects", self.count, self._object_row)
        self._lights = builder.tabulate("lights", self.light_count, lambda row: row_of(self.scene.lights, 1, row))
        self._bounds = builder.tabulate("bounds", self.light_count * self.count * self.slots, self._bounds_row)

    def _frame_row(self, softness: Table | None) -> FrameRow:
        def listing(table: Table) -> tuple[Scalar, ...]:
            return tuple(row_of(table, 1, row) for row in range(table.size))

        given, ground, land = self.scene, self.scene.ground, self.scene.landscape
        scene = row_of(dataclasses.replace(given, objects=None, finishes=None, lights=None), 0)
        scene = dataclasses.replace(
            scene,
            lights=tuple(row_of(given.lights, 1, row) for row in range(given.lights.radius.size)),
            ground=scene.ground._replace(distances=listing(ground.distances), heights=listing(ground.heights)),
            landscape=land and scene.landscape._replace(slab_size=listing(land.slab_size)),
        )
        widening = row_of(softness, 0)
        edge = larger(scene.pixel_filter * self.quality.edge, 1e-3) + (0.0 if widening is None else widening)
        return FrameRow(View.aimed(scene.camera, self.settings.size), widening, edge, surroundings_of(scene))

    def _part_row(self, row: Scalar) -> PartRow:
        scene, (view, _, edge, around), owner = self.scene, self.frame, divmod(row, self.slots)[0]
        own = row_of(scene.objects._replace(parts=None), 1, owner)._replace(parts=row_of(scene.objects.parts, 2, row))
        part = place_part(own)
        if scene.assets.meshes:
            part = with_mesh(mesh_tables(scene.assets.meshes), part, own.parts.kind, view)
        part = part._replace(present=part.present & (total(part.case == kind for kind in scene.kinds) > 0))
        # An outline is smoothed over `edge` pixels at the image's middle, and over more towards its corners.
        boxes = screen_boxes(view, around, part, 1.5 * edge + float(np.abs(self.quality.offsets).max()))
        glow = glow_at(around, part.center, own.material, part.tint) if around.landscape is None else None
        return PartRow(part, owner, boxes, glow, row_of(scene.finishes, 2, row))

    def _object_row(self, row: Scalar) -> ObjectRow:
        boxes, pieces, stretch, bulk = Total("max", NOWHERE), Total(), Total("max"), Total()
        for slot in sweep(self.slots):
            part = self.parts[row * self.slots + slot]
            mesh = part.placed.mesh
            is_mesh = False if mesh is None else mesh.number >= 0
            boxes.include(part.boxes)
            pieces.include(part.placed.present * ops.where(is_mesh, 2, 1))
            stretch.include(0.0 if mesh is None else ops.where(is_mesh, functools.reduce(larger, mesh.stretch), 0.0))
            if self.has_balls:
                cube = ops.where(part.placed.casts_shadow, part.placed.radius**3, 0.0)
                bulk.include((cube, part.placed.center * cube))
        own = row_of(self.scene.objects._replace(parts=None), 1, row)
        ball = self._ball(own, *bulk.value) if self.has_balls else None
        return ObjectRow(own, boxes.value, pieces.value, stretch.value, ball)

    def _ball(self, own: Object, cubes: Scalar, moment: Vec) -> Ball:
        """An object's ball, from the sum of the cubes of its parts' radii, and of their centres times those cubes."""
        center = moment * (1 / (cubes + TINY))
        return Ball(center, ops.exp(ops.log(cubes + TINY) / 3), glow_at(self.frame.around, center, own.material))

    def _bounds_row(self, row: Scalar) -> Bounds:
        light, part = (0, row) if self.light_count == 1 else divmod(row, self.count * self.slots)
        return part_bounds(self.light(light), self.parts[part].placed)

    def light(self, number: Scalar) -> Light:
        return self.frame.around.lights[0] if self.light_count == 1 else self._lights[number]

    def bounds(self, light: Scalar, part: Scalar) -> Bounds:
        """The bounds of the part in the row `part`, as seen from the light with the number `light`."""
        return self._bounds[light * (self.count * self.slots) + part]

    def casters(
        self, is_wanted: Callable[[Scalar], Scalar], may_hold_one: Callable[[ObjectRow], Scalar] = lambda _: True
    ) -> Iterator[tuple[PartRow, int]]:
        """Sweep over the parts that cast shadows and pass a test.

        Args:
            is_wanted: The test, which takes a part's row number.
            may_hold_one: A quick test of whether an object may have any wanted part. Only scenes of many parts use it.

        Yields:
            Each part's row, and its `caster_kind` as a Python integer.
        """

        def among(first: Scalar, count: int) -> Iterator[tuple[PartRow, int]]:
            def kind_of(slot: Scalar) -> Scalar:
                case = self.parts[first + slot].placed.case
                return ops.where(case == Kind.ICOSAHEDRON, Kind.ELLIPSOID.value, case)

            wanted = listed(count, lambda slot: self.parts[first + slot].placed.casts_shadow & is_wanted(first + slot))
            kinds = sorted(set(map(caster_kind, self.scene.kinds)))
            return ((self.parts[first + slot], kind) for slot, kind in sweep_by_case(wanted, kind_of, kinds))

        if self.slots < self._lanes or self.count * self.slots <= 4 * self._lanes:
            yield from among(0, self.count * self.slots)
            return
        owners = listed(self.count, lambda slot: (self.objects[slot].pieces > 0) & may_hold_one(self.objects[slot]))
        for slot in sweep(owners):
            yield from among(slot * self.slots, self.slots)
