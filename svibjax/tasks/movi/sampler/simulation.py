"""Simulate a clip from its toss, and translate between the record's fields and the solver's."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.spatial.transform import Rotation

from svibjax.core.compiling import compiled
from svibjax.physics import rigid
from svibjax.tasks.catalogue_scenes.boxes import turned
from svibjax.tasks.movi.recipes import Models
from svibjax.tasks.movi.records import Clips
from svibjax.tasks.movi.sampler.starts import blanked
from svibjax.tasks.movi.vocabulary import FLOOR_FRICTION, FLOOR_RESTITUTION, FRAME_RATE, GRAVITY

WORLD = rigid.World((0.0, 0.0, -GRAVITY), FLOOR_FRICTION, FLOOR_RESTITUTION)


def _bodies(clips: Clips) -> rigid.Bodies:
    """The solver's bodies. An empty slot gets harmless values, which the solver ignores."""
    present = clips.object_present
    sizes, masses = (jnp.where(present, field, 1.0) for field in (clips.sizes, clips.masses))
    return rigid.Bodies(jnp.maximum(clips.variants, 0), sizes, masses, clips.frictions, clips.restitutions, present)


def _mass_centers(solids: rigid.Shapes, bodies: rigid.Bodies) -> Array:
    """[..., O, 3]: each body's centre of mass, in the frame of its model."""
    return jnp.asarray(solids.center, jnp.float32)[bodies.shape] * bodies.scale[..., None]


def _solver_poses(
    solids: rigid.Shapes, bodies: rigid.Bodies, positions: Array, rotations: Array
) -> tuple[Array, Array]:
    """The record's poses as the solver has them: the origins of the models, and quaternions with w first."""
    with jax.default_matmul_precision("highest"):  # JAX normalises by a product, which a GPU or TPU would round
        quaternions = Rotation.from_matrix(rotations.reshape(-1, 3, 3)).as_quat().reshape(*positions.shape[:-1], 4)
    return positions - turned(rotations, _mass_centers(solids, bodies)), jnp.roll(quaternions, 1, axis=-1)


def _toss(solids: rigid.Shapes, bodies: rigid.Bodies, clip: Clips) -> rigid.State:
    """The solver's state at the toss. Objects that are not tossed sleep until something touches them."""
    poses = _solver_poses(solids, bodies, clip.start_positions, clip.start_rotations)
    return rigid.State(*poses, clip.start_velocities, jnp.zeros_like(clip.start_velocities), ~clip.tossed)


@compiled
def solver_states(clips: Clips, models: Models) -> tuple[rigid.Bodies, rigid.State]:
    """A batch of clips as the solver has them: bodies [B, O], and states [B, 1 + T, O] at the toss and in each frame.

    Only the first state says which bodies are asleep.
    """

    def of_clip(clip: Clips) -> tuple[rigid.Bodies, rigid.State]:
        bodies = _bodies(clip)
        poses = _solver_poses(models.solids, bodies, clip.positions, clip.rotations)
        later = rigid.State(*poses, clip.velocities, clip.angular_velocities, jnp.zeros(clip.overlaps.shape, bool))
        first = _toss(models.solids, bodies, clip)
        return bodies, jax.tree.map(lambda one, rest: jnp.concatenate([one[None], rest]), first, later)

    return jax.vmap(of_clip)(clips)


@dataclasses.dataclass(frozen=True)
class Simulation:
    """Adds the fields of motion and collisions to one clip, from its `start_` fields. Any earlier ones are replaced."""

    models: Models

    def __call__(self, _: None, clip: Clips) -> Clips:
        solids, bodies, length = self.models.solids, _bodies(clip), len(clip.camera_positions)
        start = _toss(solids, bodies, clip)
        path = rigid.simulate(solids, bodies, start, frames=length + 2, frame_rate=FRAME_RATE, world=WORLD)
        states, met = path.states, path.collisions
        rotations = rigid.rotation_matrix(states.quaternion)
        moving = {
            "positions": states.position + turned(rotations, _mass_centers(solids, bodies)),
            "rotations": rotations,
            "velocities": states.velocity,
            "angular_velocities": states.spin,
            "collisions": met.impulse,
            "collision_points": met.point,
            "collision_normals": met.normal,
            "contacts": met.touched,
            "overlaps": path.overlap,
        }
        moving = jax.vmap(blanked, (0, None))(moving, clip.object_present)
        ends = {f"end_{name}": moving[name][-1] for name in ("positions", "rotations")}
        return clip.replace(**{name: field[1:-1] for name, field in moving.items()}, **ends)
