import numpy as np
import pytest

import svibjax
from svibjax.metrics import score_relations
from svibjax.tasks.stupd.scoring.relations import average_precision, report_spatial, report_temporal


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


@pytest.mark.long
def test_a_users_predictor_is_scored_without_seeing_the_labels():
    task = svibjax.make("stupd/static", relations=["above", "below"], split="test")
    above, below = map(task.vocabulary["relation"].index, ("above", "below"))

    def by_height(batch):
        assert "relation" not in batch
        heights = np.asarray(batch.positions)[:, 0, :2, 2]
        return np.eye(30)[np.where(heights[:, 0] > heights[:, 1], above, below)]

    report = score_relations(by_height, task, count=50, batch_size=32, pixels=False)
    assert (report.overall.correct, report.overall.count, report.overall.chance) == (50, 50, 0.5)
    with pytest.raises(svibjax.SvibjaxError, match="32 rows of 30"):
        score_relations(lambda batch: np.zeros(32), task, batch_size=32, pixels=False)
