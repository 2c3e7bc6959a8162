"""The answer that motion in the image alone suggests, and the *traps*: the ways in which a question can mislead."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.types import Tensor
from svibjax.renderers.geometry.vectors import Vec, larger
from svibjax.tasks.motion.labels.rules import Measures, decide, pick, strongest
from svibjax.tasks.motion.labels.trajectories import Trajectory, image_distance, in_window, row, steps
from svibjax.tasks.motion.vocabulary import PAIR, RANGE, SHIFT, SLIDE, STEPS, TRAVEL, TURN


def read_image_motion(question: Array, trajectory: Trajectory, window: Array, target: Array, flies: Array) -> Array:
    """The answer if the camera stood still and all objects were equally far, counted from the type's first option.

    `target` is the slot of the object that is asked about, and `window` [2] is the first and last frame asked about.
    Unless the target `flies`, "up" and "down" are not on offer.
    """
    tracks = [trajectory.project(actor) for actor in trajectory.actors]
    track = tracks[0].map(lambda first, second: jnp.where(target == 0, first, second), tracks[1])
    start, end = row(track, window[0]), row(track, window[1])
    # The change in apparent size, scaled so that equal small moves across and along the line of sight count the same.
    shrinking = trajectory.focal * jnp.log(larger(end.z, 1e-3) / larger(start.z, 1e-3))
    apart, inside = image_distance(*tracks), in_window(window, STEPS, closed=False)
    paths = [(image_distance(steps(each), Vec(0.0, 0.0, 0.0)) * inside).sum() for each in tracks]
    drift = jnp.stack([end.x - start.x, (end.y - start.y) * flies, shrinking])
    changes = [shrinking, apart[window[1]] - apart[window[0]], paths[1] - paths[0]]
    return strongest(pick(question, [drift] * 3 + [change[None] for change in changes]))[0]


def furthest_place(shift: Tensor, options: Tensor) -> np.ndarray:
    """[...]: the place, among the directions `options` [..., 6], of the one that `shift` [..., 3] goes most in."""
    along = np.take_along_axis(np.asarray(shift), np.asarray(options) // 2, axis=-1) * (options % 2 * 2 - 1)
    return np.where(options < 0, -np.inf, along).argmax(axis=-1)


def tag_traps(
    question: Array,
    trajectory: Trajectory,
    window: Array,
    target: Array,
    measures: Measures,
    conflict: Array,
    letter: Array,
) -> Array:
    """[7]: which of the `TRAPS` a question has. docs/motion.md defines them.

    `conflict` says whether image motion suggests a wrong answer, and `letter` is the answer's place among the options.
    """
    first, last = trajectory.at(window[0]), trajectory.at(window[1])
    answer, _ = decide(question, measures, 1.0)
    (slide, slides), (turn, turns) = (decide(jnp.int32(kind), measures, 1.0) for kind in (SLIDE, TURN))
    circles = slides & turns & (slide + turn == 1)

    moves = [last.camera - first.camera, last.target(target) - first.target(target)]
    move = moves[0].map(lambda camera, actor: jnp.where(question == SLIDE, camera, actor), moves[1])
    plumb = Vec(0.0, 0.0, -1.0)
    right = plumb.cross(first.forward).unit()
    unrolled = first._replace(right=right, down=first.forward.cross(right))
    levelled = first._replace(right=right, down=plumb, forward=right.cross(plumb))
    without_roll, without_tilt = (strongest(axes.in_axes(move).stack())[0] for axes in (unrolled, levelled))
    is_direction = (question == SLIDE) | (question == SHIFT)

    # The change of range that the target's own motion causes. Under 5% counts as none, so that rounding cannot decide
    # the trap for a target that stands still.
    growth = (last.target(target) - first.camera).length() / (first.target(target) - first.camera).length() - 1
    by_the_camera = growth * (2 * answer - 1) < 0.05
    nets = [(end - start).length() for start, end in zip(first.actors, last.actors, strict=True)]
    returns = (question == TRAVEL) & ((nets[1] > nets[0]) != (answer == 1))
    return jnp.stack(
        [
            (question == SHIFT) & conflict,
            (question <= TURN) & circles,
            is_direction & (without_roll != answer),
            is_direction & (without_tilt != without_roll),
            (question == RANGE) & by_the_camera,
            returns | ((question >= PAIR) & conflict),
            (question == TRAVEL) & (letter != answer),
        ]
    )
