"""The rules on real values, and on small scenes made for each trap. The world's x is right, y ahead and z up."""

import jax
import numpy as np
import pytest

from svibjax.tasks.motion.labels.rules import Measures, classify, decide, measure, step_motion
from svibjax.tasks.motion.labels.trajectories import Trajectory
from svibjax.tasks.motion.labels.traps import read_image_motion, tag_traps
from svibjax.tasks.motion.vocabulary import (
    FIRST_OPTION,
    GROUPS,
    OPTIONS,
    PAIR,
    RANGE,
    SHIFT,
    SLIDE,
    TRAPS,
    TRAVEL,
    TURN,
)

pytestmark = pytest.mark.xdist_group("motion")

RAMP = np.linspace(0, 1, 9)
WHOLE = np.array([0, 8], np.int32)


def line(start, move=(0, 0, 0), pace=RAMP):
    return np.add(start, np.outer(pace, move))


def axes(yaw, tilt, roll):
    """Turned right, tilted down and rolled clockwise, in degrees."""
    (cy, ct, cr), (sy, st, sr) = np.cos(np.radians([yaw, tilt, roll])), np.sin(np.radians([yaw, tilt, roll]))
    rolled, tilted = [[cr, sr, 0], [-sr, cr, 0], [0, 0, 1]], [[1, 0, 0], [0, ct, -st], [0, st, ct]]
    return np.array(rolled) @ tilted @ [[cy, -sy, 0], [0, 0, -1], [sy, cy, 0]]


def scene(slide=(0, 0, 0), angles=(0, 0, 0), turn=(0, 0, 0), a=None, b=None):
    actors = [line((0, 1, 1)) if a is None else a, line((0.4, 2, 1)) if b is None else b]
    poses = line((0, 0, 1), slide), [axes(*row) for row in line(angles, turn)], np.stack(actors, axis=1), 0.8
    return Trajectory.of(*(np.array(pose, np.float32) for pose in poses))


@jax.jit
def _is_accepted(kind, trajectory, margin, is_shuffled):
    measures = measure(trajectory, WHOLE, 0, 1.0)
    (answer, is_clear), apparent = decide(kind, measures, margin), read_image_motion(kind, trajectory, WHOLE, 0, True)
    traps = tag_traps(kind, trajectory, WHOLE, 0, measures, answer != apparent, answer ^ is_shuffled)
    return answer, is_clear, apparent, traps, classify(step_motion(trajectory, 1.0), WHOLE, 0.1)[0]


def ask(kind, trajectory, margin=1.25, is_shuffled=False):
    answer, is_clear, apparent, traps, group = jax.device_get(_is_accepted(kind, trajectory, margin, is_shuffled))
    return {
        "answer": OPTIONS[FIRST_OPTION[kind] + answer] if is_clear else None,
        "image": OPTIONS[FIRST_OPTION[kind] + apparent],
        "traps": [name for name, is_set in zip(TRAPS, traps, strict=True) if is_set],
        "group": GROUPS[group],
    }


def says(kind, trajectory, *names, **options):
    return tuple(ask(kind, trajectory, **options)[name] for name in ("answer", *names))


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        (SLIDE, (-0.258, -0.162, 0.713), "forward"),
        (TURN, (-63.4, 10.1), "left"),
        (SHIFT, (-0.183, -0.028, 0.011), "left"),
        (RANGE, (1.721, 1.218), "closer"),
        (TRAVEL, (0.306, 0.068), "A"),
        (PAIR, (0.857, 0.745), None),
        # Each of these misses one threshold.
        (SLIDE, (0.12, 0, 0), None),
        (TURN, (18, 0), None),
        (RANGE, (0.3, 0.4), None),
        (PAIR, (0.09, 0.5), None),
        (TRAVEL, (0.24, 0), None),
        (TRAVEL, (0.5, 0.9), None),
    ],
)
def test_measured_values_give_the_published_answers(kind, values, expected):
    fields = [np.ones(length, np.float32) for length in (3, 2, 3, 2, 2, 2)]
    fields[kind] = np.array(values, np.float32)
    answer, is_clear = _decide(kind, Measures(*fields), 1.25)
    assert (OPTIONS[FIRST_OPTION[kind] + answer] if is_clear else None) == expected


