"""What was stored with versions 1 and 2 of the tasks. Those versions wrote the folders `version-1` and `version-2`."""

import io
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import svibjax
from svibjax import metrics
from svibjax.evaluation.question_sets import QuestionSet
from svibjax.registry import stored_task

STORED = Path(__file__).parent / "version-1"
ASKED = json.loads((STORED / "questions.json").read_text())


@pytest.mark.parametrize(("version", "name"), [*((1, name) for name in ASKED), (2, "clips")])
def test_an_export_is_asked_and_scored_with_the_questions_that_it_had(version, name, tmp_path):
    folder = STORED.with_name(f"version-{version}") / name
    assert svibjax.verify(folder)
    questions, replies = QuestionSet(folder), []
    for index, was in enumerate(json.loads(folder.with_name("questions.json").read_text())[name]):
        asked, shown = questions.question(index), [Image.open(io.BytesIO(each)) for each in questions.pictures(index)]
        assert {"prompt": asked.prompt(), "answer": asked.answer_text, "rationale": asked.rationale} == was
        assert len(shown) == 15 if name == "temporal" else np.array_equal(shown, svibjax.load(folder)[index].images)
        replies.append({"id": asked.id, "reply": was["answer"]})
    (tmp_path / "replies.json").write_text(json.dumps(replies))
    report = metrics.score(folder, tmp_path / "replies.json")
    assert (report.overall.accuracy, report.provenance.version) == (1, version)


def test_a_stored_selection_that_can_no_longer_be_drawn_still_opens():
    task = stored_task("stupd/dynamic", 2, {"relations": ["up"], "categories": ["sheep"]})
    assert (task.version, task.options["difficulty"]) == (2, "easy")


@pytest.mark.parametrize("name", ASKED)
def test_its_task_has_the_flat_look_and_samples_nothing(name):
    task = pickle.loads(pickle.dumps(svibjax.load(STORED / name).task))
    assert (task.version, task.options["look"], "strict" in task.options) == (1, "flat", False)
    for use in (lambda: task.sample(0), lambda: task.binds, lambda: metrics.score_relations(print, task)):
        with pytest.raises(svibjax.SvibjaxError, match="samples only version 3"):
            use()


@pytest.mark.long
def test_its_examples_are_drawn_as_they_were():
    export = svibjax.load(STORED / "one-category")
    assert abs(export.task.render(export[0]).images.astype(int) - export[0].images).mean() < 2


@pytest.mark.parametrize("look", ["natural", "flat"])
def test_a_stream_state_is_refused(look):
    state = {"format": 1, "fingerprint": "f672f31cf7b3686f", "episodes": None, "position": 0}
    with pytest.raises(svibjax.SvibjaxError):
        svibjax.make("stupd/static", look=look).stream(4).set_state(state)


def test_todays_options_need_no_migration():
    task = svibjax.make("stupd/temporal", alpha=0.2)
    assert stored_task(task.id, task.version, task.options).fingerprint == task.fingerprint
