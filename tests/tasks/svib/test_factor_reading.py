"""With `-m long -s`, this prints the rates in docs/metrics.md."""

import jax
import numpy as np
import pytest
from helpers import RULES
from scipy.ndimage import correlate1d, gaussian_filter, shift

import svibjax
from svibjax.evaluation.metrics.hosts import joined
from svibjax.tasks.svib.evaluation.factor_reading import read_factors
from svibjax.tasks.svib.evaluation.filters import shift_and_blur
from svibjax.tasks.svib.io.folders import episode_batches

pytestmark = pytest.mark.xdist_group("imagination")
FOLDERS = {"dsprites": "dSprites", "clevr": "CLEVR", "clevrtex": "CLEVRTex"}
SPOILED = ("copy", "blur", "own blend", "other blend")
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
        "moved": (blurred(np.roll(target, 1, axis=2), 0.7), everywhere),
        "copy": (source, differs),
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
        *(pytest.param("clevr", size, 24, marks=long) for size in (32, 64, 128)),
        *(pytest.param("clevrtex", size, 24, marks=long) for size in (64, 128)),
    ],
)
def test_our_targets_are_read_and_blends_and_blurs_are_not(world, size, count):
    task, episodes = generated(world, size, count, ["M-A"] if (world, count) == ("dsprites", 64) else RULES)
    rates = exact_matches(task, episodes, ["true", "decent", "moved", *SPOILED])
    assert rates["true"] >= 0.99 and max(rates[kind] for kind in SPOILED) < 0.05
    assert rates["moved"] >= (0.95 if size > 32 or world == "dsprites" else 0.8)
    assert rates["decent"] >= {"dsprites": 0.95, "clevr": 0.8, "clevrtex": 0.6}[world]


@long
@pytest.mark.parametrize(
    ("world", "size"),
    [
        *((world, size) for world in ("dsprites", "clevr") for size in (32, 64, 128)),
        ("clevrtex", 64),
        ("clevrtex", 128),
    ],
)
def test_published_targets_are_read_and_blends_and_blurs_are_not(svib_data, world, size):
    task = svibjax.make(f"svib/{world}/S-A", image_size=size)
    splits, count = sorted((svib_data / FOLDERS[world]).glob("*/Test")), 15 if world == "dsprites" else 6
    episodes = joined([next(episode_batches(split, task, count)) for split in splits])
    # Candidates borrow from the true target, so that one is read right whatever the reader does.
    rates = exact_matches(task, episodes, ["decent", "moved", *SPOILED])
    assert max(rates[kind] for kind in SPOILED) < 0.05
    assert rates["moved"] >= (0.95 if size > 32 else 0.8) and rates["decent"] >= 0.7


def test_the_search_finds_factors_that_are_neither_the_sources_nor_the_targets():
    task, episodes = generated("dsprites", 32, 64, ["M-A"])
    shown = np.random.default_rng(0).integers(0, 4, episodes.target_factors.shape).astype(np.int32)
    images = np.asarray(task.render(task.sample(np.arange(64)).replace(target_factors=shown)).target) / 255
    fit = read_factors(task, episodes, images)
    assert (fit.readable & (fit.factors == shown).all(axis=(1, 2))).mean() >= 0.95


def test_an_exact_copy_of_the_source_is_read_as_the_search_reads_a_near_one():
    task, episodes = generated("dsprites", 32, 64, ["M-A"])
    exact, near = (read_factors(task, episodes, episodes.source / np.float32(top)) for top in (255, 255.001))
    assert near.residual.any() and exact.residual.max() < 1e-6
    assert (exact.factors != episodes.target_factors).any()
    for field in ("factors", "readable", "offsets"):
        np.testing.assert_array_equal(getattr(exact, field), getattr(near, field))


@pytest.mark.parametrize(("side", "by", "variance"), [(1, 0.3, 1), (5, 0, 0), (37, -3.25, 0.6), (50, 4.5, -0.1)])
def test_the_lens_shifts_and_blurs_as_scipy_does(side, by, variance):
    pictures, lens = np.random.default_rng(0).random((2, side, side), np.float32), shift_and_blur(side, by, variance)
    expected = shift(pictures, (0, by, 0), order=1, mode="nearest")
    for _ in range(2):
        expected = correlate1d(expected, [variance / 4, 1 - variance / 2, variance / 4], axis=1, mode="nearest")
    np.testing.assert_allclose(lens.down(pictures), expected, atol=1e-6)
    np.testing.assert_allclose(lens.across(pictures.mT), expected.mT, atol=1e-6)


def test_a_missing_or_misplaced_object_is_unreadable_unless_the_target_moved_there():
    task, episodes = generated("dsprites", 32, 64, ["M-A"])
    missing = np.where(episodes.target_mask[..., None] == 1, 0, episodes.target) / 255
    assert read_factors(task, episodes, missing).readable.mean() < 0.05
    places = episodes.positions[::-1]
    moved = np.asarray(task.render(task.sample(np.arange(64)).replace(positions=places)).target) / 255
    assert read_factors(task, episodes, moved).readable.mean() < 0.05
    fit = read_factors(task, episodes.replace(target_positions=places, target=np.uint8(np.round(moved * 255))), moved)
    assert fit.readable.all() and (fit.factors == episodes.target_factors).all()


@pytest.mark.parametrize(("world", "size"), [("dsprites", 32), pytest.param("clevr", 64, marks=long)])
def test_objects_are_read_where_each_one_is_and_their_offsets_measured(world, size):
    task, episodes = generated(world, size, 64 if world == "dsprites" else 16, ["M-A"])
    shifts = np.random.default_rng(0).uniform(-1, 1, episodes.positions.shape) * (
        1.5 / size if world == "dsprites" else 0.4
    )
    scenes = task.sample(np.arange(len(shifts)))
    here, there = (
        jax.device_get(
            task.render(scenes.replace(positions=np.float32(episodes.positions + each)), outputs=["amodal_masks"])
        )
        for each in (0, shifts)
    )
    fit = read_factors(task, episodes, there.target / 255)
    is_right = fit.readable & (fit.factors == episodes.target_factors).all(axis=(1, 2))
    assert is_right.mean() >= 0.9

    def centres(masks):
        places = np.stack(np.mgrid[:size, :size][::-1], axis=-1)
        return np.einsum("bohw,hwx->box", masks > 0, places) / np.count_nonzero(masks, axis=(2, 3))[..., None]

    true = centres(there.target_amodal_masks) - centres(here.target_amodal_masks)
    assert np.median(np.abs(fit.offsets - true)[is_right]) < 0.2 < np.median(np.abs(true)) / 2
