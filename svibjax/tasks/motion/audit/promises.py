"""What docs/motion.md promises."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from svibjax.core.records import Record
from svibjax.metrics.accuracy import Score
from svibjax.metrics.audits.chance import TOO_FEW, balance, blind, coverage
from svibjax.metrics.audits.checks import Check, Status, Topic, finding, never
from svibjax.metrics.audits.rows import look_up, score_guesses
from svibjax.tasks import checks
from svibjax.tasks.motion.audit.shortcuts import check_frames
from svibjax.tasks.motion.native.reader import MotionQuestion
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.sampler.reversible import START
from svibjax.tasks.motion.sampler.strict import WINDOW_ENDS
from svibjax.tasks.motion.scoring import report_motion
from svibjax.tasks.motion.task import MotionTask
from svibjax.tasks.motion.vocabulary import (
    CONFLICT,
    CONSISTENT,
    CUES,
    FIRST_OPTION,
    GROUP_BITS,
    GROUPS,
    MEASURED_FRAMES,
    MOST_OPTIONS,
    NO_CUE,
    OPTION_COUNTS,
    OPTIONS,
    QUESTIONS,
    QUESTIONS_WITH_CUE,
    STEPS,
    STRICT,
    TURN,
    WINDOWS,
)
from svibjax.tasks.survey import SIDE, Survey, pixels_of

_LEAST_TARGET, _LEAST_BUSY_ACTORS = 0.005, 0.01  # of the image


def frames(task: MotionTask) -> int:
    return len(MEASURED_FRAMES)


def measure_pixels(task: MotionTask, scenes: Questions) -> dict[str, np.ndarray]:
    return {"shown": pixels_of(task.render(scenes, frames=MEASURED_FRAMES, image_size=SIDE).masks, 2)}


def check(survey: Survey[MotionTask]) -> Iterator[Check]:
    is_strict = survey.task.id == STRICT
    # The two rows of a pair are one draw.
    draws = dataclasses.replace(
        survey, examples={name: each.select(slice(None, None, 1 + is_strict)) for name, each in survey.examples.items()}
    )
    yield from checks.overlap(survey, "questions", _wording, "only their words repeat, and none is held out")
    yield from _coverage(draws)
    yield from checks.without_targets()
    yield from _balance(draws)
    if is_strict:
        yield _torn_pairs(survey)
    yield from _blind(survey)
    yield from check_frames(survey)
    yield checks.unseen(survey, "Targets that are too small in their window", _small_targets)
    if any(group.endswith("H") for group in survey.task.options.get("groups", ())):
        yield checks.unseen(survey, "Busy clips whose moving objects are too small", _small_actors)
    yield from checks.placements(survey)
    yield checks.duplicates(survey.each(lambda examples: examples.digest))


def _nouns(examples: Record) -> np.ndarray:
    return np.where(examples.targets, examples.categories[:, :2], -1)


def _wording(examples: Record) -> np.ndarray:
    return np.column_stack([examples.question, examples.window, _nouns(examples)])


def _answers(examples: Record) -> np.ndarray:
    """Each answer of each type has a number of its own."""
    return examples.question * len(OPTIONS) + examples.answer


def _even(chosen: tuple[str, ...], names: tuple[str, ...]) -> np.ndarray:
    return np.isin(names, chosen) / len(chosen)


def _by_type(task: MotionTask, width: int, firsts: np.ndarray | int, counts: np.ndarray) -> np.ndarray:
    """[types × width]: even shares for the chosen types, and within each for `counts` places from `firsts`."""
    places = np.arange(width) - np.reshape(firsts, (-1, 1))
    is_offered = (places >= 0) & (places < counts[:, None])
    return (is_offered * (_even(task.options["questions"], QUESTIONS) / counts)[:, None]).ravel()


def _coverage(survey: Survey[MotionTask]) -> Iterator[Check]:
    task, train, categories = survey.task, survey.examples["train"], survey.task.vocabulary["category"]
    windows = [f"F{start} to F{end}" for start in range(STEPS + 1) for end in range(STEPS + 1)]
    ends = WINDOW_ENDS[: -1 if task.options["questions"] == (QUESTIONS[TURN],) else None]
    allowed = tuple(
        f"F{start} to F{end}" for start, end in ([(START, end) for end in ends] if task.id == STRICT else WINDOWS)
    )
    answers = [f"{option} for {question}" for question in QUESTIONS for option in OPTIONS]
    for name, seen, shares, names in [
        ("Answers of each type", _answers(train), _by_type(task, len(OPTIONS), FIRST_OPTION, OPTION_COUNTS), answers),
        *([("Groups", train.group, _even(task.options["groups"], GROUPS), GROUPS)] if task.id != STRICT else []),
        ("Windows", train.window @ [STEPS + 1, 1], _even(allowed, tuple(windows)), windows),
        ("Moving nouns", train.categories[:, :2], _even(task.pools.actors, categories), categories),
    ]:
        rates = {value: float(share) for value, share in enumerate(shares) if share}
        yield coverage(f"{name} that occur in train", seen, rates, names)


def _balance(survey: Survey[MotionTask]) -> Iterator[Check]:
    task = survey.task

    def even(name: str, labels: Callable[[Record], np.ndarray], shares: np.ndarray) -> Check:
        return balance(f"{name} that are uneven", survey.each(labels), dict.fromkeys(survey.examples, shares))

    yield even("Answers of each type", _answers, _by_type(task, len(OPTIONS), FIRST_OPTION, OPTION_COUNTS))
    letters = _by_type(task, MOST_OPTIONS, 0, OPTION_COUNTS)
    yield even("Letters of each type", lambda each: each.question * MOST_OPTIONS + each.answer_index, letters)
    if task.id == STRICT:
        return
    yield even("Groups", lambda each: each.group, _even(task.options["groups"], GROUPS))
    cues = [cue for cue in (CONSISTENT, CONFLICT) if task.options["cue"] in (None, CUES[cue])]
    offered = [
        [cue for cue in cues if question in QUESTIONS_WITH_CUE[CUES[cue]]] or [NO_CUE]
        for question in range(len(QUESTIONS))
    ]
    shares = _by_type(task, 3, np.array([each[0] - NO_CUE for each in offered]), np.array(list(map(len, offered))))
    yield even("Cues of each type", lambda each: 3 * each.question + each.cue - NO_CUE, shares)


def _torn_pairs(survey: Survey[MotionTask]) -> Check:
    def torn(examples: Record) -> np.ndarray:
        first, second = (examples.select(slice(start, len(examples.valid) // 2 * 2, 2)) for start in (0, 1))
        differs = (_wording(first) != _wording(second)).any(axis=1) | (first.first_frame != second.first_frame).any(
            axis=1
        )
        return np.asarray(differs | (first.answer ^ 1 != second.answer))

    return never(Topic.BALANCE, "Pairs that are not one question and start, with opposite answers", survey.joined(torn))


def _questions(examples: Record) -> list[MotionQuestion]:
    fields = zip(examples.question, examples.options.tolist(), examples.answer_index.tolist(), strict=True)
    return [
        MotionQuestion(
            "", QUESTIONS[kind], tuple(OPTIONS[each] for each in options if each >= 0), right, None, None, None
        )
        for kind, options, right in fields
    ]


def _clues(examples: Record) -> dict[str, np.ndarray]:
    return {"window": examples.window, "nouns": _nouns(examples), "group": examples.group[:, None]}


def _blind(survey: Survey[MotionTask]) -> Iterator[Check]:
    """Each type is judged alone, since neighbours of different types share their turn of the answers."""
    train, test = survey.examples["train"], survey.examples["test"]
    scores: dict[str, list[Score]] = {}
    for kind in np.intersect1d(train.question, test.question):
        known, asked = train.select(train.question == kind), test.select(test.question == kind)
        found = report_motion(_questions(asked), [None] * len(asked.valid), _questions(known)).baselines
        for name, clues in _clues(known).items():
            if name == "group" and survey.task.id == STRICT:
                continue  # it is measured from the motion
            guesses = look_up(clues, known.answer, _clues(asked)[name])
            found[f"a lookup of the {name}"] = score_guesses(guesses, asked.answer, 1 / int(OPTION_COUNTS[kind]))
        for name, score in found.items():
            scores.setdefault(name, []).append(score)
    if not scores:
        yield Check(Topic.BLIND, "Right without the pictures", Status.UNDECIDED, note=TOO_FEW)
    for name, parts in scores.items():
        yield blind(f"Right by {name}", parts)
    cued = test.select(test.cue != NO_CUE)
    if len(cued.valid):
        is_right = cued.image_motion_index == cued.answer_index
        yield finding(Topic.BLIND, "Right by image motion, where it answers", is_right)
        yield never(Topic.BLIND, "Cues that image motion belies", is_right != (cued.cue == CONSISTENT))


def _small_targets(pictures: Record) -> np.ndarray:
    steps = np.arange(STEPS + 1)
    is_inside = (pictures.window[:, :1] <= steps) & (steps <= pictures.window[:, 1:])
    return ((pictures.shown < _LEAST_TARGET * SIDE**2) & is_inside[..., None]).any(axis=1)[pictures.targets]


def _small_actors(pictures: Record) -> np.ndarray:
    is_busy = pictures.group & GROUP_BITS[2] > 0
    return pictures.shown[is_busy].sum(axis=2).mean(axis=1) < _LEAST_BUSY_ACTORS * SIDE**2
