"""The three levels: look-alikes, places, margins, and the words that go with them."""

import collections
import functools
import re

import numpy as np
import pytest
from tasks.stupd import checker
from tasks.stupd.test_playback import shown_frames
from tasks.stupd.test_spatial import NAMES, TASK, assert_labelled_truly, relations_of, sample, scene_of

import svibjax
from svibjax.objects.facts import facts
from svibjax.tasks.stupd.problems import PROBLEMS
from svibjax.tasks.stupd.prompts.choices import question, worded
from svibjax.tasks.stupd.vocabulary import CATALOGUE, CHOICE_SET_OF, SPATIAL

LEVELS = ("easy", "medium", "hard")
COLORS = TASK.vocabulary["color_name"]
FLYERS = {"airplane", "bird", "balloon", "butterfly", "drone", "helicopter"}


@functools.cache
def task_of(level):
    return svibjax.make("stupd/spatial", split="test", difficulty=level)


@functools.cache
def scenes_of(level):
    return sample(task_of(level), 600)


def examples(level):
    return [*map(scenes_of(level).select, range(600))]


def subjects_of(example):
    return np.flatnonzero(example.categories == example.subject)


@pytest.mark.parametrize("level", LEVELS[1:])
def test_the_checker_finds_the_label_among_look_alikes(level):
    assert_labelled_truly(scenes_of(level))


def test_look_alikes_show_the_other_senses_of_the_question():
    def sense_of(example, slot):
        """Move a pair into the first two slots, with the part boxes scaled to its sizes."""
        pair, scale = [slot, slot + 1], example.sizes[slot : slot + 2] / np.maximum(example.sizes[:2], 1e-9)
        moved = {name: example[name][:, pair] for name in ("positions", "rotations")}
        moved |= {name: example[name][pair] for name in ("sizes", "categories")} | {"roles": example.roles[:2]}
        moved |= {name: example[name] * scale[:, None] for name in ("part_centers", "part_sizes")}
        return relations_of(scene_of(example.replace(cavity=example.cavity * scale[1], **moved)))

    thirds = []
    for example in examples("hard"):
        name = SPATIAL[example.relation]
        if example.roles[2] == 3 and len(CHOICE_SET_OF[name]) > 1:
            others = [sense_of(example, slot) for slot in subjects_of(example)[1:]]
            assert len(others[0]) == 1 and others[0] <= set(CHOICE_SET_OF[name]) - {name}, example.index
            if len(others) == 2 and len(CHOICE_SET_OF[name]) == 3:
                assert {name} | others[0] | others[1] == set(CHOICE_SET_OF[name])
            elif len(others) == 2:
                thirds.append(others[1] == {name})
    assert np.mean(thirds) == pytest.approx(0.5, abs=0.13)


@pytest.mark.parametrize("level", LEVELS[1:])
def test_the_words_pick_out_the_subject_and_the_object_in_every_picture(level):
    ways = collections.Counter()
    for index, example in enumerate(examples(level)):
        text = question(task_of(level), index, example).text
        assert ("There are several" in text) == (3 in example.roles)
        if 3 not in example.roles:
            continue
        (color,) = (COLORS.index(name) for name in COLORS if f"the {name} " in text)
        (named,) = np.flatnonzero(example.color_names == color)
        ways[example.roles[named]] += 1
        assert f"the {COLORS[color]} {CATALOGUE.categories[example.categories[named]].noun}" in text
        ties = [(named, subjects_of(example), 0)] * int(named > 0)
        ties += [(0, np.flatnonzero(example.categories == example.object), 1)] * int(example.object >= 0)
        for anchor, kind, meant in ties:
            distances = checker.norm(example.positions[:, kind] - example.positions[:, anchor, None])
            assert kind[0] == meant and (1.25 * distances[:, :1] < distances[:, 1:]).all(), example.index
    assert ways[4] > 100 and (ways[1] > 100 if level == "medium" else not ways[1])


def test_the_pair_that_is_asked_about_has_no_place_of_its_own():
    three = [example for example in examples("hard") if 3 in example.roles and len(subjects_of(example)) == 3]
    for side in range(2):
        ranks = [each.projected_boxes[0, [0, 2, 4], side].argsort().argmin() for each in three]
        assert np.bincount(ranks) / len(ranks) == pytest.approx([1 / 3] * 3, abs=0.1)


