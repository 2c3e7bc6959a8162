"""The checks that `svibjax audit` makes of `movi/violations`, and the boxes in which it searches for shortcuts."""

import hashlib
from collections.abc import Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import TOO_FEW, balance, blind, coverage
from svibjax.auditing.results import Check, Status, Topic, never, not_applicable
from svibjax.auditing.rows import look_up, score_guesses
from svibjax.auditing.sample import SIDE, AuditSample
from svibjax.auditing.views import Layout
from svibjax.core.records import Record
from svibjax.tasks.abilities import AuditChecks
from svibjax.tasks.movi.violations.records import ViolationClips
from svibjax.tasks.movi.violations.task import ViolationTask
from svibjax.tasks.movi.violations.vocabulary import (
    CLIPS_PER_SCENE,
    DIFFERENCES,
    DIFFERENCES_OF,
    LENGTH,
    PRINCIPLES,
    SHARED_FRAMES,
    SHOWN_FRAMES,
    WALL_SLOT,
)

_MARGIN = 0.02  # how far above chance a guess may be right
_LONGEST_RUN = len(SHARED_FRAMES) + 1  # a run of so many frames cannot reach past both ends of the shared ones
_LEAST_PIXELS = 30  # of a subject, in a picture of 128 px


def frames(task: ViolationTask) -> int:
    return LENGTH


def measure_pixels(task: ViolationTask, scenes: ViolationClips) -> dict[str, np.ndarray]:
    """Render whole clips, and keep a digest of each frame, the change between frames, and the subjects' pixels."""
    clips = task.render(scenes, frames=range(LENGTH), image_size=SIDE)
    pictures, masks = np.asarray(clips.frames), np.asarray(clips.frames_mask)
    digests = b"".join(hashlib.blake2b(frame.tobytes(), digest_size=8).digest() for clip in pictures for frame in clip)
    return {
        "frame_digests": np.frombuffer(digests, np.int64).reshape(-1, LENGTH),
        "changes": np.abs(np.diff(pictures.astype(np.int16), axis=1)).sum(axis=(2, 3, 4)),
        "subject_pixels": np.count_nonzero((masks > 0) & (masks <= WALL_SLOT), axis=(2, 3)),
        "violation_pixels": np.count_nonzero(clips.violation_mask, axis=(1, 2)),
        "has_twins": np.full(len(pictures), task.has_twins),
    }


def _whole_scenes(clips: Record) -> Record:
    """The clips of the scenes whose four rows are all there, with the axes [scenes, 4, ...]."""
    places = clips.index[:, 1] % CLIPS_PER_SCENE
    rows = np.flatnonzero(places == CLIPS_PER_SCENE - 1)[:, None] + np.arange(1 - CLIPS_PER_SCENE, 1)
    return clips.select(rows)


def _difference_shares(task: ViolationTask) -> np.ndarray:
    chosen = DIFFERENCES_OF[[*map(PRINCIPLES.index, task.options["principles"])]]
    return np.bincount(chosen.ravel(), minlength=len(DIFFERENCES)) / chosen.size


def _labels(sample: AuditSample[ViolationTask]) -> Iterator[Check]:
    """Check which classes each split has, that a row's place does not tell its class, and the differences' shares."""
    train, val, test = (sample.examples[split] for split in ("train", "val", "test"))
    shares = _difference_shares(sample.task)
    rates = {value: float(share) for value, share in enumerate(shares) if share}
    yield coverage("Differences that occur in train", train.difference, rates, DIFFERENCES)
    # The four clips of a scene are not independent draws, so only the first is counted.
    drawn = sample.each(lambda clips: clips.difference[::CLIPS_PER_SCENE])
    yield balance("Differences that are uneven", drawn, dict.fromkeys(drawn, shares))
    yield never(Topic.BALANCE, "Impossible clips in train", ~train.possible)
    kinds = [each.worlds @ [2, 1] for each in (val, test)]
    yield checks.even_runs("Scenes that lack one of the four joins of their worlds", kinds, range(CLIPS_PER_SCENE))
    known, asked = (np.column_stack([each.index[:, 1] % CLIPS_PER_SCENE, each.principle]) for each in (val, test))
    guesses = look_up(known, val.possible, asked)
    yield blind("Right by the row's place in its scene", [score_guesses(guesses, test.possible, 0.5)], margin=_MARGIN)


