"""What version 1 stored keeps its meaning."""

import json
import pickle

import pytest
from helpers import ROOT

import svibjax
from svibjax import metrics
from svibjax.evaluation.question_sets import QuestionSet
from svibjax.tasks.vsr.problems import CaptionTruth
from svibjax.tasks.vsr.prompts.questions import texts

EXPORT = ROOT / "tests/fixtures/captions-2"
ROWS = [json.loads(line) for line in (EXPORT / "test.jsonl").read_text().splitlines()]


def test_an_export_is_asked_and_scored_as_it_was(tmp_path):
    questions = QuestionSet(EXPORT)
    assert (questions.task.version, bool(svibjax.verify(EXPORT))) == (1, True)
    assert "counts if it holds for the viewer or" in ROWS[0]["prompt"]
    assert [questions.question(row).prompt() for row in range(4)] == [row["prompt"] for row in ROWS]
    assert [questions.reference_row(row) for row in range(4)] == ROWS
    (tmp_path / "right.txt").write_text("".join(f"{row['label']}\n" for row in ROWS))
    assert metrics.score(EXPORT, tmp_path / "right.txt").overall.accuracy == 1


def test_its_words_keep_their_ids_and_their_number():
    export = svibjax.load(EXPORT)
    stored, today = (CaptionTruth().shape(task).words for task in (export.task, svibjax.make("vsr/random")))
    assert list(stored) == export.manifest["vocabulary"]["token"]
    assert today[: len(stored) + 4] == (*stored, ",", "viewer", "'s", "perspective")
    assert texts(export.task, export[0])["caption"] == ROWS[0]["caption"]


@pytest.mark.long
def test_its_five_slots_are_drawn_again():
    export = svibjax.load(EXPORT)
    assert (export.task.render(export[0]).mask == export[0].mask).mean() > 0.99


def test_a_pickle_of_the_plain_task_opens_and_samples_nothing():
    # As version 1 wrote it, with its own class, no version, and neither `alpha` nor `split_seed`.
    stored = b"csvibjax.core.task\n_rebuild\n(csvibjax.tasks.vsr.task\nPlainTask\nVvsr/plain\n(dVsplit\nVval\nstR."
    task = pickle.loads(stored)
    assert (task.version, len(task), task.options["alpha"], task.options["look"]) == (1, 1096, None, "flat")
    assert task.options["difficulty"] == "easy"
    with pytest.raises(svibjax.SvibjaxError, match="samples only version 3"):
        task.sample([0])
