import hashlib

import jax
import numpy as np
import pytest
from tasks.motion import checker

import svibjax
from svibjax.metrics.audits.probes import probe
from svibjax.tasks.motion.audit import clues
from svibjax.tasks.motion.vocabulary import OPTION_COUNTS, OPTIONS, QUESTIONS

pytestmark = pytest.mark.xdist_group("motion")


def draw(task_id, batches):
    drawn = [jax.device_get(svibjax.make(task_id).sample(240 * batch + np.arange(240))) for batch in range(batches)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *drawn)


def leads_over_chance(rows, clue):
    features, leads = clues(None, rows)[clue], []
    for kind, count in enumerate(OPTION_COUNTS):
        known, asked = np.split(np.flatnonzero(rows.question == kind), 2)
        leads.append(
            np.mean(probe(features[known], rows.answer[known], features[asked]) == rows.answer[asked]) - 1 / count
        )
    return np.array(leads)


@pytest.fixture(scope="module")
def rows():
    return draw("motion/strict", 30)


@pytest.mark.slow
def test_the_checker_agrees_and_nothing_collides(rows):
    for row in map(rows.select, range(720)):
        question = QUESTIONS[row.question], *row.window, int(row.targets[1] and not row.targets[0])
        assert checker.Clip(row).answer(*question) == OPTIONS[row.answer] == OPTIONS[row.options[row.answer_index]]
        assert checker.least_gap(row) > -1e-4
    factors = np.column_stack([rows.question, rows.window, rows.options, rows.answer, rows.categories[:, :2]])[:240]
    assert hashlib.sha256(factors.astype("<i4").tobytes()).hexdigest()[:16] == "e7ac10c93d7dc709"


@pytest.mark.slow
def test_a_pair_is_one_clip_both_ways_with_opposite_answers(rows):
    for name in ("positions", "camera_position", "camera_rotation"):
        np.testing.assert_allclose(rows[name][::2], rows[name][1::2, ::-1], atol=1e-5)
    assert (rows.window[:, 0] == 4).all() and (rows.answer[::2] ^ rows.answer[1::2] == 1).all()
    np.testing.assert_array_equal(rows.options[::2], rows.options[1::2])


@pytest.mark.slow
@pytest.mark.parametrize("clue", ["first_frame", "any_frame"])
def test_one_frame_tells_nothing(rows, clue):
    assert leads_over_chance(rows, clue).max() < 0.05


def test_the_same_probe_wins_on_the_released_task(questions):
    assert leads_over_chance(questions, "first_frame").min() > 0.05
