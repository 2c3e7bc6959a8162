"""A linear read-out of the objects' positions from a model's latents or slots.

*Features* are [E, H, K, D]: for E episodes and H steps, K vectors of D numbers. Latents are one vector, from which the
positions of all O objects are read. Slots are several, and one shared map reads one position from each. Either way the
map gives R *rows* of positions. No picture shows the order of the objects, so the fit takes turns: it matches rows to
objects, and then refits the map by ridge regression. The turns alternate between two halves of the episodes, so that
each half is matched by a map that was fitted on the other. A map with many features would otherwise confirm any
matching that it was fitted to.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svibjax.evaluation.metrics.horizons import cheapest_rows

_PENALTIES = np.array([1e-7, 1e-4, 1e-2, 1e-1, 1, 10])  # ridge penalties to try, for features of variance 1
# The turns end when the squared error has fallen by under 1% in `_PATIENCE` turns, or is that of rounding.
_MOST_TURNS, _PATIENCE, _ROUNDING = 300, 16, 1e-11
_MIDDLE = 0.5  # of the table; the map gives offsets from it


class Readout(NamedTuple):
    """A linear map from features to rows of positions. The last row of `weights` is the bias."""

    mean: np.ndarray
    scale: np.ndarray
    weights: np.ndarray

    def inputs(self, features: np.ndarray) -> np.ndarray:
        """Standardise features, and flatten them to [E × H × K, D + 1] with a last column of ones."""
        flat = (features.reshape(-1, features.shape[-1]) - self.mean) * self.scale
        return np.pad(flat, [(0, 0), (0, 1)], constant_values=1)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """The rows of positions [E, H, R, 2] for features [E, H, K, D]."""
        return _MIDDLE + (self.inputs(features) @ self.weights).reshape(*features.shape[:2], -1, 2)


class _Half:
    """One half of the training episodes: the map's `inputs`, and the objects' `offsets` from the table's middle."""

    def __init__(self, inputs: np.ndarray, offsets: np.ndarray, present: np.ndarray) -> None:
        self.inputs, self.offsets, self.present, self.gram = inputs, offsets, present, inputs.T @ inputs
        variances, self._axes = np.linalg.eigh(self.gram)
        self._shrink = 1 / (variances[:, None, None] + len(inputs) * _PENALTIES[:, None])

    def moments(self, targets: np.ndarray) -> np.ndarray:
        return self.inputs.T @ targets.reshape(len(self.inputs), -1)

    def regress(self, targets: np.ndarray) -> np.ndarray:
        """The weights [D + 1, penalties × outputs] that fit `targets` [E, H, R, 2] at each of the `_PENALTIES`."""
        turned = (self._axes.T @ self.moments(targets))[:, None] * self._shrink
        return self._axes @ turned.reshape(len(turned), -1)

    def match(self, guesses: np.ndarray) -> np.ndarray:
        """The row [E, O] of `guesses` [E, H, R, 2] that follows each object's path best."""
        paths, guessed = (each.swapaxes(1, 2).reshape(len(each), each.shape[2], -1) for each in (self.offsets, guesses))
        costs = np.square(guessed).sum(axis=-1)[:, None] - 2 * paths @ guessed.swapaxes(1, 2)
        return cheapest_rows(costs, self.present)

    def targets(self, rows: np.ndarray, guesses: np.ndarray) -> np.ndarray:
        """Put each object's path into its row of `guesses`. A row without an object keeps its guess as the target."""
        episodes, objects = np.nonzero(self.present)
        targets = guesses.copy()
        targets[episodes, :, rows[episodes, objects]] = self.offsets[episodes, :, objects]
        return targets


class _Matching(NamedTuple):
    """The result of the turns: the squared error on an unseen half, the best penalty, and both halves' targets."""

    error: float
    penalty: float
    targets: list[np.ndarray]


def _take_turns(halves: Sequence[_Half], first: np.ndarray, rows: int) -> _Matching:
    """Alternate between matching and regression, from the matching `first` [E, O] of objects to `rows` rows."""
    blank = np.zeros((*halves[0].offsets.shape[:2], rows, 2))
    targets = [half.targets(own, blank) for half, own in zip(halves, np.split(first, 2), strict=True)]
    errors = [np.inf] * _PATIENCE
    for turn in range(_MOST_TURNS):
        known, other = turn % 2, 1 - turn % 2
        half, before = halves[other], targets[other]
        tried = (half.inputs @ halves[known].regress(targets[known])).reshape(len(half.inputs), len(_PENALTIES), -1)
        best = np.square(tried - before.reshape(len(tried), 1, -1)).sum(axis=(0, 2)).argmin()
        guesses = tried[:, best].reshape(blank.shape)
        targets[other] = half.targets(half.match(guesses), guesses)
        errors.append(float(np.square(targets[other] - guesses).mean()))
        if errors[-1] > 0.99 * errors[-1 - _PATIENCE] or errors[-2] < _ROUNDING:
            break
    return _Matching(errors[-1], _PENALTIES[best], targets)


def fit_readout(
    features: np.ndarray, positions: np.ndarray, present: np.ndarray, orders: Sequence[np.ndarray]
) -> Readout:
    """Fit the read-out of an even number of episodes.

    Args:
        features: [E, H, K, D].
        positions: [E, H, O, 2]: the objects' true positions.
        present: [E, O]: false for an empty slot.
        orders: Keys [E, O] by which a model might order the objects. The turns start from each, and the best fit wins.
    """
    axes, rows = (0, 1, 2), max(features.shape[2], positions.shape[2])
    varies = np.ptp(features, axis=axes) > 0
    scale = varies / np.where(varies, features.std(axis=axes, dtype=np.float64), 1)
    readout = Readout(features.mean(axis=axes, dtype=np.float64), scale, np.zeros(0))
    parts = (np.split(each, 2) for each in (features, positions - _MIDDLE, present))
    halves = [_Half(readout.inputs(own), *objects) for own, *objects in zip(*parts, strict=True)]
    ranks = (np.where(present, keys, np.inf).argsort(axis=1, kind="stable").argsort(axis=1) for keys in orders)
    best = min((_take_turns(halves, first, rows) for first in ranks), key=lambda matching: matching.error)
    gram = halves[0].gram + halves[1].gram + 2 * len(halves[0].inputs) * best.penalty * np.eye(len(scale) + 1)
    return readout._replace(weights=np.linalg.solve(gram, sum(map(_Half.moments, halves, best.targets))))
