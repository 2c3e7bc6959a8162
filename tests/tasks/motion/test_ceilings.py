"""A perfect model gets every score's ceiling, and a picture has one answer."""

import json

import jax
import numpy as np
import pytest
from tasks.motion import checker
from tasks.motion.test_questions import examples, faults

import svibjax
from svibjax.metrics import score
from svibjax.tasks.motion.io.rows import question_rows
from svibjax.tasks.motion.problems import PROBLEMS
from svibjax.tasks.motion.vocabulary import OPTIONS, PAIR, QUESTIONS

pytestmark = pytest.mark.xdist_group("motion")

SLOT_AXES = {"categories": 1, "variants": 1, "sizes": 1, "colors": 1, "color_names": 1, "positions": 2, "rotations": 2}


def perfect_answer(one):
    """From the poses, by the independent checker."""
    return checker.Clip(one).answer(QUESTIONS[one.question], *one.window, one.targets.argmax())


@pytest.mark.parametrize("form", ["{letter}", "{text}", "{letter}. {text}", "I compared them. The answer is {text}."])
@pytest.mark.parametrize(("task_id", "fixture"), [("motion/qa", "questions"), ("motion/strict", "pairs")])
def test_perfect_replies_score_all(request, tmp_path, task_id, fixture, form):
    task, batch = svibjax.make(task_id), request.getfixturevalue(fixture).select(slice(72))
    records, replies = [question_rows(task, *each)["qa"] for each in enumerate(examples(batch))], {}
    for record, answer in zip(records, map(perfect_answer, examples(batch)), strict=True):
        text = f"Object {answer}" if answer in "AB" else answer
        replies[record["qa_id"]] = form.format(letter="ABCDEF"[record["options"].index(answer)], text=text)
    (tmp_path / "qa.json").write_text(json.dumps(records))
    (tmp_path / "replies.json").write_text(json.dumps(replies))
    report = score(tmp_path / "qa.json", tmp_path / "replies.json")
    assert (report.overall.correct, report.figures) == (72, {"mean_of_tasks": 1})
    assert {part.accuracy for parts in report.by.values() for part in parts.values()} == {1}
    assert (report.pairs and report.pairs.correct) == (36 if task_id == "motion/strict" else None)


def test_perfect_logits_score_all(questions):
    task, batch, problem = svibjax.make("motion/qa"), questions.select(slice(72)), PROBLEMS["choice"]
    rows = jax.device_get(problem.inputs(task, batch))
    # Options that are not offered get the highest logits, and must not count.
    logits = (
        np.eye(len(OPTIONS))[[OPTIONS.index(perfect_answer(one)) for one in examples(batch)]] + 2 * ~rows["offered"]
    )
    report = problem.report(problem.shape(task), rows, logits)
    assert report.overall.correct == 72
    assert {part.accuracy for parts in report.by.values() for part in parts.values()} == {1}
    assert problem.report(problem.shape(task), rows, -logits).overall.correct == 0


def test_the_same_picture_has_the_same_labels(rendered):
    """No picture shows the props' slots."""
    task, batch = rendered
    order = [0, 1, 4, 3, 2]
    other = batch.replace(**{name: np.take(batch[name], order, axis) for name, axis in SLOT_AXES.items()})
    again = jax.device_get(task.render(other, outputs=("context", "depth")))
    assert np.abs(again.images.astype(int) - batch.images).mean() < 1
    assert not faults(other)


def test_opposite_answers_have_other_pictures(rendered, pairs):
    """Where the targets' masks are the same, their shadows must show the difference."""
    task, batch = rendered[0], pairs.select(np.flatnonzero(pairs.question == PAIR)[:72])
    batch = jax.device_get(task.render(batch, outputs=("context", "depth")))
    for first, second in zip(*[examples(batch)] * 2, strict=True):
        window = slice(first.window[0], first.window[1] + 1)
        shown = [np.isin(one.masks[window], np.flatnonzero(one.targets) + 1) for one in (first, second)]
        assert (shown[0] ^ shown[1]).sum() < 0.02 * shown[0].sum()
        change = np.abs(first.images.astype(int) - second.images)[window].max(axis=-1)
        assert ((change > 12) & ~shown[0] & ~shown[1]).mean() > 0.002
