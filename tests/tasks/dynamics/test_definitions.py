import itertools

import numpy as np
import pytest
from helpers import RULES

import svibjax
from svibjax.tasks.task import remake

OWN = {"family": "dynamics", "world": "dsprites", "rule": "mass = color"}


@pytest.mark.parametrize(("world", "rule"), list(itertools.product(("dsprites", "clevr"), RULES)))
def test_the_least_training_set_fixes_the_rule_within_its_class(world, rule):
    """Every table over as many factors that fits the training binds gives the test binds' true levels."""
    task = svibjax.make(f"dynamics/{world}/{rule}", alpha=0)
    train, test = task.binds, remake(task, split="test").binds
    assert task.rule.kind == rule and len(test) >= 8
    assert not {*map(tuple, remake(task, alpha=0.8).binds)} & {*map(tuple, test)}
    for column in range(len(task.rule.parents)):
        known, wanted = (task.rule.table[task.world.space.ravel(binds), column] for binds in (train, test))
        fitting = 0
        for factors in map(list, itertools.combinations(range(train.shape[1]), 1 + rule.endswith("NA"))):
            table = dict(zip(map(tuple, train[:, factors]), known, strict=True))
            if [table[tuple(row)] for row in train[:, factors]] == known.tolist():
                assert [table.get(tuple(row)) for row in test[:, factors]] == wanted.tolist()
                fitting += 1
        assert fitting == 1


def test_a_file_that_says_what_a_built_in_task_does_is_that_task(tmp_path):
    (path := tmp_path / "table.toml").write_text('family = "dynamics"\nworld = "dsprites"\nrule = "mass = color"\n')
    assert svibjax.make(path).id == "dynamics/dsprites/S-A"
    path.write_text(path.read_text() + "[properties]\nmass = [1, 5]\n")
    task = svibjax.make(path)
    assert task.id == "dynamics/own/table"
    np.testing.assert_array_equal(np.unique(task.rule.table[:, 0]), [1, 5])
    assert svibjax.make(task.id, **task.options).fingerprint == task.fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rule": "weight = color"}, "mass"),
        ({"rule": "color = shape"}, "contact_rule"),
        ({"rule": "mass = other.color"}, "'other'"),
        ({"rule": "mass = color; mass = shape"}, "twice"),
        ({"properties": {"mass": [0, 1]}}, "properties.mass"),
        ({"properties": {"bounce": [1.2]}}, "properties.bounce"),
        ({"factors": {"size": [0.02, 0.1]}}, "too small"),
        ({"ground": ["wood"]}, "for 3D worlds"),
        ({"factors": {"size": [0.1, 0.22]}, "objects": 8}, "objects is 8.*lower objects to 3"),
        ({"contact_rule": "x = other.x"}, "only physics"),
        ({"contact_rule": "color = 0 if x > 0.5 else 1"}, "reads x or y"),
        ({"contact_rule": "color = farthest.color"}, "cannot hold 'farthest.color'"),
        ({"holdout": "size > 0.1"}, "nothing to train on"),
        ({"family": "svib"}, 'family = "dynamics"'),
        ({"family": "dinamics"}, "Did you mean 'dynamics'"),
    ],
)
def test_a_bad_definition_is_refused(changes, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make(OWN | changes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 1025}, "steps is 1025"),
        ({"objects": 9}, "objects is 9"),
        ({"objects": []}, "objects is empty"),
        ({"objects": [2, 3], "test_objects": 3}, "not held out"),
        ({"policy": "puhs"}, "Did you mean 'push'"),
        ({"noise": float("nan")}, "noise"),
        ({"frames": [33]}, "frame is 33"),
        ({"goal": "places", "objects": 1}, "needs 2 objects"),
        ({"policy_noise": 1.5}, "policy_noise"),
        ({"policy": lambda state: state}, r"policy\(key, state, goal\)"),
        ({"policy": lambda key, state, goal: np.asarray(state.positions[0])}, "JAX function"),
        ({"policy": lambda key, state, goal: state.positions}, r"shape \(3, 2\)"),
        ({"camera": "varied", "occluders": 1}, "fixed camera"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make("dynamics/clevr/S-A", **options)


@pytest.mark.slow
def test_a_holdout_is_in_every_test_episode_and_in_no_training_bind():
    holdout = "color == green and shape == star"
    test = svibjax.make("dynamics/dsprites/S-A", holdout=holdout, split="test")
    factors = np.asarray(test.reset(np.arange(256)).factors)
    is_green_star = (factors[..., :2] == (0, 3)).all(axis=-1)
    assert is_green_star[:, 0].all() and is_green_star[:, 1:].mean() == pytest.approx(1 / 16, abs=0.04)
    binds = remake(test, split="train", alpha=0.8).binds
    assert len(binds) == 60 and not (binds[:, :2] == (0, 3)).all(axis=-1).any()
    assert svibjax.make(OWN | {"holdout": holdout}).holdout == test.holdout
    assert test.fingerprint != svibjax.make("dynamics/dsprites/S-A", split="test").fingerprint


@pytest.mark.long
def test_a_world_with_a_holdout_and_a_contact_rule_passes_the_audit():
    world = OWN | {
        "rule": "mass = color + shape",
        "contact_rule": "color = other.color if other.size > size else color",
    }
    task = svibjax.make(world, holdout="color == green and shape == star", objects=[2, 3])
    result = svibjax.metrics.audit(task, count=512, pictures=32)
    assert result.broken == ()
    assert [check.status for check in result.checks if "later frame" in check.name] == ["kept"]
