"""Decide a question's answer and a clip's motion group, from the poses in the nine measured frames.

The measured frames are every fourth one, F0 to F8, and a question's *window* is the run of them that it asks about. The
*actors* are the two moving objects, and the *target* is the one that is asked about. A *group*, such as "HLH", says
whether the camera's path, the camera's rotation and the actors' motion are high or low.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from svibjax.kernels.values import Scalar
from svibjax.renderers.geometry.vectors import Vec, floats, larger, smaller
from svibjax.tasks.motion.labels.trajectories import Trajectory, image_distance, in_window, row, steps
from svibjax.tasks.motion.vocabulary import GROUP_BITS, GROUP_THRESHOLDS, STEPS, THRESHOLDS, TURN


class Measures(NamedTuple):
    """What the six types of question measure over a window.

    The unit of length is the background depth: the median depth of the ground in view.

    Attributes:
        camera_shift: [3]: the camera's displacement, in its own axes at the window's start.
        camera_turn: [2]: the yaw and the pitch of its last line of sight in those axes, in degrees.
        object_shift: [3]: the target's displacement, in the same axes.
        ranges: [2]: the distance from the camera to the target, at the start and at the end.
        separations: [2]: the distance between the two actors, at the start and at the end.
        travels: [2]: the length of each actor's path.
    """

    camera_shift: Array
    camera_turn: Array
    object_shift: Array
    ranges: Array
    separations: Array
    travels: Array


def measure(trajectory: Trajectory, window: Array, target: Array, unit: Array) -> Measures:
    """Take the measures of all six types. `target` is an actor's slot, and `unit` is the background depth."""
    first, last = ends = trajectory.at(window[0]), trajectory.at(window[1])
    view, inside = first.in_axes(last.forward), in_window(window, STEPS, closed=False)
    yaw, pitch = jnp.arctan2(view.x, view.z), jnp.arctan2(view.y, Vec(view.x, 0.0, view.z).length())
    return Measures(
        camera_shift=first.in_axes(last.camera - first.camera).stack() / unit,
        camera_turn=jnp.degrees(jnp.stack([yaw, pitch])),
        object_shift=first.in_axes(last.target(target) - first.target(target)).stack() / unit,
        ranges=jnp.stack([(end.target(target) - end.camera).length() for end in ends]) / unit,
        separations=jnp.stack([(end.actors[1] - end.actors[0]).length() for end in ends]) / unit,
        travels=jnp.stack([(steps(actor).length() * inside).sum() for actor in trajectory.actors]) / unit,
    )


def pick(question: Array, vectors: list[Array]) -> Array:
    """[3]: the vector for this type of `question`, among one for each of the six types, padded with zeros."""
    return jnp.stack([jnp.pad(vector, (0, 3 - len(vector))) for vector in vectors])[question]


def strongest(vector: Array) -> tuple[Array, Array, Array]:
    """The option that a vector's largest component stands for, that component's magnitude, and the next largest.

    Option 2k is the negative way along axis k, and option 2k + 1 is the positive way.
    """
    x, y, z = jnp.abs(vector)
    is_x, is_y = (x >= y) & (x >= z), y >= z
    ways = (vector > 0).astype(jnp.int32)
    option = jnp.where(is_x, ways[0], jnp.where(is_y, 2 + ways[1], 4 + ways[2]))
    return option, larger(larger(x, y), z), larger(smaller(x, y), smaller(larger(x, y), z))


def deciding_vector(question: Array, measures: Measures) -> Array:
    """[3]: the vector whose strongest component is the answer to a question of this type."""
    return pick(question, [*measures[:3], *map(jnp.diff, measures[3:])])


def decide(question: Array, measures: Measures, multiple: Scalar) -> tuple[Array, Array]:
    """Decide the answer to a question of this type, and whether it is clear.

    The answer is counted from the type's first option. It is clear if the measures pass `multiple` times each of the
    type's `THRESHOLDS`.
    """
    need = {name: multiple * value for name, value in THRESHOLDS.items()}
    ranges, separations, travels = measures[3:]
    answer, largest, second = strongest(deciding_vector(question, measures))

    def dominates(least: str, gap: str) -> Array:
        is_ahead = (largest >= need["direction_dominance"] * second) & (largest - second >= need[gap])
        return is_ahead & (largest >= need[least])

    def changes(name: str, start: Array) -> Array:
        return (largest >= need[f"{name}_abs"]) & (largest >= need[f"{name}_relative"] * start)

    longer, shorter = larger(*travels), smaller(*travels)
    outruns = (longer >= need["travel_ratio"] * shorter) & (longer >= need["travel_max_min"])
    is_clear = [
        dominates("camera_translation", "direction_gap"),
        dominates("camera_turn_deg", "camera_turn_gap_deg"),
        dominates("object_translation", "direction_gap"),
        changes("camera_object_range", ranges[0]),
        changes("pair_range", separations[0]) & (separations[0] >= need["pair_initial_separation"]),
        outruns & (largest >= need["travel_gap"]),
    ]
    return answer, jnp.stack(is_clear)[question]


def margins(question: Array, measures: Measures, focal: Array) -> tuple[Array, Array]:
    """How far a question is from having another answer: in background depths, and in sides of the image.

    The margin is the lead of the deciding vector's largest component over the next. An angle counts as its arc on the
    background. In the image, the margin is laid across the view, as far away as the target or else the background.
    """
    _, largest, second = strongest(deciding_vector(question, measures))
    margin = (largest - second) * jnp.where(question == TURN, jnp.float32(math.pi / 180), 1)
    return margin, margin * focal / jnp.where(question <= TURN, 1, measures.ranges.mean())


def step_motion(trajectory: Trajectory, unit: Array) -> Array:
    """[3, 8]: the camera's path, the camera's rotation and the scene's dynamics in each step between measured frames.

    The units are background depths (of length `unit`), degrees and image diagonals. The dynamics are the largest shift
    in the image of an actor that is in view, with its old and its new centre both seen through the new camera.
    """
    chord = sum(steps(axis).dot(steps(axis)) for axis in (trajectory.right, trajectory.down, trajectory.forward))
    rotation = jnp.degrees(2 * jnp.arcsin(smaller(jnp.sqrt(chord / 8), 1.0)))
    after, flows = trajectory.at(slice(1, None)), []
    for actor in trajectory.actors:
        old, new = after.project(row(actor, slice(-1))), after.project(row(actor, slice(1, None)))
        is_seen = (larger(jnp.abs(new.x), jnp.abs(new.y)) <= 0.5) & (smaller(old.z, new.z) > 0)
        flows.append(jnp.where(is_seen, image_distance(old, new), 0))
    return jnp.stack([steps(trajectory.camera).length() / unit, rotation, larger(*flows) / math.sqrt(2)])


def classify(motion: Array, window: Array, clearance: float) -> tuple[Array, Array]:
    """The motion group for the measures of `step_motion`, and whether all three are clear of `GROUP_THRESHOLDS`.

    To be clear, a high measure must exceed its threshold by the share `clearance` within the window alone. A low one
    must fall short of its threshold by that share over the whole clip.
    """
    whole, inside = motion.sum(axis=1), (motion * in_window(window, STEPS, closed=False)).sum(axis=1)
    low, high = floats([[1 - clearance], [1 + clearance]]) * GROUP_THRESHOLDS
    return ((whole >= GROUP_THRESHOLDS) * GROUP_BITS).sum(dtype=jnp.int32), ((whole <= low) | (inside >= high)).all()
