"""A perfect model gets every score's ceiling, a blind one gets chance, and every consumer is told the frame."""

import json

import numpy as np
import pytest
from tasks.vsr import checker
from tasks.vsr.drawing import BATCH, frame_in, make, relation_of, scene_of, survey

import svibjax
from svibjax import metrics
from svibjax.evaluation.problem import Request
from svibjax.evaluation.question_sets import QuestionSet
from svibjax.tasks.vsr.io.writer import table_row
from svibjax.tasks.vsr.problems import CaptionTruth
from svibjax.tasks.vsr.prompts import questions as prompts

pytestmark = pytest.mark.xdist_group("captions")

COUNT = 4 * BATCH


@pytest.fixture(scope="module")
def batch():
    return survey().select(slice(COUNT))


@pytest.fixture(scope="module")
def references(batch, tmp_path_factory):
    path = tmp_path_factory.mktemp("rows") / "train.jsonl"
    path.write_text("".join(json.dumps(table_row(make(), row, batch.select(row))) + "\n" for row in range(COUNT)))
    return path


@pytest.fixture(scope="module")
def perfect(batch):
    """The answers of a model that knows the scene and reads the caption, and is not told the label."""
    frames = map(frame_in, make().captions(batch))
    return [checker.label(scene_of(batch, row), relation_of(batch, row), frame) for row, frame in enumerate(frames)]


def accuracies(report):
    parts = [report.overall, report.pairs, *(score for group in report.by.values() for score in group.values())]
    return {score.accuracy for score in parts}


@pytest.mark.parametrize(
    "spellings", [("false", "true"), (0, 1), (False, True), ("No.", "Yes."), ("Answer: false", "Answer: true")]
)
def test_perfect_replies_get_every_ceiling(references, perfect, tmp_path, spellings):
    replies = [{"id": f"train-{row:08d}", "reply": spellings[answer]} for row, answer in enumerate(perfect)]
    (tmp_path / "replies.json").write_text(json.dumps(replies[::-1]))
    report = metrics.score(references, tmp_path / "replies.json")
    assert (accuracies(report), report.overall.count, report.pairs.count) == ({1}, COUNT, COUNT // 2)
    assert (len(report.by["relation"]), set(report.by["frame"])) == (70, {"viewer", "object"})
    assert set(report.by["difficulty"]) == {"medium"} and set(report.by["cue"]) >= {"color", "side", "distance"}
    assert sum(score.count for score in report.by["margin"].values()) == COUNT


def test_perfect_lines_in_vsrs_own_format_get_every_ceiling(references, perfect, tmp_path):
    (tmp_path / "lines.txt").write_text("".join(f"{answer:d}\n" for answer in perfect))
    assert accuracies(metrics.score(references, tmp_path / "lines.txt")) == {1}


def test_perfect_logits_get_every_ceiling_and_blind_ones_a_half(batch, perfect):
    problem, task = CaptionTruth(), make()
    rows, shape = {name: np.asarray(field) for name, field in problem.inputs(task, batch).items()}, problem.shape(task)
    assert accuracies(problem.report(shape, rows, np.eye(2)[np.array(perfect, int)])) == {1}
    blind = np.random.default_rng(0).normal(size=(len(shape.words), 2))[rows["words"]].sum(axis=1)
    report = problem.report(shape, rows, blind)
    assert (report.overall.accuracy, report.pairs.accuracy) == (0.5, 0)


def test_the_frame_reaches_questions_texts_rows_and_baselines(batch, references):
    task, problem = make(), CaptionTruth()
    rows, words = svibjax.read_vsr(references), np.array(problem.shape(task).words)
    published = problem.published(Request(references.parent, None, "train", 16, False))
    assert set(batch.true_in) == {0, 1, 2}
    for row in np.flatnonzero(batch.true_in):
        example, frame = batch.select(row), (None, "viewer", "object")[batch.true_in[row]]
        owner = "viewer" if frame == "viewer" else rows[row].obj
        texts = prompts.texts(task, example)
        worded = prompts.question(task, row, example).text, texts["caption"], texts["prompt"]
        for text in (*worded, rows[row].caption, rows[row].prompt):
            assert frame_in(text) == frame and f" {owner}'s " in text
        assert rows[row].true_in == frame
        given = (
            words[problem.inputs(task, batch)["words"][row]],
            np.array(published.shape.words)[published.example(row)["words"]],
        )
        assert all(frame_in(" ".join(each).strip().replace(" 's", "'s") + ".") == frame for each in given)


@pytest.mark.long
@pytest.mark.parametrize("layout", ["native", "parquet", "chat"])
def test_every_export_asks_with_the_frame(tmp_path, layout):
    svibjax.export("vsr/plain", tmp_path, format=layout, relations="behind", count=4, image_size=32)
    questions = QuestionSet(tmp_path)
    assert all(frame_in(questions.question(row).prompt()) for row in range(4))
