"""The option `everyday`, against its definitions in docs/stupd.md; and the marked frames of the pixels-only track."""

import jax
import numpy as np
import pytest
from tasks.stupd import checker

import svibjax
from svibjax.baselines.models import MODELS
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.vocabulary import SPATIAL

BEARINGS = {"behind": 0, "beside": 90, "in_front_of": 180}


@pytest.mark.parametrize(
    "name",
    [pytest.param("stupd/static", marks=pytest.mark.slow), pytest.param("stupd/spatial", marks=pytest.mark.long)],
)
def test_everyday_scenes_keep_their_looser_definitions(name):
    task = svibjax.make(name, everyday=True)
    scenes, rides = jax.device_get(task.sample(np.arange(420))), []
    for example in map(scenes.select, range(420)):
        scene = checker.scene_of(example, task.vocabulary["supercategory"], 30 if example.dynamic else 1)
        relation, faults = SPATIAL[example.relation], scene.faults()
        if relation in ("above", "below"):
            upper, lower = (scene.subjects + scene.objects)[:: 1 if relation == "above" else -1]
            offset = lower.local(upper.positions[0], 0)
            shared = (upper.size[2] + lower.size[2]) / 2 - offset[2]
            assert offset[2] > 0 and (np.abs(offset[:2]) < lower.size[:2] / 2).all()
            assert shared <= 0.601 * min(upper.size[2], lower.size[2])
            rides.append(shared > 0)
            faults -= {"overlap"}
        elif relation in BEARINGS:
            subject, other = scene.subjects[0].positions[0], scene.objects[0].positions[0]
            bearing = checker.angle(checker.level(subject - other), checker.level(other - scene.camera))
            assert abs(bearing - BEARINGS[relation]) < 42
        else:
            assert relation in (checker.dynamic_relations if example.dynamic else checker.static_relations)(scene)
        assert not faults, example.index
    if name == "stupd/spatial":
        assert svibjax.make(name, everyday=True, split="val").sample(np.arange(3780, 4200)).valid.all()
    assert 0.4 < np.mean(rides) < 0.8
    elevations = np.degrees(np.arcsin(-scenes.camera_rotation[:, 0, 2, 2]))
    assert np.quantile(elevations, 0.2) < 12 < 20 < np.quantile(elevations, 0.9)


def test_the_option_names_other_examples_and_only_when_it_is_set():
    usual, unset, everyday = (
        svibjax.make("stupd/static", **each) for each in ({}, {"everyday": False}, {"everyday": True})
    )
    assert usual.fingerprint == unset.fingerprint != everyday.fingerprint
    with pytest.raises(svibjax.SvibjaxError, match="True or False"):
        svibjax.make("stupd/static", everyday="no")


def test_the_pixels_only_model_gets_tinted_frames_and_nothing_else():
    batch = Clips(
        images=np.full((1, 1, 1, 4, 3), 100, np.uint8),
        masks=np.array([[[[0, 1, 2, 3]]]], np.uint8),
        roles=np.array([[1, 2, 2]]),
        projected_boxes=np.ones((1, 1, 3, 4)),
        frame_numbers=np.zeros((1, 1), np.int32),
        dynamic=np.array([False]),
        **dict.fromkeys(("relation", "subject", "object"), np.array([0])),
    )
    rows = MODELS["marked-cnn"].problem.inputs(svibjax.make("stupd/static"), batch)
    assert sorted(rows) == ["images", "label"]
    assert rows["images"][0, 0, 0].tolist() == [[100] * 3, [177, 50, 50], [50, 50, 177], [50, 50, 177]]
