"""Holdouts, several counts of objects, and rules that choose among objects."""

import dataclasses
import json
import tomllib

import jax
import numpy as np
import pytest
from helpers import ROOT, assert_same
from tasks.svib.checker import distances_to_others, sizes

import svibjax
from svibjax import metrics
from svibjax.auditing.run import take_sample
from svibjax.tasks.svib.audit import CHECKS
from svibjax.tasks.task import remake

EXAMPLES = ROOT / "docs/examples/worlds"
WORLD = {
    "world": "dsprites",
    "objects": [1, 2, 3],
    "test_objects": 4,
    "factors": {"size": [0.18, 0.1, 0.14]},
    "rule": "color = nearest(it.size > size).color",
    "holdout": "shape == square and color in (green, magenta) or shape == triangle and color in (orange, azure)",
}
INDICES = np.arange(256)


def sample(task, **options):
    return jax.device_get(task.sample(INDICES, **options))


def is_swapped(factors):
    color, shape = factors[..., 0], factors[..., 1]
    return ((shape == 2) & (color < 2)) | ((shape == 1) & (color >= 2))


def distances_to_larger(task, scenes):
    """[B, O, O], and infinite to an object that is absent or not larger."""
    size = sizes(task, scenes.source_factors) * (scenes.source_factors[..., 0] >= 0)
    return np.where(size[:, None] > size[..., None], distances_to_others(scenes.positions), np.inf)


def test_each_object_takes_the_colour_of_the_clearly_nearest_larger_one():
    task = svibjax.make(WORLD, split="test")
    scenes = sample(task)
    apart, colors = distances_to_larger(task, scenes), scenes.source_factors[..., 0]
    expected = np.where(np.isinf(apart).all(axis=-1), colors, np.take_along_axis(colors, apart.argmin(axis=-1), 1))
    np.testing.assert_array_equal(scenes.target_factors[..., 0], expected)
    first, second = np.moveaxis(np.sort(apart)[..., :2], -1, 0)
    assert 1.22 < (second[np.isfinite(second)] / first[np.isfinite(second)]).min() < 1.3
    assert scenes.object_present.all() and is_swapped(scenes.source_factors[:, 0]).all()
    assert is_swapped(scenes.source_factors[:, 1:]).mean() == pytest.approx(1 / 4, abs=0.06)
    np.testing.assert_array_equal(task.is_held_out(scenes.source_factors), is_swapped(scenes.source_factors))
    assert task.rule.kind == "S-NA"


@pytest.mark.slow
def test_training_shows_no_held_out_object_at_any_alpha_or_step_and_each_count_equally_often():
    task = svibjax.make(WORLD, steps=2)
    for alpha in (0.0, 0.8):
        scenes = sample(task, alpha=alpha)
        present = scenes.object_present
        assert not is_swapped(scenes.factors).any()
        assert np.bincount(present.sum(axis=1), minlength=5) == pytest.approx([0, 85, 85, 85, 0], rel=0.25)
        assert (scenes.factors.swapaxes(1, 2)[~present] == -1).all()
        drawn = np.unique(scenes.source_factors[present], axis=0)
        np.testing.assert_array_equal(drawn, remake(task, alpha=alpha).binds)
    assert len(drawn) == 36
    changed = jax.device_get(task.counterfactual(scenes, 1, "color", scenes.source_factors[:, 1, 0].clip(0)))
    np.testing.assert_array_equal(changed.valid, present[:, 1])
    np.testing.assert_array_equal(changed.factors, scenes.factors)


