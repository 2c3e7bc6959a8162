"""A mesh's shadow and nearness, from its grid of distances. Lengths are in cells of that grid."""

import dataclasses

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import PyTree

from svibjax.kernels.lookups import Table, opaque
from svibjax.kernels.sweeps import pointwise
from svibjax.renderers.meshes.mesh import GRID, GRID_CELL, GRID_STEPS
from svibjax.renderers.meshes.tables import MeshInstance
from svibjax.renderers.vectors import Plane, Vec, clamp, larger, mix, nearest_integer, positive, ramp

_STEPS = 16
_LEAST_STEP = 1.3
_THICKNESS = 0.85  # within which a ray is blocked. No step can pass through that, even at an open surface
_SHARPEST = 0.3  # the least width of a penumbra
LIFT = 1.4 * GRID_CELL
"""How far off its own surface a shadow ray must start, in the mesh's lengths."""

_MIDDLE = (GRID - 1) / 2


def _distance(grids: Table, number: Array, point: Vec) -> Array:
    """From a point, whose origin is the grid's middle, to the surface."""
    inside = point.map(lambda value: clamp(value, -_MIDDLE, _MIDDLE - 1e-3))
    cell = (inside + _MIDDLE).map(jnp.floor)
    share = inside + _MIDDLE - cell
    index = number * GRID**3 + nearest_integer((cell.x * GRID + cell.y) * GRID + cell.z)

    def face(word: Array) -> Array:
        nodes = [(word >> bits & 255).astype(jnp.float32) for bits in (0, 8, 16, 24)]
        return mix(mix(nodes[0], nodes[1], share.z), mix(nodes[2], nodes[3], share.z), share.y)

    within = mix(face(grids[index]), face(grids[index + GRID**2]), share.x) * (1 / GRID_STEPS)
    return jnp.sqrt(within**2 + (point - inside).dot(point - inside) + 1e-6)


def _openness(distance: Array, travel: Array, spread: Plane) -> Array:
    """0 in the umbra, and 1 at the penumbra's outer edge."""
    return (distance - _THICKNESS) / (spread * travel + _SHARPEST)


@dataclasses.dataclass(frozen=True)
class _March:
    """How far along a ray the light is most hidden."""

    grids: Table

    def step(self, number: Array, spread: Array, start: Array, ray: tuple[Vec, Vec], held: PyTree) -> PyTree:
        (origin, direction), (travel, best) = ray, held
        distance = _distance(self.grids, number, origin + direction * travel)
        # One word holds both the openness and the place, so that the loop has little to carry.
        rank = nearest_integer(clamp(_openness(distance, travel, spread), -1.0, 2.0) * 1024)
        found = rank << 16 | nearest_integer(clamp((travel - start) * 256, 0.0, 65535.0))
        return travel + larger(distance, _LEAST_STEP), jnp.minimum(best, found)

    def __call__(self, number: Array, spread: Array, start: Array, *ray: Array) -> Array:
        given, first = (number, spread, start, (Vec(*ray[:3]), Vec(*ray[3:]))), jnp.full(start.shape, 2**30, jnp.int32)
        steps = np.int32(0), np.int32(_STEPS)
        best = lax.fori_loop(*steps, lambda _, held: pointwise(self.step, *given, held), (start, first))[1]
        return start + (best & 65535).astype(jnp.float32) * (1 / 256)


def _in_cells(mesh: MeshInstance, vector: Vec) -> Vec:
    return vector.map(jnp.divide, mesh.stretch * GRID_CELL)


def mesh_clearance(mesh: MeshInstance, point: Vec) -> Array:
    """In the world's lengths, from a point in the part's frame."""
    cells = _distance(mesh.tables.distances, mesh.number, _in_cells(mesh, point))
    return cells * (GRID_CELL / 3) * (mesh.stretch.x + mesh.stretch.y + mesh.stretch.z)


def mesh_shadow(mesh: MeshInstance, half: Vec, point: Vec, toward: Vec, spread: Plane) -> Array:
    """The share that it hides of a light of angular radius `spread`. The ray is in the frame of a part of `half`."""
    origin, direction, grids = _in_cells(mesh, point), _in_cells(mesh, toward).unit(), mesh.tables.distances
    closest = -origin.dot(direction)
    start = positive(closest - _in_cells(mesh, half).length())
    number, spread = jnp.maximum(mesh.number, 0), jnp.asarray(spread, jnp.float32)
    travel = opaque(_March(grids), np.float32, number, spread, start, *origin, *direction)
    travel += closest - lax.stop_gradient(closest)  # the darkest point moves with the mesh
    distance = _distance(grids, number, origin + direction * travel)
    return ramp(1 - 2 * _openness(distance, travel, spread))