_decide = jax.jit(decide)


def test_an_overtaken_object_drifts_left_and_moves_right():
    moving = line((0, 1, 1), (0.2, 0, 0))
    assert says(SHIFT, scene(slide=(0.5, 0, 0), a=moving), "image", "traps") == ("right", "left", ["image_motion"])
    assert says(SHIFT, scene(a=moving), "image", "traps") == ("right", "right", [])


def test_a_turn_is_no_slide_and_circling_is_both():
    turning, sliding, circling = (
        scene(turn=(30, 0, 0)),
        scene(slide=(0.4, 0, 0)),
        scene((0.5, 0.13, 0), turn=(-30, 0, 0)),
    )
    assert ask(SHIFT, turning)["image"] == ask(SHIFT, sliding)["image"] == "left"
    assert (says(SLIDE, turning), says(TURN, turning, "traps")) == ((None,), ("right", []))
    assert (says(SLIDE, sliding, "traps"), says(TURN, sliding)) == (("right", []), (None,))
    assert says(SLIDE, circling, "traps") == ("right", ["turn_or_slide"])
    assert says(TURN, circling, "traps") == ("left", ["turn_or_slide"])
    assert says(TURN, scene(turn=(0, 25, 0))) == ("down",)


def test_roll_is_no_turn_but_counts_as_rotation_and_moves_the_axes():
    assert says(TURN, scene(turn=(0, 0, 50)), "group") == (None, "LHL")
    assert says(SLIDE, scene(slide=(0.4, 0, 0), angles=(0, 0, 90)), "traps") == ("up", ["roll"])


@pytest.mark.parametrize(("margin", "last_forward", "first_up"), [(1.0, 26.6, 63.4), (1.25, 21.8, 68.2)])
def test_tilt_turns_a_level_advance_from_forward_to_up(margin, last_forward, first_up):
    tilts = last_forward - 0.2, last_forward + 0.2, first_up - 0.2, first_up + 0.2
    asked = [ask(SLIDE, scene(slide=(0, 0.5, 0), angles=(0, tilt, 0)), margin) for tilt in tilts]
    assert [row["answer"] for row in asked] == ["forward", None, None, "up"]
    assert (asked[0]["traps"], asked[3]["traps"]) == ([], ["tilt"])
    assert says(SHIFT, scene(a=line((0, 1, 1), (0, -0.3, 0)))) == ("backward",)


def test_range_is_not_depth():
    assert says(RANGE, scene(turn=(45, 0, 0))) == (None,)
    assert says(RANGE, scene(slide=(0, 0.4, 0)), "traps") == ("closer", ["range"])
    chased = scene(slide=(0, 0.6, 0), a=line((0, 1, 1), (0, 0.2, 0)))
    assert (says(SHIFT, chased), says(RANGE, chased, "traps")) == (("forward",), ("closer", ["range"]))
    assert says(RANGE, scene(a=line((0, 1, 1), (0, -0.4, 0))), "traps") == ("closer", [])


def test_path_is_not_displacement():
    returning = scene(a=line((0, 1, 1), (0.3, 0, 0), 1 - abs(2 * RAMP - 1)), b=line((0.4, 2, 1), (0.2, 0, 0)))
    assert (says(TRAVEL, returning, "traps"), says(SHIFT, returning)) == (("A", ["path"]), (None,))
    followed = scene(slide=(0.5, 0, 0), a=line((0, 1, 1), (0.5, 0, 0)))
    assert says(TRAVEL, followed, "image", "traps") == ("A", "B", ["path"])
    near_and_far = scene(a=line((0, 0.6, 1), (0.15, 0, 0)), b=line((-1, 4, 1), (0.5, 0, 0)))
    assert says(TRAVEL, near_and_far, "image", "traps") == ("B", "A", ["path"])
    converging = scene(b=line((0.4, 1, 1), (0, 1, 0)))
    assert says(PAIR, converging, "image", "traps") == ("increased", "decreased", ["path"])


def test_object_a_is_not_option_a():
    trajectory = scene(a=line((0, 1, 1), (0.3, 0, 0)))
    assert says(TRAVEL, trajectory, "traps") == ("A", [])
    assert says(TRAVEL, trajectory, "traps", is_shuffled=True) == ("A", ["letter"])