def test_an_option_replaces_the_key_and_survives_json():
    keys = {name: WORLD[name] for name in ("holdout", "objects", "test_objects")}
    plain = {name: value for name, value in WORLD.items() if name not in keys}
    by_option, by_key = svibjax.make(plain | {"holdout": "size > 0.15"}, **keys), svibjax.make(WORLD, **keys)
    again = svibjax.make(by_option.id, **json.loads(json.dumps(by_option.options)))
    assert by_option.fingerprint == by_key.fingerprint == again.fingerprint != svibjax.make(plain).fingerprint
    assert by_key.options["holdout"] is None and again.options == by_option.options
    published = svibjax.make("svib/dsprites/S-A", holdout="size > 0.3", alpha=0.8)
    assert (len(published.binds), published.binds[:, 2].max()) == (32, 1)
    assert published.fingerprint != svibjax.make("svib/dsprites/S-A", alpha=0.8).fingerprint
    assert svibjax.make("svib/dsprites/S-A", objects=2).fingerprint == svibjax.make("svib/dsprites/S-A").fingerprint


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"holdout": "size > 0.3"}, "no object meets, so it leaves nothing to test on.*0.1 to 0.18"),
        ({"holdout": "size > 0"}, "nothing to train on"),
        ({"holdout": "color == green", "rule": "color = green"}, "No strict split .* into 'green"),
        ({"test_objects": 3}, "both have 3"),
        ({"factors": {"size": [0.3, 0.35, 0.4]}, "objects": 2, "test_objects": 10}, "scenes of 10 objects"),
        ({"objects": []}, "objects is empty"),
        ({"format": 2}, "format is 2, .* upgrade svibjax"),
        ({"format": "1"}, "format is '1'"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(change, message):
    with pytest.raises(svibjax.SvibjaxError, match=message):
        svibjax.make(WORLD | change)


def test_the_cogent_example_has_the_papers_condition_a():
    task = svibjax.make(EXAMPLES / "cogent.toml", alpha=0.8)
    colors, shapes = (
        np.array(task.vocabulary[name])[task.binds[:, axis]] for axis, name in enumerate(("color", "shape"))
    )
    assert set(colors[shapes == "cube"]) == {"gray", "blue", "brown", "yellow"}
    assert set(colors[shapes == "cylinder"]) == {"red", "green", "purple", "cyan"}
    assert len(set(colors[shapes == "sphere"])) == 8
    without_format = tomllib.loads((EXAMPLES / "cogent.toml").read_text().replace("format = 1", ""))
    assert svibjax.make(without_format, alpha=0.8).fingerprint == task.fingerprint
    larger = svibjax.make(EXAMPLES / "larger-sizes.toml")
    assert sizes(larger, larger.binds).max() == 0.2


@pytest.mark.slow
def test_the_audit_passes_and_finds_each_planted_breach_of_the_holdout():
    task = svibjax.make(WORLD)
    tasks = {split: remake(task, split=split) for split in task.split_sizes}
    sound = take_sample(CHECKS, tasks, dict.fromkeys(tasks, 256), dict.fromkeys(tasks, 32))

    def broken(sample):
        return " ".join(check.name for check in CHECKS.check(sample) if check.status == "broken")

    def planted(split, field, bind):
        factors = sound.examples[split][field].copy()
        factors[7][factors[7, :, 0] >= 0] = bind
        return dataclasses.replace(
            sound, examples=sound.examples | {split: sound.examples[split].replace(**{field: factors})}
        )

    assert not broken(sound)
    assert "start with a held-out" in broken(planted("val", "source_factors", (0, 2, 0)))
    assert "in a later frame" in broken(planted("train", "target_factors", (3, 1, 0)))
    assert "start without one" in broken(planted("test", "source_factors", (0, 0, 0)))
    blank = sound.pictures.replace(shown=0 * sound.pictures.shown)
    assert "out of sight" in broken(dataclasses.replace(sound, pictures=blank))


@pytest.mark.slow
def test_absent_objects_are_not_drawn_stored_or_scored(tmp_path):
    task = svibjax.make(WORLD, split="val", image_size=32)
    batch = jax.device_get(task.batch(np.arange(8)))
    counts = batch.object_present.sum(axis=1)
    assert batch.source_mask.max(axis=(1, 2)).tolist() == counts.tolist() and len(set(counts)) > 1
    svibjax.export(task, tmp_path / "out", count=8)
    assert_same(svibjax.load(tmp_path / "out")[3], batch.select(3))
    assert len(json.loads((tmp_path / "out/00000003/target.json").read_text())["objects"]) == counts[3]
    assert_same(svibjax.read_svib(tmp_path / "out"), batch)
    scores = metrics.score_imagination(lambda _: batch.target, task, batches=[batch], split="val")
    is_kept = (batch.source_factors == batch.target_factors)[batch.object_present][:, 0]
    assert scores.model.factors.exact_match.mean == 1
    assert scores.copy.factors.by_factor["color"] == pytest.approx(is_kept.mean())


@pytest.mark.long
@pytest.mark.parametrize(
    ("world", "options"),
    [
        (EXAMPLES / "cogent.toml", {"objects": [2, 3], "test_objects": 4}),
        (EXAMPLES / "larger-sizes.toml", {"steps": 2}),
        (WORLD | {"rule": None}, {}),
        (WORLD | {"rule": "color = farthest.color if x > 0.4 else shape * smallest(it.y > y).color"}, {}),
        ("svib/dsprites/S-A", {"holdout": "color == green and shape == star"}),
    ],
)
def test_the_audit_passes(world, options):
    assert metrics.audit(svibjax.make(world, **options), count=1024).broken == ()
