"""From an index to the intervals of one temporal example, and the spatial episode in each of its streams."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import balanced_choice, below, example_key, random_words
from svibjax.core.pools import BindSplit, Pools
from svibjax.core.splits import SplitFamily, cover_family
from svibjax.tasks.stupd.labels.intervals import (
    COIN_FOR,
    LONGEST,
    POINT_B,
    TEMPORAL,
    WORDS,
    draw_intervals,
    label_intervals,
)
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.sampler.spatial import SceneSampler
from svibjax.tasks.stupd.vocabulary import SENSES, column

_BLOCKS = np.cumsum([WORDS, 2, 2, 3])  # intervals, coins, kinds, categories


class TemporalSource(NamedTuple):
    """What a split draws from.

    Attributes:
        kinds: Binds (A's sense, relation, B's sense). Group 2r is relation r's, and 2r + 1 those in
            which the stream that its coin decides can be a time point.
        senses: The senses of C: any in group 0, and the static ones in group 1.
        actors: The spatial binds, with one group for each of the 30 senses.
    """

    root: np.ndarray
    kinds: Pools
    senses: Pools
    actors: Pools


def kind_binds(relations: tuple[str, ...], senses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The allowed binds [N, 3], and their groups [2R, N]."""
    is_static = np.array([not sense.dynamic for sense in SENSES.values()])
    numbers = [TEMPORAL.index(name) for name in relations]
    binds = np.stack(np.meshgrid(senses, numbers, senses, indexing="ij"), axis=-1).reshape(-1, 3)
    binds = binds[~np.isin(binds[:, 1], [TEMPORAL.index(name) for name in POINT_B]) | is_static[binds[:, 2]]]
    groups = []
    for name, number in zip(relations, numbers, strict=True):
        own = binds[:, 1] == number
        groups += [own, own & is_static[binds[:, 2 * COIN_FOR.get(name, 0)]] & (name in COIN_FOR)]
    return binds, np.array(groups)


def strict_binds(relations: tuple[str, ...], senses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same, with every relation for every pair of senses. So B is always a still, and A never a time point."""
    binds, groups = kind_binds(relations, senses)
    kept = ~column("dynamic")[binds[:, 2]]
    groups[1::2] &= np.c_[[COIN_FOR.get(name) == 1 for name in relations]]
    return binds[kept], groups[:, kept]


class PairSplit(BindSplit):
    """Holds out pairs of senses with all their relations, so that training rules out none for a test pair."""

    @functools.cached_property
    def _family(self) -> SplitFamily:
        pairs, pair_of = np.unique(self._binds[:, ::2], axis=0, return_inverse=True)
        rows, family = (
            np.argsort(pair_of.ravel(), kind="stable").reshape(len(pairs), -1),
            cover_family(pairs, self._seed),
        )
        return SplitFamily(rows[family.core].ravel(), rows[family.rest].ravel(), np.sort(rows[family.test].ravel()))


def draw_timing(source: TemporalSource, index: Array, words: Array, rules: str) -> tuple[Array, Array, Array, Array]:
    """The relation drawn for, the streams' senses and intervals, and whether there was anything to draw."""
    for_intervals, for_coins, for_kinds = jnp.split(words, _BLOCKS[:2])
    group, coins = 2 * balanced_choice(source.root, index, len(source.kinds.sizes) // 2), below(for_coins, 2) == 1
    as_point = coins[0] & (jnp.asarray(source.kinds.sizes)[group + 1] > 0)
    (first, relation, second), is_drawn = source.kinds.draw(group + as_point, for_kinds[0])
    third_as_point = coins[1] & (source.senses.sizes[1] > 0)
    (third,), _ = source.senses.draw(third_as_point.astype(jnp.int32), for_kinds[1])
    coin_for = jnp.asarray([COIN_FOR.get(name, -1) for name in TEMPORAL], jnp.int32)[relation]
    is_point_b = jnp.asarray([name in POINT_B for name in TEMPORAL])[relation] | (as_point & (coin_for == 1))
    is_point = jnp.stack([as_point & (coin_for == 0), is_point_b, third_as_point])
    return (
        relation,
        jnp.stack([first, second, third]),
        draw_intervals(for_intervals, relation, is_point, rules),
        is_drawn,
    )


@dataclasses.dataclass(frozen=True)
class TemporalSampler:
    scene_sampler: SceneSampler
    rules: str
    retries_often = True

    def __call__(self, source: TemporalSource, index: Array) -> Clips:
        key = example_key(jnp.asarray(source.root), index)
        words = random_words(key, _BLOCKS[-1])
        relation, senses, intervals, is_drawn = draw_timing(source, index, words[: _BLOCKS[-2]], self.rules)

        @jax.jit  # so that it is traced once
        def sample_stream(number: Array, sense: Array, word: Array, length: Array) -> Clips:
            times = jnp.minimum(jnp.arange(LONGEST, dtype=jnp.float32) / jnp.maximum(length - 1, 1), 1.0)
            return self.scene_sampler(
                jax.random.fold_in(key, 2**16 + number), source.actors.draw(sense, word)[0], times
            )

        def absent(*stream: Array) -> Clips:
            blank = jax.tree.map(
                lambda field: jnp.zeros(field.shape, field.dtype), jax.eval_shape(sample_stream, *stream)
            )
            nobody = {name: blank[name] - 1 for name in ("relation", "subject", "object", "categories", "variants")}
            return blank.replace(valid=jnp.bool(True), **nobody)

        streams = jnp.arange(3, dtype=jnp.int32), senses, words[_BLOCKS[-2] :], intervals[:, 1] - intervals[:, 0]
        episodes = lax.map(lambda stream: lax.cond(stream[3] > 0, sample_stream, absent, *stream), streams)
        return episodes.replace(
            index=index,
            valid=episodes.valid.all() & is_drawn & (index[0] >> 31 == 0),
            drawn_for=relation,
            intervals=intervals,
            labels=label_intervals(intervals, self.rules),
        )
