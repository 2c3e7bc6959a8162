"""What each level of difficulty promises of its scenes, its words and its margins."""

import re

import jax
import numpy as np
import pytest
from tasks.motion import checker
from tasks.motion.test_pictures import COLORS, assert_well_seen
from tasks.motion.test_questions import examples, faults

import svibjax
from svibjax.objects.facts import facts
from svibjax.tasks.motion import prompts
from svibjax.tasks.motion.problems import PROBLEMS
from svibjax.tasks.motion.vocabulary import PAIR, QUESTIONS, RANGE, SHIFT, SLIDE, TRAVEL, TURN

pytestmark = pytest.mark.xdist_group("motion")

every_level = pytest.mark.parametrize("difficulty", checker.MULTIPLES)


def asked(batch, difficulty, count=240, **options):
    """The first examples of a batch, each with its `Question`."""
    task = svibjax.make("motion/qa", difficulty=difficulty, **options)
    return [(one, prompts.question(task, row, one)) for row, one in enumerate(examples(batch.select(slice(count))))]


@every_level
def test_the_checker_agrees_and_nothing_passes_through_anything(levels, difficulty):
    batch = levels[difficulty].select(slice(720))
    assert not faults(batch, difficulty)
    assert min(map(checker.least_gap, examples(batch))) > -1e-4


def test_the_checker_finds_a_narrow_margin_and_a_collision(levels):
    assert faults(levels["hard"].select(slice(72)), "easy")["answer"] > 36
    one = levels["hard"].select(0)
    assert checker.least_gap(one.replace(camera_position=one.positions[:, 0])) < -0.01
    moved = np.broadcast_to(one.positions[0, 0], one.furniture_positions.shape)
    assert checker.least_gap(one.replace(furniture_positions=moved)) < -0.01


@every_level
def test_objects_have_their_real_size_and_only_flyers_leave_the_ground(levels, difficulty):
    batch, known = levels[difficulty], facts(svibjax.make("motion/qa").catalogue)
    is_there, gaps = batch.variants >= 0, batch.positions[..., 2] - batch.sizes[:, None, :, 2] / 2
    is_aloft = is_there & (np.abs(gaps) > 1e-4).any(axis=1)
    assert is_aloft.any() and known.flies[batch.categories[is_aloft]].all()
    # The two flyers whose distance is asked are resized, so that their sizes in the image do not tell which is nearer.
    is_resized = (batch.question == PAIR)[:, None] & (np.arange(5) < 2)
    errors = np.abs(np.log(batch.sizes[is_there] / known.size[batch.variants[is_there]])).max(axis=1)
    assert (errors < np.where(is_resized[is_there], np.log(1.4), 1e-4)).all()


def test_harder_levels_have_more_objects_more_look_alikes_and_narrower_margins(levels):
    counts = [(each.variants >= 0).sum(axis=1) + (each.furniture >= 0).sum(axis=1) for each in levels.values()]
    assert counts[0].mean() < counts[1].mean() < counts[2].mean()
    assert np.mean(counts[1] >= 10) > 0.9 and np.mean(counts[2] >= 10) > 0.97
    alike = [(each.categories[:, :2, None] == each.categories[:, None]).sum(axis=2) > 1 for each in levels.values()]
    assert alike[0].mean() < alike[1].mean() < alike[2].mean() and alike[2].mean() > 0.8
    for kind in range(len(QUESTIONS)):
        easy, medium, hard = (np.median(each.image_margin[each.question == kind]) for each in levels.values())
        assert easy > medium > hard


@every_level
def test_a_margin_is_the_lead_of_the_answer_in_metres(levels, difficulty):
    for one in examples(levels[difficulty].select(slice(72))):
        clip, (start, end), target = checker.Clip(one), one.window, one.targets.argmax()
        camera, places, axes = clip.camera[[start, end]], clip.places[start : end + 1], clip.axes[start]
        x, y, z = axes @ clip.axes[end, 2]
        ends = places[[0, -1]]
        parts = {
            SLIDE: axes @ (camera[1] - camera[0]),
            TURN: clip.unit * np.array([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))]),
            SHIFT: axes @ (ends[1, target] - ends[0, target]),
            RANGE: np.diff(np.linalg.norm(ends[:, target] - camera, axis=1)),
            PAIR: np.diff(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)),
            TRAVEL: np.diff(np.linalg.norm(np.diff(places[:, :2], axis=0), axis=2).sum(axis=0)),
        }[int(one.question)]
        *_, second, largest = np.sort(np.abs([0, *parts]))
        distance = np.linalg.norm(ends[:, target] - camera, axis=1).mean() if one.question == SHIFT else None
        assert one.margin == pytest.approx(largest - second, rel=3e-3)
        assert distance is None or one.image_margin == pytest.approx(one.margin * clip.focal / distance, rel=1e-3)


