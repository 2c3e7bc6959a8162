"""A rigid-body solver in three dimensions, for bodies that are made of the renderer's parts and meshes.

`shapes` prepares the shapes on the host, from `pieces`, `probes`, `grids` and `resting`. A step is one program of four
kernels: two in `bodies`, one in `contacts`, which uses `distances`, and one in `impulses`. `solver` repeats the step.
docs/rigid-bodies.md explains the method.
"""

from svibjax.physics.rigid.quaternions import multiply, rotation_matrix
from svibjax.physics.rigid.records import MAX_BODIES, Bodies, Collisions, State, Trajectory, World
from svibjax.physics.rigid.shapes import Shapes
from svibjax.physics.rigid.solver import gaps, simulate

__all__ = [
    "MAX_BODIES",
    "Bodies",
    "Collisions",
    "Shapes",
    "State",
    "Trajectory",
    "World",
    "gaps",
    "multiply",
    "rotation_matrix",
    "simulate",
]
