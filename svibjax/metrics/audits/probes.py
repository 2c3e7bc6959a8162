"""A small learner, to find what features that should say nothing of a label still say."""

import numpy as np

from svibjax.metrics.accuracy import Score
from svibjax.metrics.audits.rows import score_guesses

_HIDDEN, _RIDGE = 256, 0.1


def probe(known: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """A label for each asked row [M, F], by ridge regression on the features, their squares and random ReLUs."""
    mean, spread = known.mean(axis=0), known.std(axis=0) + 1e-6
    weights = np.random.default_rng(0).normal(size=(known.shape[1] + 1, _HIDDEN)) / np.sqrt(known.shape[1])

    def widened(rows: np.ndarray) -> np.ndarray:
        rows = np.column_stack([np.clip((rows - mean) / spread, -4, 4), np.ones(len(rows))])
        return np.column_stack([rows, rows**2 / 2, np.maximum(rows @ weights, 0) / 2])

    values, seen = np.unique(labels), widened(known)
    penalty = _RIDGE * len(seen) * np.eye(seen.shape[1])
    return values[
        (widened(asked) @ np.linalg.solve(seen.T @ seen + penalty, seen.T @ (labels[:, None] == values))).argmax(1)
    ]


def probe_groups(
    known: tuple[np.ndarray, np.ndarray, np.ndarray],
    asked: tuple[np.ndarray, np.ndarray, np.ndarray],
    chances: np.ndarray,
) -> list[Score]:
    """A probe's score in each group. `known` and `asked` are features, labels and groups, which index `chances`."""
    scores = []
    for group in np.intersect1d(known[2], asked[2]):
        (features, labels, _), (rows, right, _) = (
            [column[part[2] == group] for column in part] for part in (known, asked)
        )
        scores.append(score_guesses(probe(features, labels, rows), right, float(chances[group])))
    return scores
