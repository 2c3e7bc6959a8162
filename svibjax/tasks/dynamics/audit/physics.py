"""Measure each episode's motion for the audit, by simulating it again under other conditions.

B counts episodes, and S states. Lengths are in table widths, and time is in steps.
"""

import jax
import numpy as np

from svibjax.core.records import Record
from svibjax.physics.planar.solver import DURATIONS
from svibjax.tasks.dynamics.audit.overlaps import Bodies, bodies_of, centres_of, deepest_overlap, from_segments
from svibjax.tasks.dynamics.records import Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.dynamics.vocabulary import PIXEL, PROPERTIES, footprint_rows, footprints


def kinetic_energy(task: DynamicsTask, episodes: Record) -> np.ndarray:
    """The kinetic energy [B, S] of all objects and the pusher."""
    gyration = footprints(task.world).gyration[footprint_rows(task.world, np.maximum(episodes.factors, 0))]
    squares = (episodes.velocities**2).sum(axis=-1) + gyration[:, None] * episodes.angular_velocities**2
    masses = episodes.properties[:, None, :, PROPERTIES.index("mass")]
    return ((masses * squares).sum(axis=-1, dtype=np.float64) + (episodes.pusher_velocities**2).sum(axis=-1)) / 2


def _energy_gain(task: DynamicsTask, episodes: Trajectories) -> np.ndarray:
    """Each episode's largest relative gain of energy in one step.

    The episode is simulated again from its middle state with collisions only: no motor, drag, charge, noise or contact
    rule.
    """
    state = jax.device_get(task.state_at(episodes, task.steps // 2))
    state = state.replace(properties=state.properties * ~np.isin(PROPERTIES, ("drag", "charge")))
    laws = task.laws.without_noise._replace(force=np.float32(0), is_allowed=task.laws.is_allowed & False)
    energy = kinetic_energy(task, jax.device_get(task.rollout_under(laws, state, episodes.actions)))
    return (np.diff(energy) / np.maximum(energy[:, :-1], 1e-12)).max(axis=1)


def within_steps(task: DynamicsTask, episodes: Trajectories, bodies: Bodies) -> dict[str, np.ndarray]:
    """Simulate each step again with its substeps, and return each episode's worst `jump` and `passes_through`.

    Those two functions describe the measures. `bodies` is the result of `bodies_of` for the same episodes.
    """
    jumps, passes, moves = [], [], np.diff(bodies.centre, axis=1)
    for time in range(moves.shape[1]):
        inside = jax.device_get(task.substeps(task.state_at(episodes, time), episodes.actions[:, time]))
        jumps.append(jump(moves[:, time], inside.top_speeds, DURATIONS))
        passes.append(passes_through(centres_of(inside), bodies.inradius[:, time], bodies.present[:, time]))
    return {"jump": np.max(jumps, axis=0), "passes_through": np.any(passes, axis=0)}


def clues(task: DynamicsTask, scenes: Trajectories) -> dict[str, np.ndarray]:
    """The measurements of each episode that the audit's checks of physics read, by name."""
    bodies, first = bodies_of(task.world, scenes), jax.device_get(task.state_at(scenes, 0))

    def ends_elsewhere(other: Trajectories) -> np.ndarray:
        distances = np.linalg.norm(np.asarray(other.positions)[:, -1] - scenes.positions[:, -1], axis=-1)
        return (distances > bodies.reach[:, -1, :-1]).any(axis=1)

    last_quarter = scenes.positions[:, task.steps * 3 // 4 :]
    return within_steps(task, scenes, bodies) | {
        "has_left": ~(np.abs(scenes.positions - 0.5) <= 0.5).all(axis=(1, 2, 3)),
        "overlap": deepest_overlap(bodies).max(axis=1),
        "energy_gain": _energy_gain(task, scenes),
        "is_alive": (np.linalg.norm(last_quarter - last_quarter[:, :1], axis=-1) > PIXEL).any(axis=(1, 2)),
        "rule_matters": ends_elsewhere(task.rollout_at_means(first, scenes.actions, task.laws)),
        "action_matters": ends_elsewhere(task.rollout(first, np.roll(scenes.actions, 1, axis=0))),
    }


def jump(moves: np.ndarray, top_speeds: np.ndarray, durations: np.ndarray) -> np.ndarray:
    """The largest distance [B] by which a body's move in one step exceeds what its speed accounts for.

    Args:
        moves: The displacements [B, N] of N bodies, as complex numbers.
        top_speeds: Each body's highest speed within each substep, [B, substeps, N].
        durations: The length of each substep, [substeps].
    """
    return (np.abs(moves) - (top_speeds * durations[:, None]).sum(axis=1)).max(axis=1)


def passes_through(centres: np.ndarray, inradii: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Whether, in each episode [B], the centres of two bodies come nearer than half of what their shapes allow.

    The bodies are taken to move in straight lines between successive positions.

    Args:
        centres: The successive positions [B, times, N] of N bodies, as complex numbers.
        inradii: The radius [B, N] of the circle inside each body.
        present: [B, N], false for an empty slot.
    """
    first, second = np.triu_indices(centres.shape[-1], 1)
    offsets, limit = centres[..., first] - centres[..., second], (inradii[:, first] + inradii[:, second]) / 2
    nearest = from_segments(np.zeros(1), offsets[:, :-1], offsets[:, 1:]).min(axis=1)
    # A pair that is this near at the start was counted in an earlier step, or has grown by a contact rule.
    has_entered = (nearest < limit) & ~(np.abs(offsets[:, 0]) < limit)
    return (has_entered & present[:, first] & present[:, second]).any(axis=1)
