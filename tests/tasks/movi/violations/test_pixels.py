import jax
import numpy as np
import pytest
from tasks.movi.violations import tracker

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("movi/violations")]
SHOWN = range(0, 36, 3)
MEASURED = {"image_size": 128, "frames": SHOWN, "outputs": ("depth", "normals", "camera_matrices")}


def rendered(task, clips, **options):
    parts = [task.render(clips.select(slice(at, at + 8)), **options) for at in range(0, len(clips.valid), 8)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *parts)


def twins(clips):
    """For each impossible clip: its row, and those of the possible clips with its beginning and with its ending."""
    for row in np.flatnonzero(~clips.possible):
        scene = np.arange(4) + row // 4 * 4
        yield row, *(scene[(clips.worlds[scene] == world).all(axis=1)].item() for world in clips.worlds[row])


def assert_spliced(clips):
    for row, begun, ended in twins(clips):
        swap = clips.swap_frame[row]
        for name in ("frames", "frames_mask"):
            np.testing.assert_array_equal(clips[name][row, : swap + 2], clips[name][begun, : swap + 2])
            np.testing.assert_array_equal(clips[name][row, swap - 2 :], clips[name][ended, swap - 2 :])
        assert (clips.frames[row] != clips.frames[begun]).any() and (clips.frames[row] != clips.frames[ended]).any()


@pytest.fixture(scope="module")
def clips(task, sample):
    return rendered(task, sample(task, 96))


def test_an_impossible_clip_is_one_possible_clip_and_then_the_other_bit_for_bit(clips):
    assert set(clips.difference) == set(range(6))
    assert_spliced(clips)


def test_twins_are_the_same_in_separate_batches(task, clips):
    for place in range(4):
        rows = place + 4 * np.arange(8)[::-1]
        np.testing.assert_array_equal(task.batch(rows).frames, clips.frames[rows])


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [{"image_size": 256}, {"image_size": (48, 85), "quality": "high"}, {"dtype": "float32", "softness": 2.0}],
    ids=str,
)
def test_the_frames_are_the_same_with_any_options(task, sample, options):
    assert_spliced(rendered(task, sample(task, 48), **options))


def test_the_mask_of_a_violation_is_where_the_subject_is_or_should_be(clips):
    assert not clips.violation_mask[clips.possible].any()
    for row, begun, _ in twins(clips):
        frame = clips.violation_frame[row]
        assert frame >= clips.swap_frame[row] + 2
        subjects = np.isin(clips.frames_mask[[row, begun], frame], (1, 2)).any(axis=0)
        np.testing.assert_array_equal(clips.violation_mask[row], subjects)


def test_leaving_a_concealed_object_out_changes_only_roundings(task, sample):
    """So the screens really hide it and its shadow, and nothing is seen to vanish when it is left out."""
    scenes = sample(task, 96)
    assert scenes.concealed[:, SHOWN].any(axis=(1, 2)).mean() > 0.9
    usual, whole = (
        rendered(task, each, **MEASURED) for each in (scenes, scenes.replace(concealed=scenes.exists & False))
    )
    assert np.abs(usual.frames.astype(int) - whole.frames).max() <= 1
    np.testing.assert_array_equal(usual.frames_mask, whole.frames_mask)


@pytest.mark.long
def test_amodal_masks_show_concealed_objects(task, clips):
    whole = jax.device_get(task.batch(np.arange(8), outputs=["amodal_masks", "boxes_3d"]))
    assert whole.concealed.any()
    assert whole.frames_amodal_masks[:, :, :3].any(axis=(3, 4))[whole.exists[:, :, :3]].all()
    assert not whole.frames_amodal_masks[~whole.exists].any()
    np.testing.assert_array_equal(whole.frames, clips.frames[:8])


@pytest.mark.parametrize("count", [48, pytest.param(640, marks=pytest.mark.long)])
def test_a_simulator_that_sees_only_the_pictures_of_a_question_is_always_right(task, sample, count):
    rng, wrong = np.random.default_rng(0), []
    for start in range(0, count, 8):
        batch = rendered(task, sample(task, 8, start), **MEASURED)
        verdicts = [tracker.is_possible(tracker.views_of(batch.select(row), rng)) for row in range(8)]
        wrong += (start + np.flatnonzero(verdicts != batch.possible)).tolist()
    assert wrong == []


def test_the_boxes_of_the_evidence_hold_the_subject(task, sample):
    clips = rendered(task, sample(task, 32), **MEASURED)
    boxes, masks = clips.projected_boxes[:, SHOWN, :3] * 128, clips.frames_mask
    assert boxes.any(axis=-1).sum() > 150
    for row, frame, slot in zip(*np.nonzero(boxes.any(axis=-1)), strict=True):
        rows, columns = np.nonzero(masks[row, frame] == slot + 1)
        left, top, right, bottom = boxes[row, frame, slot]
        assert left - 1 <= columns.min() <= columns.max() <= right and top - 1 <= rows.min() <= rows.max() <= bottom