def _differ_by_class(scenes: Record, runs: np.ndarray) -> np.ndarray:
    """[scenes]: whether the possible and the impossible clips differ in any of their `runs` [scenes, 4, R, frames]."""
    by_class = np.take_along_axis(runs, np.argsort(scenes.possible, axis=1)[..., None, None], axis=1)
    one, other, third, fourth = np.moveaxis(by_class, 1, 0)

    def same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray((first == second).all(axis=-1))

    return np.asarray(
        ~((same(one, third) & same(other, fourth)) | (same(one, fourth) & same(other, third))).all(axis=1)
    )


def _pixels(pictures: Record) -> Iterator[Check]:
    """Check that no frame, short run of frames, side of the swap or change between frames tells the class.

    Most of these checks are exact: if both classes have the very same runs, no function of one run beats chance.
    """
    scenes = _whole_scenes(pictures.select(pictures.has_twins))
    digests, is_before = scenes.frame_digests, np.arange(LENGTH) < scenes.swap_frame[..., None]
    probes = {
        "a single frame": digests[..., None],
        f"a run of {_LONGEST_RUN} frames": np.lib.stride_tricks.sliding_window_view(digests, _LONGEST_RUN, axis=2),
        "the frames on one side of the swap": np.stack([digests * is_before, digests * ~is_before], axis=2),
        "two frames in a row of a question": np.lib.stride_tricks.sliding_window_view(digests[..., SHOWN_FRAMES], 2, 2),
    }
    for name, runs in probes.items():
        yield never(Topic.BLIND, f"Scenes whose classes differ in {name}", _differ_by_class(scenes, runs))
    name = "Right by the largest change between two frames"
    if not len(digests):
        yield Check(Topic.BLIND, name, Status.UNDECIDED, note=TOO_FEW)
        return
    largest = scenes.changes.max(axis=2)
    guesses = (largest <= np.median(largest)).ravel()
    yield blind(name, [score_guesses(guesses, scenes.possible.ravel(), 0.5)], margin=_MARGIN)


def _alike(pictures: Record) -> np.ndarray:
    """For each whole scene, whether two of its clips have the same frames among those of a question."""
    shown = _whole_scenes(pictures.select(pictures.has_twins)).frame_digests[..., SHOWN_FRAMES]
    return np.asarray((shown[:, :, None] == shown[:, None]).all(axis=-1).sum(axis=(1, 2)) > CLIPS_PER_SCENE)


def _small_subjects(pictures: Record) -> np.ndarray:
    """Whether the subject is too small in the first and the last frames of a question, if it exists there."""
    ends = [*SHOWN_FRAMES[:2], SHOWN_FRAMES[-1]]
    return (pictures.subject_pixels[:, ends] < _LEAST_PIXELS)[pictures.exists[:, ends, :WALL_SLOT].any(axis=-1)]


def _unmarked(pictures: Record) -> np.ndarray:
    """Whether each clip's mask of its violation is empty though it is impossible, or the other way round."""
    return np.asarray((pictures.violation_pixels > 0) == pictures.possible)


def check(sample: AuditSample[ViolationTask]) -> Iterator[Check]:
    """Yield every check of a sample of the task's splits."""
    yield not_applicable(Topic.OVERLAP, "Test binds that occur in train", "no combination of factors is held out")
    yield from _labels(sample)
    yield from checks.without_targets()
    if sample.pictures is not None:
        yield from _pixels(sample.pictures)
    yield checks.unseen(sample, "Scenes with two clips that look the same", _alike)
    yield checks.unseen(sample, "Subjects that are too small at the start or the end", _small_subjects)
    yield checks.unseen(sample, "Clips whose mask of the violation belies their class", _unmarked)
    yield from checks.placements(sample)
    yield checks.duplicates(sample.each(lambda clips: clips.digest))


def layout(task: ViolationTask, scenes: ViolationClips) -> Layout:
    """The boxes of the objects in view, on one side of the swap: before it in every other scene, and else after it.

    The boxes on both sides together are what the task is about. The one named object is the subject.
    """
    boxes, rows = np.asarray(scenes.projected_boxes), np.arange(len(scenes.valid))
    boxes = np.concatenate([boxes[:, :, :WALL_SLOT].sum(axis=2, keepdims=True), boxes[:, :, WALL_SLOT:]], axis=2)
    is_before = scenes.index[:, 1] // CLIPS_PER_SCENE % 2 == 0
    ends = np.where(is_before, 0, LENGTH - 1)
    return Layout(
        boxes=np.where(boxes.any(axis=-1, keepdims=True), boxes, np.nan),
        named=np.zeros((len(rows), 1), int),
        kinds=np.asarray(scenes.principle),
        window=np.sort(np.column_stack([ends, scenes.swap_frame]), axis=1),
    )


CHECKS = AuditChecks(check, measure_pixels, frames, layout=layout)
