"""Sample one temporal example: the streams' intervals, and the spatial still or clip that each stream shows."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from svibjax.core.keys import balanced_choice, below, example_key, random_words
from svibjax.core.pools import Pools
from svibjax.tasks.stupd.labels.intervals import LONGEST, label_intervals
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.sampler.spatial import SceneSampler
from svibjax.tasks.stupd.sampler.timing import WORDS, draw_intervals

# Where the example's block of random uint32 words is split: for the intervals, the time points, the senses and the
# categories.
_BLOCKS = np.cumsum([WORDS, 2, 2, 3])
# The fields that are −1 in an absent stream.
_NAMES = (
    "relation",
    "subject",
    "object",
    "categories",
    "variants",
    "furniture",
    "color_names",
    "named_color",
    "landmark",
)


class TemporalSource(NamedTuple):
    """The arrays that one split of the temporal task draws from.

    Attributes:
        root: The split's root key.
        kinds: The combinations (A's sense, relation, B's sense), with one pool for each relation.
        stills: The senses that C may show, in a single pool.
        actors: The combinations (subject, sense, object), with one pool for each of the 30 senses.
        level: The difficulty, from 0 to 2.
    """

    root: np.ndarray
    kinds: Pools
    stills: Pools
    actors: Pools
    level: np.ndarray


def draw_timing(source: TemporalSource, index: Array, words: Array, rules: str) -> tuple[Array, Array, Array, Array]:
    """Draw one example's relation, senses and intervals from its random `words`, under the option `rules`.

    Returns:
        The relation, the streams' senses [3], their intervals [3, 2], and whether the split had any combination of
        senses for that relation.
    """
    for_intervals, for_coins, for_senses = jnp.split(words, _BLOCKS[:2])
    group = balanced_choice(source.root, index, len(source.kinds.sizes))
    (first, relation, second), is_drawn = source.kinds.draw(group, for_senses[0])
    (third,), _ = source.stills.draw(jnp.int32(0), for_senses[1])
    intervals = draw_intervals(for_intervals, relation, below(for_coins, 2) == 1, rules)
    return relation, jnp.stack([first, second, third]), intervals, is_drawn


@dataclasses.dataclass(frozen=True)
class TemporalSampler:
    """Samples one example of `stupd/temporal`. Each stream's motion is timed to fill its own interval."""

    scene_sampler: SceneSampler
    rules: str
    retries_often = True

    def __call__(self, source: TemporalSource, index: Array) -> Clips:
        key = example_key(jnp.asarray(source.root), index)
        words = random_words(key, _BLOCKS[-1])
        relation, senses, intervals, is_drawn = draw_timing(source, index, words[: _BLOCKS[-2]], self.rules)

        @jax.jit  # so that `absent` and the `cond` share one trace
        def sample_stream(number: Array, sense: Array, word: Array, length: Array) -> Clips:
            times = jnp.minimum(jnp.arange(LONGEST, dtype=jnp.float32) / jnp.maximum(length - 1, 1), 1.0)
            bind = source.actors.draw(sense, word)[0]
            return self.scene_sampler(jax.random.fold_in(key, 2**16 + number), bind, times, jnp.asarray(source.level))

        def absent(*stream: Array) -> Clips:
            blank = jax.tree.map(
                lambda field: jnp.zeros(field.shape, field.dtype), jax.eval_shape(sample_stream, *stream)
            )
            nobody = {name: blank[name] - 1 for name in _NAMES}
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
