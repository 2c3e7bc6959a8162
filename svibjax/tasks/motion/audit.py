"""The checks that `svibjax audit` makes of the motion tasks, and the 2D boxes in which it searches for shortcuts."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from svibjax.auditing import checks
from svibjax.auditing.chance import balance, blind, coverage
from svibjax.auditing.results import Check, Topic, never
from svibjax.auditing.rows import score_guesses
from svibjax.auditing.sample import SIDE, AuditSample, pixels_of
from svibjax.auditing.views import Layout, View
from svibjax.core.records import Record
from svibjax.objects.modelling import Box
from svibjax.tasks.abilities import AuditChecks
from svibjax.tasks.catalogue_scenes.image_boxes import cut_to_picture, solid_boxes
from svibjax.tasks.motion.labels.trajectories import shown_cameras
from svibjax.tasks.motion.labels.traps import furthest_place
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import (
    ACTORS,
    CONFLICT,
    CONSISTENT,
    CUES,
    FLIGHT,
    FLIGHT_SHARE,
    FORMS_IN_AIR,
    GROUP_BITS,
    GROUPS,
    MEASURED_FRAMES,
    MOST_OPTIONS,
    NO_CUE,
    OFFERED,
    OPTION_COUNTS,
    OPTIONS,
    QUESTION_OF_FORM,
    QUESTIONS,
    QUESTIONS_WITH_CUE,
    RANGE,
    SHIFT,
    STEPS,
    STRICT,
    STRIDE,
    TURN,
    WINDOWS,
)
from svibjax.tasks.task import Task

# The least share of the image that a target covers, and that both moving objects cover on average in a *busy* clip,
# whose group asks for much motion in the image. A target is an object that a question asks about.
_LEAST_TARGET, _LEAST_BUSY_ACTORS = 0.005, 0.01
_IMAGE_MOTION_MARGIN, _CAMERA_MOTION_MARGIN = 0.10, 0.02
_FORM_NAMES = (*QUESTIONS, f"{QUESTIONS[SHIFT]} in the air")


def frames(task: MotionTask) -> int:
    return len(MEASURED_FRAMES)


def measure_pixels(task: MotionTask, scenes: Questions) -> dict[str, np.ndarray]:
    """Render the nine measured frames of a batch, and count the visible pixels of A and B."""
    return {"shown": pixels_of(task.render(scenes, frames=MEASURED_FRAMES, image_size=SIDE).masks, 2)}


def check(sample: AuditSample[MotionTask]) -> Iterator[Check]:
    """Yield every check of a sample of the task's splits."""
    is_strict = sample.task.id == STRICT
    # The two rows of a pair are not independent, so the statistical checks see only the first.
    draws = dataclasses.replace(
        sample, examples={name: each.select(slice(None, None, 1 + is_strict)) for name, each in sample.examples.items()}
    )
    yield from checks.overlap(sample, "questions", _wording, "only their words repeat, and none is held out")
    yield from _coverage(draws)
    yield from checks.without_targets()
    yield from _balance(draws)
    if is_strict:
        yield _torn_pairs(sample)
    yield from _image_motion(draws)
    yield from _camera_motion(draws)
    yield checks.unseen(sample, "Targets that are too small in their window", _small_targets)
    if any(group.endswith("H") for group in sample.task.options["groups"]):
        yield checks.unseen(sample, "Busy clips whose moving objects are too small", _small_actors)
    yield from checks.placements(sample)
    yield checks.duplicates(sample.each(lambda examples: examples.digest))


def _nouns(examples: Record) -> np.ndarray:
    """[N, 2]: the categories of A and B, or −1 for one that the question does not name."""
    return np.where(examples.targets, examples.categories[:, :2], -1)


def _wording(examples: Record) -> np.ndarray:
    """[N, 10]: the integers that decide a question's text."""
    colors = np.where(examples.targets, examples.color_names[:, :2], -1)
    named = _nouns(examples), colors, examples.references
    return np.column_stack([examples.question, examples.wording, examples.window, *named])


def _forms(examples: Record) -> np.ndarray:
    """[N]: the form of each question, which its type and its options tell."""
    return np.where((examples.question == SHIFT) & (examples.options[:, -1] >= 0), FLIGHT, examples.question)


def _answers(examples: Record) -> np.ndarray:
    """[N]: a number for each example that tells both its form of question and its answer."""
    return _forms(examples) * len(OPTIONS) + examples.answer