@pytest.mark.parametrize("level", LEVELS)
def test_only_flyers_leave_the_ground_and_nothing_runs_into_the_furniture(level):
    for example in examples(level):
        slots, pieces = np.flatnonzero(example.roles), example.furniture >= 0
        halves, turns = example.sizes[slots] / 2, example.rotations[:, slots]
        bottoms = example.positions[:, slots, 2] - (abs(turns[:, :, 2]) * halves).sum(axis=-1)
        tops = (example.positions[:, slots, 2] + halves[:, 2])[:, halves[:, 2] > 0]
        for row, slot in enumerate(slots):
            name, is_raised = NAMES[example.categories[slot]], bottoms[:, row].max() > 1e-3
            if is_raised and name not in FLYERS:
                assert CHOICE_SET_OF[SPATIAL[example.relation]][0] in ("on", "inside", "along", "along_position")
                assert bottoms[:, row].max() < np.delete(tops, row, axis=1).max() + 1e-3
        assert facts(CATALOGUE).belongs[example.subject, example.place]
        cos, sin, zeros = np.cos(example.furniture_yaws), np.sin(example.furniture_yaws), 0 * example.furniture_yaws
        axes = np.array([[cos, -sin, zeros], [sin, cos, zeros], [zeros, zeros, zeros + 1]]).transpose(2, 0, 1)
        furniture = [field[pieces] for field in (example.furniture_positions, example.furniture_sizes / 2, axes)]
        own = example.positions[::29, slots, None], halves[:, None], turns[::29, :, None]
        is_upright = abs(turns[0, :, 2]).max(axis=1) > 0.999  # a leaning object's box reaches into its table
        assert (checker.box_gaps(own, furniture)[:, is_upright] > -1e-3).all(), example.index


def test_harder_levels_have_more_objects_and_narrower_margins():
    easy, medium, hard = map(scenes_of, LEVELS)
    counts = [(each.roles > 0).sum(axis=1) + (each.furniture >= 0).sum(axis=1) for each in (easy, medium, hard)]
    assert counts[0].mean() + 3 < counts[1].mean() < counts[2].mean() - 3
    assert (counts[2] >= 10).mean() > 0.9
    assert np.median(easy.image_margin) > np.median(medium.image_margin) > np.median(hard.image_margin)
    assert min(each.margin.min() for each in (easy, medium, hard)) > 0


def test_a_margin_is_the_distance_to_the_diagonal_between_two_senses():
    for example in examples("hard"):
        if "behind" in CHOICE_SET_OF[SPATIAL[example.relation]]:
            own, theirs = example.positions[0, :2]
            offset, camera = checker.level(own - theirs), example.camera_position[0]
            bearing = np.radians(checker.angle(offset, checker.level(theirs - camera)))
            expected = checker.norm(offset) * abs(np.sin(bearing % (np.pi / 2) - np.pi / 4))
            ends = scene_of(example).image_points(own + np.outer([0, expected], example.camera_rotation[0, 0]))
            assert (example.margin, example.image_margin) == pytest.approx((expected, np.ptp(ends[:, 0])), rel=0.01)


def sense_from(rationale, offered, subject):
    """Work the answer out from a rationale's numbers and words, and nothing else of the example."""
    text = re.sub(r"^The clip starts at picture \d\. ", "", rationale)
    first, *rest = map(float, re.findall(r"\d+\.?\d*", text))
    last = rest[-1] if rest else 0
    if "behind" in offered:
        lengths = {way: float(length) for length, way in re.findall(r"([\d.]+) m (farther|nearer|more)", text)}
        return {"farther": "behind", "nearer": "in_front_of", "more": "beside"}[max(lengths, key=lengths.get)]
    if "between" in offered:
        return "between" if first == 2 else "among" if f"with one {subject} in" in text else "around_static"
    rules = {
        "above": first > last,
        "on": first > 0 and last < 5,
        "inside": last < first,
        "along_position": last < 0.1 * (rest or [0])[0],
        "with": first < 90,
        "into_crash": first > last,
        **dict.fromkeys(("towards", "onto", "into", "down"), last < first),
        **dict.fromkeys(("by", "around", "over", "along", "through"), last > first / 2),
    }
    (name,) = set(rules) & set(offered)
    return name if rules[name] else next(other for other in offered if other != name)


@pytest.mark.parametrize("level", LEVELS)
def test_the_answer_follows_from_the_rationale_and_the_evidence_agrees(level):
    for index, example in enumerate(examples(level)):
        asked, offered = question(task_of(level), index, example), [*worded(task_of(level), index, example).options]
        noun = CATALOGUE.categories[example.subject].noun
        assert sense_from(asked.rationale, offered, noun) == offered[asked.answer], asked.rationale
        true = [fact.relation for fact in asked.evidence.relations if fact.holds and fact.relation in offered]
        assert true == [offered[asked.answer]] * (offered[asked.answer] != "foil")
        frames, (own, *_) = (
            shown_frames(example, task=task_of(level)) if example.dynamic else [0],
            asked.evidence.objects,
        )
        centers, boxes = scene_of(example).image_points(example.positions[frames, 0]), np.array(own.boxes)
        assert own.name == f"the {noun}" and ((boxes[:, :2] < centers) & (centers < boxes[:, 2:])).all()


def test_a_trained_models_words_say_which_look_alike_is_meant():
    task, problem, scenes = task_of("medium"), PROBLEMS["spatial"], scenes_of("medium")
    words = np.array(problem.shape(task).words)[problem.inputs(task, scenes)["words"][:, 0, 1]]
    for word, color, landmark in zip(words, scenes.named_color, scenes.landmark, strict=True):
        assert word.endswith(COLORS[color]) == (color >= 0)
        assert landmark < 0 or word.startswith(f"nearest to the {NAMES[landmark]} ")


@pytest.mark.long
@pytest.mark.parametrize("level", LEVELS)
def test_fewer_than_one_in_a_thousand_is_a_fallback(level):
    assert sample(task_of(level), 12_000).fallback.mean() < 1e-3