@every_level
def test_the_rationale_and_the_relations_each_give_the_answer(levels, difficulty):
    for one, question in asked(levels[difficulty], difficulty):
        answer = question.options[question.answer]
        if one.question <= SHIFT:
            amounts = re.findall(r"([\d.]+) (?:degrees )?(\w+)", question.rationale)
            assert max(amounts, key=lambda amount: float(amount[0]))[1] == answer
        else:
            first, second = map(float, re.findall(r"\d+\.\d+", question.rationale))
            assert first != second and (second > first) == (answer in ("farther", "increased", "Object B"))
        claims = question.evidence.relations[-len(question.options) :]
        assert [claim.holds for claim in claims] == [option == answer for option in question.options]


def test_two_wordings_of_each_type_occur_only_in_test(draw, questions):
    def wordings(batch, split):
        texts = svibjax.make("motion/qa", split=split).texts(batch)
        return {re.sub(r"Object . \(.*?\)|F\d", "", text.question) for text in texts}

    train, test = wordings(questions.select(slice(480)), "train"), wordings(draw(480, split="test"), "test")
    assert train < test and (len(train), len(test)) == (18, 30)


def test_words_pick_out_the_target_and_no_other_object(levels):
    task, batch = svibjax.make("motion/qa", difficulty="hard"), levels["hard"]
    names = task.vocabulary
    assert (levels["easy"].references < 0).all() and (levels["medium"].references < 0).all()
    ways = {names["reference"][way] for way in batch.references[batch.references >= 0]}
    assert ways == set(names["reference"]) - {"noun", "on"}
    for one, text in zip(examples(batch), task.texts(batch), strict=True):
        nouns = [names["category"][number] if number >= 0 else None for number in one.categories]
        colors = [names["color_name"][number] if number >= 0 else None for number in one.color_names]
        furniture = {names["furniture"][number].partition("/")[0] for number in one.furniture if number >= 0}
        assert not furniture & set(nouns[:2])
        for letter, phrase in re.findall(r"Object (.) \((.*?)\)", text.question):
            assert ("outlined" in phrase) == (one.references["AB".index(letter)] < 0)
            assert "outlined" in phrase or checker.described(one, phrase, nouns, colors) == ["AB".index(letter)]


@pytest.fixture(scope="module")
def hard(levels):
    task = svibjax.make("motion/qa", difficulty="hard", image_size=96)
    return task, jax.device_get(task.render(levels["hard"].select(slice(72)), outputs=("context", "depth")))


def has_outline(images):
    """[..., 2]: whether pictures [..., H, W, 3] show the colours of the two outlines."""
    return np.stack([(images == color).all(axis=-1).sum(axis=(-2, -1)) > 8 for color in COLORS], axis=-1)


def test_on_the_hard_level_an_outline_is_in_one_frame_and_only_where_words_fail(hard):
    task, batch = hard
    assert_well_seen(batch)
    is_first = np.arange(9) == batch.window[:, :1]
    expected = is_first[..., None] & (batch.targets & (batch.references < 0))[:, None]
    assert expected.any()
    np.testing.assert_array_equal(has_outline(batch.images), expected)
    tagged = np.array([prompts.pictures(task, one) for one in examples(batch)])
    np.testing.assert_array_equal(has_outline(tagged), expected)
    np.testing.assert_allclose(batch.margin_pixels, 96 * batch.image_margin)


def test_a_network_that_gets_no_words_for_its_targets_gets_their_outlines(hard):
    task, batch = hard
    shown = has_outline(np.asarray(PROBLEMS["choice"].inputs(task, batch)["images"]))
    np.testing.assert_array_equal(shown[:, 0], batch.targets)
    assert not shown[:, 1:].any()
    marked = has_outline(np.asarray(PROBLEMS["choice"].marked(task, batch).images))  # what a user's `fit` is shown
    np.testing.assert_array_equal(marked[np.arange(len(marked)), batch.window[:, 0]], batch.targets)
    assert marked.sum() == batch.targets.sum()


def test_the_evidence_has_the_boxes_of_what_the_question_names(hard):
    batch = hard[1]
    errors = []
    for one, question in asked(batch, "hard", image_size=96):
        named = [box.name for box in question.evidence.objects]
        assert named[: one.targets.sum()] == [f"Object {name}" for name in np.array(["A", "B"])[one.targets]]
        assert {fact.object for fact in question.evidence.relations} <= {*named, "the camera", ""}
        for slot, box in zip(np.flatnonzero(one.targets), question.evidence.objects, strict=False):
            pixels, stated = np.argwhere(one.masks[one.window[0]] == slot + 1)[:, ::-1], np.array(box.boxes)
            seen = np.r_[pixels.min(axis=0), pixels.max(axis=0) + 1] / 96
            errors.append(np.abs(seen - stated[one.window[0]]).max())
    assert np.median(errors) < 0.02 and np.quantile(errors, 0.9) < 0.05  # furniture may hide a part
