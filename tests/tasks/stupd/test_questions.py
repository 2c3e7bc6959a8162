"""The words tell nothing, and a reader of the pictures finds exactly one option true."""

import collections
import io
import json

import numpy as np
import pytest
from PIL import Image
from tasks.stupd.test_temporal import timings

import svibjax
from svibjax import metrics
from svibjax.evaluation.question_sets import QuestionSet
from svibjax.evaluation.replies import read_reply
from svibjax.files.text_rows import Row
from svibjax.tasks.stupd.evaluation.replies import QUESTIONING
from svibjax.tasks.stupd.prompts.choices import question, worded
from svibjax.tasks.stupd.prompts.wording import FOIL, SPATIAL_PHRASINGS, TEMPORAL_WORDINGS
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, CHOICE_SETS, SPATIAL

MOVERS = ("bird", "drone", "car")
# What each option says of the sets of pictures in which A, B and C show.
MEANINGS = {
    "before every other event": lambda a, b, c: max(a) < min(b | c),
    "after every other event": lambda a, b, c: min(a) > max(b | c),
    "between B and C": lambda a, b, c: bool(c) and min(max(b), max(c)) <= min(a) and max(a) <= max(min(b), min(c)),
    "during B, for only a part of it": lambda a, b, c: a < b,
    "exactly while B lasts: they start together and end together": lambda a, b, c: a == b,
    "around the time of B: a little earlier or later, but never at the same time": lambda a, b, c: (
        0 < min(abs(own - other) for own in a for other in b) <= 3
    ),
    "it starts at B, and is over before the last picture": lambda a, b, c: b == {min(a)} and 14 not in a,
    "it goes on since B: from B to the last picture": lambda a, b, c: b == {min(a)} and 14 in a,
    "it starts before B, and goes on beyond B": lambda a, b, c: min(a) < min(b) and max(b) < max(a),
    "it is over by the time of B": lambda a, b, c: max(a) < min(b),
}


def true_options(asked, pictures):
    return [place for place, option in enumerate(asked.options) if MEANINGS[option](*pictures)]


def spatial_question(task, bind, index=0):
    """The text of a bind's question, and its options by sense."""
    text, options = worded(task, index, svibjax.Clips(relation=bind[1]))
    nouns = [*(category.noun for category in task.catalogue.categories), ""]
    own, theirs = nouns[bind[0]], nouns[bind[2]]
    words = {"subject": own, "object": theirs, "subjects": f"{own}s", "objects": f"{theirs}s"}
    return text.format(**words), {name: option.format(**words) for name, option in options.items()}


def test_every_sense_is_offered_with_those_that_share_its_nouns_or_else_with_a_foil():
    expected = [senses if len(senses) > 1 else (*senses, FOIL) for senses in CHOICE_SETS]
    for wordings in SPATIAL_PHRASINGS:
        assert [tuple(wording.options) for wording in wordings] == expected
    assert sorted(sum(CHOICE_SETS, ())) == list(SPATIAL)


@pytest.mark.parametrize(
    "options",
    [
        {"categories": ["mug", "ball", "book", "bag", "cat", "stool", "table", "crate", "track", "tunnel", *MOVERS]},
        {"alpha": 0.03},
        {"alpha": 0.03, "split": "test"},
        {"alpha": 0.0, "everyday": True, "split_seed": 3},
        {"alpha": 0.1, "relations": ["behind", "beside", "on", "against_leaning"]},
    ],
)
def test_given_the_words_every_option_is_equally_likely(options):
    """Exactly, over all binds: senses are equally common, and each draws its own binds evenly.

    Whether a foil is right depends on the index alone, as test_playback.py checks.
    """
    task, chances = svibjax.make("stupd/spatial", **options), collections.defaultdict(collections.Counter)
    binds = task.binds[[len(CHOICE_SET_OF[SPATIAL[relation]]) > 1 for relation in task.binds[:, 1]]]
    for bind, share in zip(binds, 1 / np.bincount(binds[:, 1])[binds[:, 1]], strict=True):
        text, options = spatial_question(task, bind)
        chances[text, frozenset(options.values())][options[SPATIAL[bind[1]]]] += share
    for (text, offered), answers in chances.items():
        assert set(answers) == offered, text
        assert np.ptp([*answers.values()]) < 1e-12, text


def test_the_two_nouns_of_a_question_differ():
    task = svibjax.make("stupd/spatial")
    nouns = np.array([*(category.noun for category in task.catalogue.categories), ""])
    assert (nouns[task.binds[:, 0]] != nouns[task.binds[:, 2]]).all()


