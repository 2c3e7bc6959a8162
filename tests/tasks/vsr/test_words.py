"""The wordings, the rationales and the evidence."""

import collections
import re

import numpy as np
import pytest
from tasks.vsr import checker, reader, views
from tasks.vsr.drawing import LEVELS, draw, frame_in, make, relation_of, scene_of, survey, vocabulary

from svibjax.tasks.vsr.prompts.questions import question
from svibjax.tasks.vsr.vocabulary.tokens import split_words
from svibjax.tasks.vsr.vocabulary.wordings import PERSPECTIVES, PREDICATES

pytestmark = pytest.mark.xdist_group("captions")

NUMBER = r"(\d+(?:\.\d+)?)"
FINDING = re.compile(rf"[^;]*?{NUMBER}[^;]*; the caption needs at (most|least) {NUMBER}[^.]*?( the other way)?\.")


def label_from(rationale):
    """The caption is true if every stated quantity meets its stated need."""
    findings = [FINDING.fullmatch(sentence) for sentence in re.split(r"(?<=\.) ", rationale) if ";" in sentence]
    assert findings
    return all(
        not other_way and (float(value) <= float(limit) if bound == "most" else float(value) >= float(limit))
        for value, bound, limit, other_way in (finding.groups() for finding in findings)
    )


@pytest.mark.parametrize("level", LEVELS)
def test_tokens_spell_a_wording_of_the_relation_and_the_frame(level):
    batch, names = survey(level).select(slice(0, None, 2)), vocabulary()
    fixed = {"beyond": "viewer", "ahead of": "object", "after": "object"}
    for row, caption in enumerate(make().captions(batch)):
        words, relation = reader.parse(caption, names["noun"]), relation_of(batch, row)
        frame, other = names["true_in"][batch.true_in[row]], names["noun"][batch.object[row]]
        assert frame in (("viewer", "object") if relation in checker.DIRECTIONS else (fixed.get(relation),))
        assert words["owner"] == {"viewer": "viewer", "object": other, None: None}[frame]
        assert frame_in(caption) == frame
        assert words["predicate"] == PREDICATES[relation][batch.wording[row]]
        assert (words["noun"], words["object"]) == (names["noun"][batch.subject[row]], other)
        assert split_words(caption) == [names["token"][token] for token in batch.tokens[row] if token]
        # A reader would take this camera for the one that made the picture.
        assert not re.search(r"(nearer to|farther from|far from|facing|in front of|behind) the camera", caption)
    assert (np.diff((batch.tokens > 0).astype(int)) <= 0).all()


def test_the_last_wording_occurs_only_in_test_and_has_no_new_word():
    wordings = {split: set(draw(make(split=split)).wording) for split in ("train", "val", "test")}
    assert wordings == {"train": {0, 1, 2}, "val": {0, 1, 2}, "test": {0, 1, 2, 3}}
    phrases = [*PREDICATES.values(), PERSPECTIVES]
    assert all(len(set(each)) == 4 for each in phrases)
    known, held = ({phrase for each in phrases for phrase in each[part]} for part in (slice(3), slice(3, 4)))
    assert not known & held
    assert {*split_words(" ".join(held))} <= {*split_words(" ".join(known)), "it"}


@pytest.mark.parametrize("level", LEVELS)
def test_the_label_follows_from_the_rationale(level):
    task, batch, wrong = make(difficulty=level), survey(level).select(slice(1120)), collections.Counter()
    for row in range(len(batch.label)):
        rationale = question(task, row, batch.select(row)).rationale
        assert not re.search(r"\b(true|false)\b", rationale.lower())
        wrong[relation_of(batch, row)] += label_from(rationale) != batch.label[row]
    assert (len(wrong), +wrong) == (70, {})


def test_a_rationale_gives_the_scenes_own_quantities_in_the_named_frame():
    task = make(relations=["left of", "near"], difficulty="hard")
    batch, checked = draw(task), collections.Counter()
    for row, caption in enumerate(task.captions(batch)):
        rationale, scene = question(task, row, batch.select(row)).rationale, scene_of(batch, row)
        view = views.View(scene, frame := frame_in(caption))
        if frame:
            left = {"object": 1j * view.o.facing, "viewer": 1j * (view.o.spot - views.level(scene["camera_position"]))}
            degrees, owner = re.search(r"(\d+) degrees off the line from .* to (.*) left;", rationale).groups()
            assert int(degrees) == pytest.approx(views.degrees_between(view.d, left[frame]), abs=0.51)
            assert owner == {"object": "its own", "viewer": "the viewer's"}[frame]
        else:
            assert float(re.search(rf"{NUMBER} m;", rationale)[1]) == pytest.approx(view.g, abs=0.006)
        if mark := reader.parse(caption, vocabulary()["noun"])["mark"]:
            stated = re.search(rf"is {NUMBER} m from the {mark}, and .*? is {NUMBER} m away", rationale).groups()
            distances = np.linalg.norm(scene["positions"][[0, 3]] - scene["positions"][6], axis=1)
            np.testing.assert_allclose(np.array(stated, float), distances, atol=0.006)
        checked.update([frame, bool(mark)])
    assert min(checked[key] for key in ("viewer", "object", None, True)) >= 8


@pytest.mark.parametrize("level", LEVELS)
def test_the_evidence_names_each_object_once_and_ends_with_the_answer(level):
    task, batch = make(difficulty=level), survey(level).select(slice(280))
    for row, caption in enumerate(task.captions(batch)):
        asked = question(task, row, batch.select(row))
        (objects, facts), words = asked.evidence, reader.parse(caption, vocabulary()["noun"])
        names = [each.name for each in objects]
        assert len(set(names)) == len(names)
        assert set(names) == {name for fact in facts for name in (fact.subject, fact.object)}
        assert names[0] in caption.lower() and names[1] in caption.lower()
        assert (facts[-1].subject, facts[-1].object, facts[-1].holds) == (*names[:2], batch.label[row])
        assert len(facts) == 1 + bool(words["way"]) + 2 * sum(bool(words[key]) for key in ("mark", "side", "closest"))
        assert asked.pair == f"train-pair-{row // 2:08d}"
