"""The audit finds faults that are put in its way."""

import jax
import numpy as np
import pytest

import svibjax
from svibjax.auditing.chance import at_least
from svibjax.auditing.results import Topic
from svibjax.core.records import Record
from svibjax.physics.planar import impulses
from svibjax.tasks.dynamics.audit.overlaps import bodies_of, deepest_overlap
from svibjax.tasks.dynamics.audit.physics import passes_through, within_steps
from svibjax.tasks.dynamics.definitions import TASK_IDS
from svibjax.tasks.dynamics.vocabulary import PIXEL, PUSHER_RADIUS

CIRCLE, TRIANGLE, SQUARE, STAR = range(4)
SIZE = 0.11


def table(shapes, *frames, angle=0.0):
    """Two objects of the least size, with the pusher far off."""
    positions = np.array([frames], float)
    episodes = Record(
        factors=np.array([[(0, shape, 0) for shape in shapes]]),
        object_present=np.ones((1, 2), bool),
        positions=positions,
        angles=np.broadcast_to([0, angle], positions.shape[:3]),
        pusher_positions=np.full((1, len(frames), 2), 0.9 - PUSHER_RADIUS),
    )
    return bodies_of(svibjax.make("dynamics/dsprites/S-A").world, episodes)


@pytest.mark.parametrize(
    ("shapes", "angle", "touching"),
    [
        ((CIRCLE, CIRCLE), 0, 2 / np.sqrt(np.pi)),
        ((SQUARE, SQUARE), 0, 1),
        ((SQUARE, SQUARE), np.pi / 4, 0.5 + np.sqrt(0.5)),
        ((SQUARE, STAR), 0, 0.5 + 2**-0.25),
        ((CIRCLE, TRIANGLE), -np.pi / 2, 1 / np.sqrt(np.pi) + 27**-0.25),
    ],
)
def test_overlaps_are_those_of_the_drawn_outlines(shapes, angle, touching):
    frames = [[(0.3, 0.5), (0.3 + SIZE * touching - depth, 0.5)] for depth in (-0.01, 0.002, 0.01)]
    found = deepest_overlap(table(shapes, *frames, angle=angle))[0]
    np.testing.assert_allclose(np.maximum(found, 0), [0, 0.002, 0.01], atol=1e-6)


def test_a_body_in_a_wall_or_through_another_is_found():
    assert deepest_overlap(table((SQUARE, STAR), [(0.05, 0.5), (0.5, 0.5)]))[0, 0] == pytest.approx(0.005, abs=1e-6)
    for y, is_through in ((0.52, True), (0.65, False)):
        bodies = table((STAR, CIRCLE), [(0.3, y), (0.5, 0.5)], [(0.7, y), (0.5, 0.5)])
        assert passes_through(bodies.centre, bodies.inradius[:, 0], bodies.present[:, 0])[0] == is_through


@pytest.mark.xdist_group("dynamics")
def test_a_body_that_is_moved_without_speed_is_found(task, episodes):
    def jumps(positions):
        given = episodes.replace(positions=positions)
        return within_steps(task, given, bodies_of(task.world, given))["jump"] / PIXEL

    assert jumps(episodes.positions).max() < 1
    episode, slot = np.argwhere(~episodes.contacts.any(axis=(1, 3)))[0]
    positions = episodes.positions.copy()
    positions[episode, -1, slot, 0] += 1.5 * PIXEL
    assert np.flatnonzero(jumps(positions) > 1).tolist() == [episode]
    assert jumps(positions)[episode] == pytest.approx(1.5, abs=0.01)


@pytest.mark.long
@pytest.mark.parametrize("world", ["dsprites", "clevr"])
def test_no_body_jumps_where_the_lightest_are_crushed_by_the_heaviest(world):
    extremes = {"mass": [0.1, 20], "drag": [0], "bounce": [0, 1]}
    rule = "mass = color; bounce = shape; charge = size"
    task = svibjax.make({"family": "dynamics", "world": world, "rule": rule, "properties": extremes}, objects=5)
    episodes = jax.device_get(task.sample(np.arange(1024)))
    found = within_steps(task, episodes, bodies_of(task.world, episodes))
    assert found["jump"].max() < PIXEL and not found["passes_through"].any()


@pytest.mark.parametrize(("count", "status"), [(800, "kept"), (790, "undecided"), (700, "broken")])
def test_a_share_is_broken_only_beyond_chance(count, status):
    assert at_least(Topic.PHYSICS, "", np.arange(1000) < count, 0.8).status == status


@pytest.mark.long
def test_a_solver_that_gains_energy_breaks_a_promise(monkeypatch):
    true = impulses._impulse
    monkeypatch.setattr(impulses, "_impulse", lambda *given: true(*given).scaled(1.5))
    jax.clear_caches()
    try:
        broken = svibjax.metrics.audit(svibjax.make("dynamics/dsprites/S-A"), count=256, pictures=0).broken
    finally:
        jax.clear_caches()
    assert "Episodes in which a collision adds energy" in [check.name for check in broken]


@pytest.mark.long
@pytest.mark.parametrize("task_id", TASK_IDS)
def test_the_promises_hold(task_id):
    checks = svibjax.metrics.audit(svibjax.make(task_id), count=512, pictures=0).checks
    assert [check.name for check in checks if check.status == "broken"] == []
    assert sum(check.status == "kept" for check in checks if check.topic == Topic.PHYSICS) == 8
