"""What was stored with version 1 keeps its meaning."""

import json

import pytest
from helpers import FIXTURES
from pyarrow import parquet
from tasks.motion import checker
from tasks.motion.test_questions import record

import svibjax
from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.question_sets import QuestionSet
from svibjax.metrics import score
from svibjax.registry import stored_task
from svibjax.tasks.motion.vocabulary import QUESTIONS

OLD_EXPORT = FIXTURES / "motion-2"


def test_an_old_export_is_asked_and_scored_as_it_was(tmp_path):
    export, asked = svibjax.load(OLD_EXPORT), QuestionSet(OLD_EXPORT)
    assert (export.task.version, export.task.options["look"], export.task.level) == (1, "flat", 0)
    stored = parquet.read_table(OLD_EXPORT / "data").to_pylist()
    replies = {}
    for row, (one, texts) in enumerate(zip(export, stored, strict=True)):
        assert not checker.faults(one, record(one, "easy"))
        question = asked.question(row)
        assert question.prompt() == texts["prompt_text"]
        replies[question.id] = "ABCDEF"[texts["answer_index"]]
    (tmp_path / "replies.json").write_text(json.dumps(replies))
    assert score(OLD_EXPORT, tmp_path / "replies.json").overall.correct == len(stored) > 0


@pytest.mark.parametrize("task_id", ["motion/qa", "motion/strict"])
def test_an_old_task_keeps_its_identity_and_samples_nothing(task_id):
    task = stored_task(task_id, 1, {"split": "test", "seed": 0, "questions": list(QUESTIONS)})
    assert ("groups" in task.identity) == (task_id == "motion/qa")
    with pytest.raises(SvibjaxError, match="version 1"):
        task.sample(0)
    assert svibjax.make(task_id).version == 3
