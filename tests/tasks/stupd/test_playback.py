"""The pictures of a question on a clip: together they give the answer, and none does alone."""

import collections

import numpy as np
import pytest
from tasks.stupd.test_spatial import TASK, sample

import svibjax
from svibjax.tasks.stupd.audit import CHECKS
from svibjax.tasks.stupd.prompts.choices import pictures, question, worded
from svibjax.tasks.stupd.vocabulary import DYNAMIC, SPATIAL

EVERY_FRAME = np.arange(30)


@pytest.fixture(scope="module")
def clips():
    scenes = sample(TASK, 2400)
    return scenes.select(scenes.dynamic)


def shown_frames(clip, rendered=EVERY_FRAME, task=TASK):
    """Each frame's picture is its own number."""
    return np.array(pictures(task, clip.replace(images=rendered, frame_numbers=rendered)))


def is_true(sense, offered, text, positions):
    """Judge one of the `offered` senses by the places [pictures, 2, 3] of the subject and the object."""
    if "loop" in text:
        steps = np.linalg.norm(positions - np.roll(positions, 1, axis=0), axis=2).sum(axis=1)
        positions = np.roll(positions, -steps.argmax(), axis=0)
    (own, theirs), first_steps = positions[-1] - positions[0], np.linalg.norm(positions[1] - positions[0], axis=1)
    distances, returns = np.linalg.norm(positions[:, 0] - positions[:, 1], axis=1), (positions == positions[::-1]).all()
    if "into_crash" in offered:
        return first_steps.argmax() == (sense == "foil")
    if "foil" in offered:
        return returns == (sense == "foil")
    return {
        "towards": (np.diff(distances) < 0).all(),
        "from": (np.diff(distances) > 0).all(),
        "with": own @ theirs > 0,
        "against": own @ theirs < 0,
        **dict.fromkeys(("down", "onto", "into"), own[2] < 0),
        **dict.fromkeys(("up", "off", "out_of"), own[2] > 0),
    }[sense]


@pytest.mark.parametrize("rendered", [tuple(range(30)), (0, 7, 14, 22, 29)], ids=["every frame", "five frames"])
def test_a_viewer_of_the_pictures_finds_exactly_the_right_option(clips, rendered):
    task = svibjax.make("stupd/spatial", frames=rendered)
    for clip in map(clips.select, range(640)):
        asked, frames = question(task, int(clip.index[1]), clip), shown_frames(clip, np.array(rendered))
        offered = worded(task, int(clip.index[1]), clip).options
        holds = [is_true(sense, offered, asked.text, clip.positions[frames, :2]) for sense in offered]
        assert np.flatnonzero(holds).tolist() == [asked.answer], (SPATIAL[clip.relation], frames)
        if "loop" in asked.text:
            start = int(asked.rationale.removeprefix("The clip starts at picture ")[0]) - 1
            assert {frames[start], frames[start - 1]} == {0, 29}


@pytest.mark.parametrize("name", ["into", "into_crash", "through"])
def test_each_picture_is_as_likely_to_be_early_as_late_whichever_option_is_right(clips, name):
    """So it is also as likely in a sense as in its reverse."""
    clip, counts = clips.select(np.argmax(clips.relation == SPATIAL.index(name))), collections.defaultdict(list)
    for index in range(1200):
        numbered = clip.replace(index=np.array([0, index], np.uint32))
        asked = question(TASK, index, numbered)
        counts[list(worded(TASK, index, numbered).options)[asked.answer]].append(shown_frames(numbered))
    assert [len(each) for each in counts.values()] == pytest.approx([1200] if name == "into" else [600] * 2, abs=60)
    shares = np.array([(np.array(each)[..., None] == EVERY_FRAME).mean(axis=0) for each in counts.values()])
    assert abs(shares - shares[:1, :, ::-1]).max() < 0.1


def test_the_two_are_as_far_apart_in_a_frame_of_with_as_in_one_of_against(clips):
    def quartiles(name):
        own = clips.select(clips.relation == SPATIAL.index(name))
        travel, offsets = own.positions[:, -1, 0] - own.positions[:, 0, 0], np.diff(own.positions[:, :, :2], axis=2)
        return np.quantile(abs(offsets[:, :, 0] @ travel[..., None])[..., 0].T / (travel**2).sum(1), [0.25, 0.5, 0.75])

    np.testing.assert_allclose(quartiles("with"), quartiles("against"), atol=0.15)


def test_a_landing_clip_never_rises(clips):
    """A bounce would be a frame that the reverse sense lacks."""
    for name, way in {"onto": 1, "into": 1, "off": -1, "out_of": -1}.items():
        assert (way * np.diff(clips.positions[clips.relation == SPATIAL.index(name), :, 0, 2]) <= 1e-6).all()


def test_the_audit_searches_the_pictures_that_are_shown_and_excuses_none(clips):
    some = clips.select(slice(32))
    layout = CHECKS.layout(TASK, some)
    assert {SPATIAL[relation] for relation in some.relation} == set(DYNAMIC)
    for row, clip in enumerate(map(some.select, range(32))):
        np.testing.assert_array_equal(layout.boxes[row, :, 0], clip.projected_boxes[shown_frames(clip), 0])
    assert not layout.defining["one frame"].any()


@pytest.mark.parametrize("rendered", [(0,), (0, 14, 29), (0, 7, 14, 22), (0, 1, 2, 3, 29)])
def test_too_few_frames_are_refused(clips, rendered):
    with pytest.raises(svibjax.SvibjaxError, match="0,7,14,22,29"):
        shown_frames(clips.select(0), np.array(rendered))
