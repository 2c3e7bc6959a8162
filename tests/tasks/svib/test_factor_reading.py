"""With `-m long -s`, this prints the rates in docs/metrics.md."""

import jax
import numpy as np
import pytest
from helpers import RULES
from scipy.ndimage import gaussian_filter

import svibjax
from svibjax.metrics.hosts import joined
from svibjax.tasks.svib.native.folders import episode_batches
from svibjax.tasks.svib.scoring.factor_reading import read_factors

pytestmark = pytest.mark.xdist_group("imagination")
FOLDERS = {"dsprites": "dSprites", "clevr": "CLEVR", "clevrtex": "CLEVRTex"}
SPOILED = ("blur", "own blend", "other blend")
long = pytest.mark.long


def generated(world, size, count, rules=RULES):
    tasks = [svibjax.make(f"svib/{world}/{rule}", split="test", image_size=size) for rule in rules]
    return tasks[0], joined([jax.device_get(task.batch(np.arange(count // len(rules)))) for task in tasks])


def blurred(images, sigma):
    return gaussian_filter(images, (0, sigma, sigma, 0))


def exact_matches(task, episodes, kinds):
    target, source = episodes.target / np.float32(255), episodes.source / np.float32(255)
    noise = np.random.default_rng(0).normal(0, 0.02, target.shape)
    everywhere, differs = np.ones(len(target), bool), (episodes.source != episodes.target).any(axis=(1, 2, 3))
    differs &= (episodes.source_factors != episodes.target_factors).any(axis=(1, 2))
    cases = {
        "true": (target, everywhere),
        "decent": (0.96 * blurred(target, 0.5) + 0.01 + noise, everywhere),
        "blur": (blurred(target, 2), everywhere),
        "own blend": (0.6 * target + 0.4 * source, differs),
        "other blend": (0.6 * target + 0.4 * np.roll(source, 1, axis=0), everywhere),
    }
    rates = {}
    for kind in kinds:
        images, counted = cases[kind]
        if kind in SPOILED and "lights" in episodes:  # these searches are long, and 3D is slow
            counted = counted & (np.arange(len(target)) % 2 == 0)
        fit = read_factors(task, episodes.replace(present=counted), np.clip(images, 0, 1))
        rates[kind] = (fit.readable & (fit.factors == episodes.target_factors).all(axis=(1, 2)))[counted].mean()
    print(f"\n{task.id.split('/')[1]} {target.shape}:", ", ".join(f"{kind} {rate:.1%}" for kind, rate in rates.items()))
    return rates


@pytest.mark.parametrize(
    ("world", "size", "count"),
    [
        ("dsprites", 32, 64),
        *(pytest.param("dsprites", size, count, marks=long) for size, count in ((32, 1000), (64, 400), (128, 200))),
        *(pytest.param("clevr", size, 48, marks=long) for size in (32, 64, 128)),
        pytest.param("clevrtex", 128, 24, marks=long),
    ],
)
def test_our_targets_are_read_and_blends_and_blurs_are_not(world, size, count):
    task, episodes = generated(world, size, count, ["M-A"] if (world, count) == ("dsprites", 64) else RULES)
    rates = exact_matches(task, episodes, ["true", "decent", *SPOILED])
    assert rates["true"] >= 0.99 and max(rates[kind] for kind in SPOILED) < 0.05
    assert rates["decent"] >= {"dsprites": 0.95, "clevr": 0.8, "clevrtex": 0.6}[world]


@long
@pytest.mark.parametrize(
    ("world", "size"),
    [*((world, size) for world in ("dsprites", "clevr") for size in (32, 64, 128)), ("clevrtex", 128)],
)
def test_published_targets_are_read_and_blends_and_blurs_are_not(svib_data, world, size):
    task = svibjax.make(f"svib/{world}/S-A", image_size=size)
    splits, count = sorted((svib_data / FOLDERS[world]).glob("*/Test")), 5 if world == "clevrtex" else 15
    episodes = joined([next(episode_batches(split, task, count)) for split in splits])
    rates = exact_matches(task, episodes, ["true", *SPOILED])
    assert max(rates[kind] for kind in SPOILED) < 0.05
    assert rates["true"] >= 0.95 or world == "clevrtex"  # whose textures are not ours


def test_the_search_finds_factors_that_are_neither_the_sources_nor_the_targets():
    task, episodes = generated("dsprites", 32, 64, ["M-A"])
    shown = np.random.default_rng(0).integers(0, 4, episodes.target_factors.shape).astype(np.int32)
    images = np.asarray(task.render(task.sample(np.arange(64)).replace(target_factors=shown)).target) / 255
    fit = read_factors(task, episodes, images)
    assert (fit.readable & (fit.factors == shown).all(axis=(1, 2))).mean() >= 0.95


def test_a_missing_or_misplaced_object_is_unreadable_unless_the_target_moved_there():
    task, episodes = generated("dsprites", 32, 64, ["M-A"])
    missing = np.where(episodes.target_mask[..., None] == 1, 0, episodes.target) / 255
    assert read_factors(task, episodes, missing).readable.mean() < 0.05
    places = episodes.positions[::-1]
    moved = np.asarray(task.render(task.sample(np.arange(64)).replace(positions=places)).target) / 255
    assert read_factors(task, episodes, moved).readable.mean() < 0.05
    fit = read_factors(task, episodes.replace(target_positions=places, target=np.uint8(np.round(moved * 255))), moved)
    assert fit.readable.all() and (fit.factors == episodes.target_factors).all()
