import dataclasses

import numpy as np
import pytest

import svibjax
from svibjax import metrics
from svibjax.auditing import floors
from svibjax.auditing.results import Status
from svibjax.auditing.run import take_sample
from svibjax.tasks.movi.violations.audit import CHECKS
from svibjax.tasks.task import remake

pytestmark = [pytest.mark.long, pytest.mark.xdist_group("movi/violations")]


@pytest.fixture(scope="module")
def tasks(task):
    return {split: remake(task, split=split) for split in task.split_sizes}


@pytest.fixture(scope="module")
def taken(tasks):
    return take_sample(CHECKS, tasks, dict.fromkeys(tasks, 256), dict.fromkeys(tasks, 16))


def broken(taken):
    return [check.name for check in CHECKS.check(taken) if check.status == Status.BROKEN]


def test_every_probe_is_at_chance():
    result = metrics.audit(svibjax.make("movi/violations"), count=512)
    blind = [check for check in result.checks if check.topic == "blind baselines"]
    assert result.broken == () and len(blind) >= 12
    assert {check.status for check in blind} == {Status.KEPT}


def test_a_trace_of_a_hidden_object_is_found(taken):
    """With such a trace, the two worlds share no frame."""
    pictures = taken.pictures
    world = np.where(np.arange(36) < pictures.swap_frame[:, None], pictures.worlds[:, :1], pictures.worlds[:, 1:])
    traced = pictures.replace(frame_digests=pictures.frame_digests ^ world)
    assert broken(taken) == []
    assert broken(dataclasses.replace(taken, pictures=traced)) == [
        "Scenes whose classes differ in a run of 5 frames",
        "Scenes whose classes differ in two frames in a row of a question",
    ]


def test_a_fixed_order_of_the_classes_is_found(taken):
    def ordered(clips):
        return clips.select(np.lexsort((clips.possible, np.arange(256) // 4))).replace(index=clips.index)

    examples = {split: ordered(clips) for split, clips in taken.examples.items()}
    assert broken(dataclasses.replace(taken, examples=examples)) == ["Right by the row's place in its scene"]


def test_classifiers_learn_from_both_classes_and_find_the_violation_in_boxes_on_both_sides(tasks):
    asked = floors.ask_everything(tasks, 256)
    assert np.mean([question.answer for question in asked.questions[:2048]]) == 0.5
    both_sides = dataclasses.replace(asked, layout=asked.layout._replace(window=None))
    found = [check.name for check in floors.check_floors(both_sides) if check.status == Status.BROKEN]
    assert "Right by the box of named object 1" in found