def test_the_words_of_against_say_that_the_two_pass():
    task = svibjax.make("stupd/dynamic", relations=["against", "up"])
    offered = [spatial_question(task, task.binds[0], index)[1] for index in range(20)]
    assert {len(options) for options in offered} == {2}
    assert "in the opposite direction, passing it" in {options["against"] for options in offered}


@pytest.mark.parametrize("name", ["stupd/spatial", "stupd/temporal"])
def test_one_phrasing_of_every_question_occurs_only_in_test(name):
    def texts(split, record):
        task = svibjax.make(name, split=split)
        return {worded(task, index, record).text for index in range(30)}

    for number in range(10 if name == "stupd/temporal" else 30):
        record = svibjax.Clips({"intervals": 0, "drawn_for": number} if "temporal" in name else {"relation": number})
        assert [len(texts(split, record)) for split in ("train", "test_id", "test")] == [2, 2, 3]
        assert texts("train", record) == texts("val", record) < texts("test", record)


@pytest.mark.parametrize("rules", ["clean", "published"])
def test_one_temporal_option_holds_of_the_pictures_and_each_is_right_equally_often(rules):
    task, answers, letters = svibjax.make("stupd/temporal", rules=rules), collections.Counter(), []
    for index, (relation, _, intervals) in enumerate(zip(*timings(10_000, rules=rules), strict=True)):
        pictures = [{frame // 10 for frame in range(start, min(end, 150))} for start, end in intervals]
        streams = np.where(intervals[:, 1] > 0, 0, -1)
        asked = question(task, index, svibjax.Clips(intervals=intervals, drawn_for=relation, relation=streams))
        assert true_options(asked, pictures) == [asked.answer], intervals
        assert "no C" not in asked.text or not pictures[2]
        assert "B is an instant" not in asked.text or len(pictures[1]) == 1
        answers[frozenset(asked.options), asked.options[asked.answer]] += 1
        letters += [asked.answer] * (len(asked.options) == 4)
    assert list(answers.values()) == [1000] * 10
    assert sum(map(len, {offered for offered, _ in answers})) == 10
    assert np.bincount(letters) == pytest.approx([1000] * 4, abs=110)


def test_a_temporal_report_shows_what_the_last_picture_scores(tmp_path):
    task, rows, seen = svibjax.make("stupd/temporal"), [], collections.defaultdict(collections.Counter)
    for index, (relation, _, intervals) in enumerate(zip(*timings(10_000), strict=True)):
        example = svibjax.Clips(intervals=intervals, drawn_for=relation, relation=np.where(intervals[:, 1] > 0, 0, -1))
        rows.append(Row("", QUESTIONING.reference_row(task, index, example)))
        seen[frozenset(rows[-1].fields["options"]), *(intervals[:, 1] > 140)][relation] += 1
    references = QUESTIONING.references_of(rows, tmp_path)
    report = references.report(references.questions, [0] * len(rows), ())
    best = sum(max(answers.values()) for answers in seen.values()) / len(rows)
    assert report.baselines["the last picture alone"].accuracy == pytest.approx(best, abs=0.01)
    assert best > report.overall.chance + 0.1


@pytest.mark.long
def test_a_perfect_reader_of_what_ask_sends_gets_the_ceiling(tmp_path):
    svibjax.export("stupd/temporal", tmp_path / "export", format="parquet", count=20, image_size=24)
    questions, replies = QuestionSet(tmp_path / "export"), {"letters": [], "texts": []}
    for index in range(20):
        pictures = np.array([Image.open(io.BytesIO(each)) for each in questions.pictures(index)])
        shown = [set(np.flatnonzero(panel.any(axis=(1, 2, 3))).tolist()) for panel in np.split(pictures, 3, axis=2)]
        (place,) = true_options(asked := questions.question(index), shown)
        replies["letters"].append({"id": asked.id, "reply": "ABCD"[place]})
        replies["texts"].append({"id": asked.id, "reply": asked.options[place]})
    for name, rows in replies.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
        assert metrics.score(tmp_path / "export", tmp_path / f"{name}.json").overall.correct == 20


def test_every_option_is_read_as_itself_by_its_letter_or_its_text():
    for wording in (*sum(SPATIAL_PHRASINGS, ()), *TEMPORAL_WORDINGS):
        options = tuple(
            option.format(subject="car", object="horse", subjects="cars", objects="horses")
            for option in wording.options.values()
        )
        for place, (letter, text) in enumerate(zip("ABCDEF", options, strict=False)):
            for reply in (letter, text, f"{letter}. {text}", f"The answer is {letter}."):
                assert read_reply(reply, options).answer == place, reply
