"""A scene's parts, moved into the world once per frame."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.renderers.fusion import keep
from svibjax.renderers.loops import take
from svibjax.renderers.scene import Kind, Scene
from svibjax.renderers.solids import SOLIDS, Solid
from svibjax.renderers.vectors import Plane, Vec, clamp, compose, inverse_root, larger, positive, ramp, smaller


class Shadow(NamedTuple):
    blocked: Array  # the share of the light
    travel: Array  # about how far along the ray the part is
    clearance: Array  # from the point to the part
    outward: Vec  # from the part to the point


class PlacedParts(NamedTuple):
    """All parts in one flat list, object by object.

    A part's own frame is stretched so that round sections are circles: `part_from_world` and
    `world_from_part` are inverses, but not always rotations.
    """

    kind: Array
    center: Array
    part_from_world: Array
    world_from_part: Array
    half: Array
    rounding: Array
    ratio: Array
    radius: Array  # of a ball of about the same bulk
    tint: Array
    owner: Array
    present: Array
    casts_shadow: Array

    def row(self, index: Array) -> "PlacedParts":
        return take(self, index)

    def as_casters(self, kinds: Sequence[Kind]) -> tuple["PlacedParts", list[Kind]]:
        """The parts and kinds as shadows see them: an icosahedron is the ball with the same mean outline."""
        is_ball = self.kind == Kind.ICOSAHEDRON
        half = jnp.where(is_ball[:, None], 1.1 * self.half, self.half)
        casters = self._replace(kind=jnp.where(is_ball, np.int32(Kind.ELLIPSOID), self.kind), half=half)
        return casters, sorted({Kind.ELLIPSOID if kind == Kind.ICOSAHEDRON else kind for kind in kinds})

    def solid(self, kind: Kind) -> Solid:
        return SOLIDS[kind](Vec.of(self.half), self.rounding, self.ratio)

    def local_point(self, point: Vec) -> Vec:
        return (point - Vec.of(self.center)).times(self.part_from_world)

    def local_direction(self, direction: Vec, kind: Kind) -> tuple[Vec, Array | float]:
        """A world unit vector as a local one, and the world distance per local unit along it."""
        local = direction.times(self.part_from_world)
        if kind in (Kind.ELLIPSOID, Kind.BOX):
            return keep(local), 1.0
        scale = inverse_root(local.dot(local))
        return keep(local * scale), scale

    def world_normal(self, normal: Vec) -> Vec:
        return normal.times_transposed(self.part_from_world)

    def shadow(self, kind: Kind, point: Vec, toward: Vec, spread: Plane) -> Shadow:
        """How one part stands between points and a light of angular radius `spread`."""
        solid, local = self.solid(kind), keep(self.local_point(point))
        clearance, outward = solid.surface(local, 0.02 * self.radius)
        clearance, outward = keep((positive(clearance), self.world_normal(outward)))
        direction, _ = self.local_direction(toward, kind)
        travel = 0.4 * clearance + 0.6 * larger(-local.dot(direction), clearance)
        covered = ramp(-solid.shadow_gap(local, direction) / (spread * travel + 0.02 * self.radius))
        # A convex part lies wholly behind the plane that faces the point.
        ahead = clamp(-8 * outward.dot(toward), 0.0, 1.0)
        if (enclosed := solid.encloses(local)) is not None:
            ahead = jnp.where(enclosed, 1.0, ahead)
        return Shadow(covered * ahead, travel, clearance, outward)

    def farthest(self, along: Vec, kinds: Sequence[Kind]) -> Array:
        """The greatest dot product of each part's points with `along`. Parts are the last axis."""
        local = along.times_transposed(self.world_from_part)
        extents = [self.solid(kind).extent(local) for kind in kinds]
        return along.dot(Vec.of(self.center)) + jnp.select([self.kind == kind for kind in kinds], extents)


def place_parts(scene: Scene) -> PlacedParts:
    objects, parts = scene.objects, scene.objects.parts
    count, per_object = parts.kind.shape
    scale, turn = objects.scale[:, None], objects.rotation[:, None]
    center = Vec.of(parts.center).times(turn) * scale + Vec.of(objects.position[:, None])
    half = Vec.of(larger(parts.half_size * scale[..., None], 1e-4))
    is_torus, is_icosahedron = parts.kind == Kind.TORUS, parts.kind == Kind.ICOSAHEDRON
    is_round = (parts.kind == Kind.CYLINDER) | (parts.kind == Kind.TUBE) | is_torus | is_icosahedron
    tube = half.x * clamp(parts.ratio, 1e-2, 1.0)
    local_half = Vec(
        half.x,
        jnp.where(is_round, half.x, half.y),
        jnp.where(is_torus, tube, jnp.where(is_icosahedron, half.x, half.z)),
    )
    thinnest = functools.reduce(smaller, local_half)
    stretch = local_half.stack() / half.stack()
    axes = compose(turn, parts.rotation)
    fullness = jnp.where(parts.kind == Kind.BOX, 1.24, jnp.where(is_round, 1.1, 1.0))
    fullness *= jnp.where(parts.kind == Kind.CYLINDER, 0.6 + 0.4 * parts.ratio, 1.0)
    present = parts.present & objects.present[:, None]
    placed = PlacedParts(
        kind=parts.kind,
        center=center.stack(),
        part_from_world=jnp.swapaxes(axes, -1, -2) * stretch[..., :, None],
        world_from_part=axes / stretch[..., None, :],
        half=local_half.stack(),
        rounding=jnp.where(is_torus, tube, clamp(parts.rounding * scale, 1e-3 * thinnest, 0.999 * thinnest)),
        ratio=parts.ratio,
        radius=fullness * jnp.exp(jnp.log(half.x * half.y * half.z) / 3),
        tint=parts.tint,
        owner=jnp.broadcast_to(jnp.arange(count, dtype=jnp.int32)[:, None], (count, per_object)),
        present=present,
        casts_shadow=present & parts.casts_shadow,
    )
    return PlacedParts(*(field.reshape(-1, *field.shape[2:]) for field in placed))
