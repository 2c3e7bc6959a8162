import collections

import jax
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesRegressor
from tasks.stupd import checker
from tasks.stupd.test_spatial import sample
from tasks.stupd.test_temporal import clean_labels, timings

import svibjax
from svibjax.baselines.models import MODELS
from svibjax.evaluation.problem import Shape
from svibjax.metrics import format_scores, score_relations
from svibjax.tasks.stupd.evaluation.floors import blind_guesses
from svibjax.tasks.stupd.evaluation.foils import beats_foils
from svibjax.tasks.stupd.evaluation.relations import average_precision, report_spatial, report_temporal
from svibjax.tasks.stupd.labels.intervals import TEMPORAL, label_intervals
from svibjax.tasks.stupd.problems import PROBLEMS
from svibjax.tasks.stupd.vocabulary import DYNAMIC, SPATIAL

SPATIAL_TASK = svibjax.make("stupd/spatial")


def test_spatial_accuracy_by_kind_and_class():
    labels, predictions = np.array([0, 0, 0, 1, 2, 2]), np.array([0, 0, 1, 1, 0, 1])
    report = report_spatial(labels, predictions, ("on", "above", "onto"))
    assert (report.overall.correct, report.overall.chance) == (3, pytest.approx(1 / 3))
    assert {name: score.accuracy for name, score in report.by["kind"].items()} == {"static": 0.75, "dynamic": 0}
    assert report.figures["balanced_accuracy"] == pytest.approx((2 / 3 + 1 + 0) / 3)
    assert report.baselines["majority (on)"].accuracy == 0.5
    assert report.confusion["onto"] == {"on": 1, "above": 1, "onto": 0}


def test_average_precision_and_its_ties():
    labels = np.array([True, False, True, False])
    assert average_precision(labels, np.array([0.9, 0.8, 0.7, 0.1])) == pytest.approx((1 + 2 / 3) / 2)
    assert average_precision(labels, np.zeros(4)) == 0.5


def test_an_exact_match_needs_every_label():
    labels = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0]], bool)
    report = report_temporal(labels, np.array([[0.9, 0.1, 0], [0.8, 0.4, 0], [0.1, 0.7, 0.6]]), "abc")
    assert (report.overall.correct, report.average_precision) == (1, {"a": 1, "b": 1})


def test_the_floor_of_the_names_is_the_best_that_they_can_do():
    task = svibjax.make("stupd/spatial", split="test", alpha=0.2)
    binds, names = task.binds, task.vocabulary["relation"]
    shares = 1 / np.bincount(binds[:, 1])[binds[:, 1]] / 30
    is_clip = np.array([names[sense] in DYNAMIC for sense in binds[:, 1]])
    guesses = blind_guesses(binds, svibjax.Clips(subject=binds[:, 0], object=binds[:, 2], dynamic=is_clip))
    for guess, clues in zip(guesses.values(), [binds[:, ::2], np.c_[binds[:, ::2], is_clip]], strict=True):
        best = collections.defaultdict(float)
        for clue, share in zip(map(tuple, clues), shares, strict=True):
            best[clue] = max(best[clue], share)
        assert shares[guess == binds[:, 1]].sum() == pytest.approx(sum(best.values()))


def test_a_baselines_report_has_the_floor_of_the_names():
    labels = np.tile([0, 1, 2, 2], 5)
    words = np.broadcast_to((labels == 2)[:, None, None], (20, 2, 2)).astype(int)
    report = PROBLEMS["spatial"].report(
        Shape(8, classes=("on", "off", "up")), {"label": labels, "words": words}, np.eye(3)[labels]
    )
    assert (report.overall.accuracy, report.baselines["the two names"].accuracy) == (1, pytest.approx(0.75, abs=0.06))


def test_a_report_on_clips_has_the_floor_of_one_frame():
    """The boxes of the middle frame tell two of the three classes from the third, and their motion tells all."""
    rng = np.random.default_rng(0)
    labels, boxes = rng.integers(3, size=600), rng.random((600, 1, 2, 4)).repeat(3, axis=1)
    boxes[:, 1, 0, 0] += 2 * (labels == 2)
    boxes[:, 2, 1, 0] += 0.01 * labels
    rows = {"label": labels, "words": np.zeros((600, 2, 2), int), "boxes": boxes}
    report = PROBLEMS["spatial"].report(Shape(8, 3, ("on", "off", "up")), rows, np.eye(3)[labels])
    assert report.baselines["the two names, and one frame's boxes"].accuracy == pytest.approx(2 / 3, abs=0.06)


def test_models_that_read_geometry_are_oracles():
    models = ("coordinate", "drnet", "time-only", "language", "marked-cnn")
    assert [MODELS[name].is_oracle for name in models] == [True, True, True, False, False]


def by_geometry(batch):
    """A perfect model: the tests' own checker."""
    assert "relation" not in batch
    batch, scores = jax.device_get(batch), np.full((len(batch.valid), 30), -np.inf)
    for row, example in enumerate(map(batch.select, range(len(scores)))):
        scene = checker.scene_of(example, SPATIAL_TASK.vocabulary["supercategory"], 30 if example.dynamic else 1)
        for name in (checker.dynamic_relations if example.dynamic else checker.static_relations)(scene):
            scores[row, SPATIAL.index(name)] = 0
    return scores


