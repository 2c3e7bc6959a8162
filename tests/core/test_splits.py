import itertools
import json
import math
from fractions import Fraction

import jax
import numpy as np
import pytest
from helpers import WORLDS, assert_same

import svibjax

ALPHAS = (0, 0.05, 0.2, 0.35, 0.4, 0.6, 0.7, 0.8)


def binds(world, **options):
    return set(map(tuple, svibjax.make(f"svib/{world}/S-A", **options).binds.tolist()))


@pytest.mark.parametrize("world", ["clevr", "clevrtex"])
def test_binds_equal_the_authors_lists(svib_data, world):
    def listed(name):
        return set(map(tuple, json.loads((svib_data / "binds" / world / f"{name}.json").read_text())["binds"]))

    assert binds(world, alpha=0) == listed("core_binds")
    assert binds(world, split="test") == listed("test_binds_alpha_0.20")
    for alpha in (0.2, 0.4, 0.6):
        assert binds(world, alpha=alpha) == listed(f"train_binds_alpha_{alpha:.2f}") | listed("core_binds")


def test_dsprites_binds_are_those_of_the_published_episodes(svib_data):
    def seen(pattern):
        folders = (svib_data / "dSprites").glob(pattern)
        factors = np.concatenate([svibjax.read_svib(folder, pixels=False).source_factors for folder in folders])
        return set(map(tuple, factors.reshape(-1, 3).tolist()))

    # The samples are too few to show every bind.
    test, train = binds("dsprites", split="test"), binds("dsprites", alpha=0.6)
    assert (len(seen("*/Test") & test), len(seen("*/Test") - test)) == (11, 0)
    assert (len(seen("*/Train/alpha-0.6") & train), len(seen("*/Train/alpha-0.6") - train)) == (35, 0)
    for alpha in (0.0, 0.2, 0.4):
        assert seen(f"*/Train/alpha-{alpha}") <= binds("dsprites", alpha=alpha)


@pytest.mark.parametrize("world", WORLDS)
@pytest.mark.parametrize("split_seed", [None, 0, 5])
def test_sets_have_the_papers_sizes_and_never_meet_the_test_set(world, split_seed):
    shape = [len(values) for values in svibjax.make(f"svib/{world}/S-A").vocabulary.values()]
    others = math.prod(shape) - max(shape)
    core, test = (binds(world, alpha=0, split_seed=split_seed), binds(world, split="test", split_seed=split_seed))
    assert [len(set(column)) for column in zip(*core, strict=True)] == shape
    assert len(test) == others // 5
    for alpha in ALPHAS:
        train = binds(world, alpha=alpha, split_seed=split_seed)
        assert len(train) == max(shape) + math.ceil(Fraction(str(alpha)) * others)
        assert core <= train
        assert not train & test
        assert binds(world, split="test", alpha=alpha, split_seed=split_seed) == test
        assert binds(world, split="val", alpha=alpha, split_seed=split_seed) == train


@pytest.mark.parametrize("world", WORLDS)
def test_a_drawn_family_is_nested_and_new(world):
    sets = [binds(world, alpha=alpha, split_seed=3) for alpha in ALPHAS]
    assert all(smaller < larger for smaller, larger in itertools.pairwise(sets))
    assert sets[2] not in (binds(world, alpha=0.2), binds(world, alpha=0.2, split_seed=4))


def test_rounding_noise_in_alpha_still_gives_the_published_set():
    assert binds("clevr", alpha=0.2 + 0.4) == binds("clevr", alpha=np.float32(0.6)) == binds("clevr")


def test_a_traced_alpha_gives_the_episodes_of_that_alpha():
    task, indices = svibjax.make("svib/dsprites/S-A", split_seed=1), np.arange(64)
    sample = jax.jit(lambda alpha: task.sample(indices, alpha=alpha))
    for alpha in ALPHAS:
        expected = svibjax.make("svib/dsprites/S-A", split_seed=1, alpha=alpha).sample(indices)
        assert_same(sample(float(alpha)), expected)
        assert_same(task.sample(indices, alpha=alpha), expected)
    assert not sample(0.9).valid.any()
    with pytest.raises(svibjax.SvibjaxError, match="split_seed"):
        svibjax.make("svib/dsprites/S-A").sample(indices, alpha=0.2)