def _even(chosen: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    """The share of each of `names` if the `chosen` ones are equally common, and the rest never occur."""
    return np.isin(names, chosen) / max(len(chosen), 1)


def _form_shares(task: MotionTask) -> np.ndarray:
    """[forms]: the expected share of each form of question."""
    shares = _even(task.options["questions"], QUESTIONS)[QUESTION_OF_FORM]
    shares[[SHIFT, FLIGHT]] *= 1 - FLIGHT_SHARE, FLIGHT_SHARE
    return shares


def _by_form(task: MotionTask, is_offered: np.ndarray) -> np.ndarray:
    """[forms × values]: the expected share of each (form, value), if those that `is_offered` marks are even."""
    return (is_offered * (_form_shares(task) / OPTION_COUNTS)[:, None]).ravel()


def _answer_shares(task: MotionTask) -> np.ndarray:
    return _by_form(task, (OFFERED[..., None] == np.arange(len(OPTIONS))).any(axis=1))


def _group_shares(task: MotionTask) -> np.ndarray:
    return np.mean([_even(task.groups_of(name), GROUPS) for name in task.options["questions"]], axis=0)


def _coverage(sample: AuditSample[MotionTask]) -> Iterator[Check]:
    """Check that every answer, motion group, window of frames and moving object's noun occurs in `train`."""
    task, train, categories = sample.task, sample.examples["train"], sample.task.vocabulary["category"]
    windows = [f"F{start} to F{end}" for start in range(STEPS + 1) for end in range(STEPS + 1)]
    allowed = tuple(f"F{start} to F{end}" for start, end in WINDOWS)
    answers = [f"{option} for {form}" for form in _FORM_NAMES for option in OPTIONS]
    in_air = _form_shares(task)[FORMS_IN_AIR].sum()
    nouns = round(1 - in_air, 6) * _even(task.pools.actors, categories) + in_air * _even(task.pools.flyers, categories)
    for name, seen, shares, names in [
        ("Answers of each type", _answers(train), _answer_shares(task), answers),
        ("Groups", train.group, _group_shares(task), GROUPS),
        ("Windows", train.window @ [STEPS + 1, 1], _even(allowed, tuple(windows)), windows),
        ("Moving nouns", train.categories[:, :2], nouns, categories),
    ]:
        rates = {value: float(share) for value, share in enumerate(shares) if share}
        yield coverage(f"{name} that occur in train", seen, rates, names)


def _balance(sample: AuditSample[MotionTask]) -> Iterator[Check]:
    """Check that answers, their letters and groups, which say how much moves, have their expected shares."""
    task = sample.task

    def even(name: str, labels: Callable[[Record], np.ndarray], shares: np.ndarray) -> Check:
        return balance(f"{name} that are uneven", sample.each(labels), dict.fromkeys(sample.examples, shares))

    yield even("Answers of each type", _answers, _answer_shares(task))
    letters = _by_form(task, OFFERED >= 0)
    yield even("Letters of each type", lambda each: _forms(each) * MOST_OPTIONS + each.answer_index, letters)
    yield even("Groups", lambda each: each.group, _group_shares(task))


def _torn_pairs(sample: AuditSample[MotionTask]) -> Check:
    """Check that the two rows of each pair have the same question and objects, and opposite answers."""

    def torn(examples: Record) -> np.ndarray:
        first, second = (examples.select(slice(start, len(examples.valid) // 2 * 2, 2)) for start in (0, 1))
        shared = [
            np.column_stack([_wording(each), each.options, each.variants, each.group]) for each in (first, second)
        ]
        return np.asarray((shared[0] != shared[1]).any(axis=1) | (first.answer ^ 1 != second.answer))

    return never(Topic.BALANCE, "Pairs that are not one question and scene, with opposite answers", sample.joined(torn))


def _image_motion(sample: AuditSample[MotionTask]) -> Iterator[Check]:
    """Check that neither following the targets' motion in the image, nor picking its opposite, beats chance."""
    test = sample.examples["test"]
    can_mislead = np.isin(QUESTION_OF_FORM, QUESTIONS_WITH_CUE[CUES[CONFLICT]])
    for form in np.flatnonzero(can_mislead & (_form_shares(sample.task) > 0)):
        asked = test.select(_forms(test) == form)
        picks = asked.options[np.arange(len(asked.valid)), asked.image_motion_index]
        for name, guesses in {"image motion": picks, "the opposite of image motion": picks ^ 1}.items():
            scores = [score_guesses(guesses, asked.answer, 1 / int(OPTION_COUNTS[form]))] if len(guesses) else []
            yield blind(f"Right by {name}, on {_FORM_NAMES[form]}", scores, margin=_IMAGE_MOTION_MARGIN)
    cued = test.select(test.cue != NO_CUE)
    if len(cued.valid):
        is_right = cued.image_motion_index == cued.answer_index
        yield never(Topic.BLIND, "Cues that image motion belies", is_right != (cued.cue == CONSISTENT))


def _camera_motion(sample: AuditSample[MotionTask]) -> Iterator[Check]:
    """Check that the direction in which the camera travels is no guide to an object's direction."""
    test, scores = sample.examples["test"], []
    for form in (SHIFT, FLIGHT):
        asked = test.select(_forms(test) == form)
        if len(asked.valid):
            guesses = furthest_place(asked.camera_shift, asked.options)
            scores.append(score_guesses(guesses, asked.answer_index, 1 / int(OPTION_COUNTS[form])))
    if QUESTIONS[SHIFT] in sample.task.options["questions"]:
        yield blind(f"Right by the camera's direction, on {QUESTIONS[SHIFT]}", scores, margin=_CAMERA_MOTION_MARGIN)


def _small_targets(pictures: Record) -> np.ndarray:
    """For each target, whether it covers too little of the image in any frame of its window."""
    steps = np.arange(STEPS + 1)
    is_inside = (pictures.window[:, :1] <= steps) & (steps <= pictures.window[:, 1:])
    return ((pictures.shown < _LEAST_TARGET * SIDE**2) & is_inside[..., None]).any(axis=1)[pictures.targets]


def _small_actors(pictures: Record) -> np.ndarray:
    """For each busy clip, whether A and B together cover too little of the image on average."""
    is_busy = pictures.group & GROUP_BITS[2] > 0
    return pictures.shown[is_busy].sum(axis=2).mean(axis=1) < _LEAST_BUSY_ACTORS * SIDE**2


def _boxes(scenes: Record) -> np.ndarray:
    """[N, 9, objects, 4]: the 2D box round the 3D box of each object and piece of furniture, or NaN if it is unseen."""
    cos, sin = (wave(scenes.furniture_yaws)[..., None, None] for wave in (np.cos, np.sin))
    turns = cos * np.diag([1, 1, 0]) + sin * np.array([[0, -1, 0], [1, 0, 0], [0, 0, 0]]) + np.diag([0, 0, 1])
    own = Box(scenes.positions[:, ::STRIDE], scenes.sizes[:, None] / 2, scenes.rotations[:, ::STRIDE])
    furniture = Box(scenes.furniture_positions[:, None], scenes.furniture_sizes[:, None] / 2, turns[:, None])
    boxes = [solid_boxes(solids, np.zeros(1, bool), shown_cameras(scenes)) for solids in (own, furniture)]
    return cut_to_picture(np.concatenate(boxes, axis=2)).astype(np.float32)


def layout(task: Task, scenes: Record) -> Layout:
    """The 2D boxes of all objects in the nine frames, and the camera's tilt and roll.

    Three of the audit's partial views hold both ends of the window, so they may rightly show the motion that is asked
    about. A target's change of size shows its change of distance from the camera, and the still objects show the
    camera's motion. All the boxes together also show a target's motion against the still objects.
    """
    right, down, forward = np.moveaxis(scenes.camera_rotation[:, ::STRIDE, :, 2], -1, 0)
    slots, boxes = np.argsort(~scenes.targets, axis=1, stable=True), _boxes(scenes)
    return Layout(
        boxes=boxes,
        named=np.where(np.take_along_axis(scenes.targets, slots, axis=1), slots, -1),
        kinds=_forms(scenes),
        window=scenes.window,
        cameras=np.stack([np.arcsin(-forward), np.arctan2(-right, -down)], axis=-1),
        defining={
            View.ONE_BOX: scenes.question == RANGE,
            View.UNNAMED_BOXES: scenes.question <= RANGE,
            View.BACKGROUND: scenes.question <= TURN,
        },
        still=np.tile(np.arange(boxes.shape[2]) >= len(ACTORS), (len(boxes), 1)),
    )


CHECKS = AuditChecks(check, measure_pixels, frames, layout=layout)