def test_a_perfect_oracle_gets_the_ceiling_on_test_and_the_report_says_what_it_is():
    report = score_relations(by_geometry, SPATIAL_TASK, count=100, batch_size=30, pixels=False, oracle=True)
    assert (report.overall.correct, report.overall.count, report.figures["balanced_accuracy"]) == (100, 100, 1)
    header, *rest = format_scores(report).splitlines()
    assert all(words in header for words in ("by_geometry", "oracle", "stupd/spatial, version 3, split test", "128"))
    assert report.overall.chance < 0.05 < report.baselines["the two names"].accuracy
    assert all(any(name in line for line in rest) for name in ("and still or clip", "and one frame's boxes"))


@pytest.mark.parametrize("frame", [0, 15, 29])
def test_a_classifier_of_one_frame_and_the_names_gets_no_clip_right(frame):
    def clues(batch):
        boxes = np.asarray(batch.projected_boxes)[:, frame, :2]
        return np.column_stack([batch.subject, batch.object, boxes.reshape(-1, 8), boxes[:, 0] - boxes[:, 1]])

    known = sample(SPATIAL_TASK, 600)
    trees = ExtraTreesRegressor(10, random_state=0).fit(clues(known), np.eye(30)[known.relation])
    report = score_relations(
        lambda batch: trees.predict(clues(batch)), SPATIAL_TASK, count=150, batch_size=30, pixels=False, oracle=True
    )
    assert sum(report.confusion[name][name] for name in DYNAMIC) > 0.25 * 80
    assert report.by["kind"]["dynamic"].correct == 0 < report.by["kind"]["static"].correct


def test_random_scores_get_the_stated_chance():
    rng = np.random.default_rng(0)
    labels, (scores, *on_foils) = rng.integers(2, size=20_000), rng.random((3, 20_000, 2))
    report = report_spatial(labels, scores.argmax(1), ("up", "down"), {}, beats_foils(labels, scores, on_foils))
    assert report.overall.accuracy == pytest.approx(report.overall.chance, abs=0.01)


@pytest.mark.parametrize(
    ("own", "asked", "scored"), [("train", None, "test"), ("val", None, "val"), ("test", "train", "train")]
)
def test_a_model_gets_no_geometry_and_the_split_that_was_asked_for(own, asked, scored):
    truth = svibjax.make("stupd/spatial", split=scored).sample(np.arange(30))

    def remembers(batch):
        assert sorted(batch) == ["landmark", "named_color", "object", "subject"]
        return jax.nn.one_hot(truth.relation, 30)

    task = svibjax.make("stupd/spatial", split=own)
    report = score_relations(remembers, task, split=asked, count=30, batch_size=30, pixels=False, name="mine")
    assert (report.figures["accuracy_without_foils"], report.overall.correct) == (1, 14)
    assert (report.provenance.split, report.provenance.model, report.provenance.oracle) == (scored, "mine", False)


def test_bad_requests_are_refused():
    with pytest.raises(svibjax.SvibjaxError, match="30 rows of 30"):
        score_relations(lambda batch: np.zeros(30), SPATIAL_TASK, batch_size=30, pixels=False)
    with pytest.raises(svibjax.SvibjaxError, match="oracle=True"):
        score_relations(print, svibjax.make("stupd/temporal"), pixels=False)


def by_lit_frames(is_lit):
    """A perfect temporal model, from which frames [B, 3, 150] are not black."""
    labels = [clean_labels(*(set(np.flatnonzero(stream).tolist()) for stream in streams)) for streams in is_lit]
    return np.array([[name in each for name in TEMPORAL] for each in labels])


def test_a_trained_temporal_model_can_reach_the_ceiling_without_true_state():
    problem, intervals = PROBLEMS["temporal"], timings(1000)[2]
    batch = svibjax.Clips(intervals=intervals, labels=label_intervals(intervals, "clean"))
    rows = problem.inputs(svibjax.make("stupd/temporal"), batch)
    assert "is_lit" in set(problem.given) - set(problem.true_state)
    report = problem.report(Shape(8, classes=TEMPORAL), rows, np.where(by_lit_frames(rows["is_lit"]), 9.0, -9.0))
    assert (report.overall.accuracy, report.figures["mean_average_precision"]) == (1, 1)


@pytest.mark.long
def test_a_perfect_model_of_videos_gets_the_temporal_ceiling():
    def watches(batch):
        assert (list(batch), batch.videos.shape) == (["videos"], (10, 3, 150, 24, 24, 3))
        return by_lit_frames(np.asarray(batch.videos).any(axis=(3, 4, 5)))

    report = score_relations(watches, svibjax.make("stupd/temporal", image_size=24), count=40, batch_size=10)
    assert (report.overall.accuracy, report.figures["mean_average_precision"]) == (1, 1)


@pytest.mark.long
def test_a_spatial_model_gets_pixels_and_words_that_decide_the_label():
    task = svibjax.make("stupd/spatial", split="test", image_size=48, frames=(0, 14, 29))
    known = jax.device_get(task.batch(np.arange(30)))
    labels = {images.tobytes(): relation for images, relation in zip(known.images, known.relation, strict=True)}

    def recognizes(batch):
        assert sorted(batch) == [
            "frame_numbers",
            "frame_valid",
            "images",
            "landmark",
            "named_color",
            "object",
            "subject",
        ]
        return np.eye(31, 30)[[labels.get(images.tobytes(), 30) for images in np.asarray(batch.images)]]

    assert score_relations(recognizes, task, count=30, batch_size=30).overall.accuracy == 1
