"""The pairs of `motion/strict`, which also show what the siblings behind every question share."""

import numpy as np
import pytest
from tasks.motion import checker
from tasks.motion.test_questions import digest, examples, faults, is_even

import svibjax
from svibjax.core.errors import SvibjaxError
from svibjax.tasks.catalogue_scenes.scene import PLACE_FIELDS
from svibjax.tasks.motion.vocabulary import GROUPS, PAIR, SHIFT

pytestmark = pytest.mark.xdist_group("motion")


def halves(pairs):
    return pairs.select(slice(0, None, 2)), pairs.select(slice(1, None, 2))


def test_the_checker_agrees_and_nothing_collides(pairs):
    batch = pairs.select(slice(720))
    assert not faults(batch)
    assert min(map(checker.least_gap, examples(batch))) > -1e-4
    assert digest(pairs) == "857a2a4695163279"


def test_a_pair_is_one_question_and_scene_with_opposite_answers(pairs):
    first, second = halves(pairs)
    for name in (
        "question",
        "window",
        "targets",
        "options",
        "group",
        "variants",
        "colors",
        "sun",
        "focal",
        *PLACE_FIELDS,
    ):
        np.testing.assert_array_equal(first[name], second[name], name)
    np.testing.assert_array_equal(first.positions[:, :, 2:], second.positions[:, :, 2:])
    assert (first.answer ^ second.answer == 1).all()
    assert is_even(first.group[first.question != SHIFT], 8)
    assert is_even(first.window, 28) and is_even(first.answer % 2, 2)


def test_in_questions_on_objects_both_rows_have_the_same_camera(pairs):
    """So nothing that reads only the still scene can beat chance."""
    first, second = halves(pairs.select(pairs.question >= SHIFT))
    for name in ("camera_position", "camera_rotation", "terrain"):
        np.testing.assert_allclose(first[name], second[name], atol=1e-5, err_msg=name)


def test_in_questions_on_the_distance_between_two_objects_both_rows_have_the_same_tracks(pairs):
    first, second = halves(pairs.select(pairs.question == PAIR))

    def in_own_sizes(batch):
        offsets = batch.positions[:, :, :2] - batch.camera_position[:, :, None]
        return offsets / np.linalg.norm(batch.sizes[:, None, :2], axis=-1, keepdims=True)

    np.testing.assert_allclose(in_own_sizes(first), in_own_sizes(second), atol=1e-4)
    assert (first.cue != second.cue).all()


def test_both_rows_have_the_same_words_on_the_hard_level(draw):
    task, batch = svibjax.make("motion/strict", difficulty="hard"), draw(task_id="motion/strict", difficulty="hard")
    prompts = [text.prompt for text in task.texts(batch)]
    assert prompts[::2] == prompts[1::2]
    assert (batch.references >= 0).any()


def test_groups_can_be_chosen_but_not_a_cue(draw):
    assert {GROUPS[group] for group in draw(task_id="motion/strict", groups="HH").group} == {"LHH", "HLH", "HHH"}
    with pytest.raises(SvibjaxError, match="Unknown option 'cue'"):
        svibjax.make("motion/strict", cue="conflict")
