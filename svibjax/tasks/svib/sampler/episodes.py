"""The base class of the SVIB samplers. Every label is computed in integer arithmetic, so all platforms agree on it.

O counts objects, and F factors. *Offsets* are positions in grid steps from the world's centre; see `World`.
"""

import abc
import dataclasses
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.keys import below, example_key
from svibjax.tasks.factor_worlds.rules import Rule
from svibjax.tasks.factor_worlds.worlds import CAMERA, CAMERA_JITTER, LAMP_JITTER, LAMPS, World
from svibjax.tasks.svib.records import Episodes

STAGE_WORDS = 1 + 3 * (1 + len(LAMPS))  # random uint32 values, to choose the ground and move the camera and lamps
_JITTER_STEPS = 2**16


class Source(NamedTuple):
    """The arrays that a split's sampler draws from. They are arguments, so that splits share a compiled program.

    Attributes:
        root: The task's root key.
        binds: Combinations of factor values, each as one row-major number (a flat bind), padded to a fixed length.
        size: How many of `binds`, from the first on, the split uses.
        held_out: In a strict split, a boolean for each flat bind, true if no frame may show it; otherwise None.
        first_size: How many of `binds` the first object draws from, if that differs from `size`; otherwise None.
        counts: The numbers of objects that a scene may have, in a world with several; otherwise None.
    """

    root: np.ndarray
    binds: np.ndarray
    size: Array | np.ndarray
    held_out: np.ndarray | None = None
    first_size: np.ndarray | None = None
    counts: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Sampler(abc.ABC):
    """Makes one episode from its index. `rule` is None for single images, and `steps` is None without a rollout."""

    world: World
    rule: Rule | None
    steps: int | None

    @property
    @abc.abstractmethod
    def retries_often(self) -> bool: ...

    @abc.abstractmethod
    def is_valid(self, episode: Episodes, offsets: Array) -> Array:
        """Whether an episode's objects may stand at these grid offsets [O, 2] from the centre."""

    @abc.abstractmethod
    def _episode(self, source: Source, key: Array) -> Episodes:
        """Sample every field of an episode except `index`."""

    def __call__(self, source: Source, index: Array) -> Episodes:
        episode = self._episode(source, example_key(jnp.asarray(source.root), index))
        return episode.replace(index=index, valid=episode.valid & (source.size > 0) & (index[0] >> 31 == 0))

    def labels(self, factors: Array, offsets: Array) -> Episodes:
        """Apply the rule to a source's factors [O, F] and offsets [O, 2], and return the episode's label fields."""
        labels = {"source_factors": factors} | ({"object_present": factors[:, 0] >= 0} if self.world.is_padded else {})
        if self.rule is None:
            return Episodes(labels)
        labels["target_factors"], moved = self.rule.step(factors, offsets)
        if self.rule.moves:
            labels["target_positions"] = self.world.positions(moved)
        if self.steps is not None:
            labels["factors"], path = self.rule.unroll(factors, offsets, self.steps)
            if self.rule.moves:
                labels["frame_positions"] = self.world.positions(path)
        return Episodes(labels)

    def _stage(self, words: Array) -> Episodes:
        """Draw the ground's material and the positions of the camera and lamps, as far as the world has them."""
        fields = {}
        if self.world.grounds:
            fields["ground"] = below(words[0], len(self.world.grounds))
        if self.world.is_3d:
            steps = below(words[1:].reshape(-1, 3), 2 * _JITTER_STEPS + 1) - _JITTER_STEPS
            jitter = steps.astype(jnp.float32) / _JITTER_STEPS
            fields["camera"] = jnp.array(CAMERA, np.float32) + jitter[0] * CAMERA_JITTER
            fields["lights"] = jnp.array(list(LAMPS.values()), np.float32) + jitter[1:] * LAMP_JITTER
        return Episodes(fields)
