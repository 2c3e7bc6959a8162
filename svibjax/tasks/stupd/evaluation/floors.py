"""Baselines that guess the sense from the two nouns, without a picture or with a single frame.

They beat chance because a container, a track or a tunnel suits only a few senses. A *bind* is a combination (subject,
sense, object) that a split can draw.
"""

from collections.abc import Callable

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from svibjax.auditing.rows import look_up, number_rows
from svibjax.core.records import Record
from svibjax.tasks.stupd.vocabulary import column

BY_NAMES, BY_ONE_FRAME = "the two names", "the two names, and one frame's boxes"


def _likeliest(senses: np.ndarray, clues: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For each row of `asked` [N, F], the likeliest sense, given M binds with these `senses` [M] and `clues` [M, F].

    A row of `asked` or `clues` is the F things that a guess may read, such as the two nouns.

    All senses are equally common, and each draws its own binds uniformly. So among the senses that have a matching
    bind, the one with the fewest binds is the likeliest.
    """
    order = np.argsort(np.bincount(senses)[senses], kind="stable")
    firsts = order[np.unique(number_rows(clues[order])[0], return_index=True)[1]]
    return look_up(clues[firsts], senses[firsts], asked)


def blind_guesses(binds: np.ndarray, examples: Record) -> dict[str, np.ndarray]:
    """Guess the examples' senses as well as one can without their pictures, given the `binds` of their split.

    The result is keyed by what each guess reads: the two nouns, or those and whether the example is a clip.
    """
    senses, is_clip = binds[:, 1], column("dynamic")[binds[:, 1]]
    clues = np.column_stack([binds[:, ::2], is_clip])
    asked = np.column_stack([examples.subject, examples.object, examples.dynamic])
    guesses = {BY_NAMES: _likeliest(senses, clues[:, :2], asked[:, :2])}
    if is_clip.any() and not is_clip.all():
        guesses[f"{BY_NAMES}, and still or clip"] = _likeliest(senses, clues, asked)
    return guesses


def guess_by_other_half(
    clues: np.ndarray, labels: np.ndarray, guess: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray] = look_up
) -> np.ndarray:
    """Guess each row's label from its `clues` [N, F], as `guess(known, labels, asked)` learns from the other half.

    By default the guess is the commonest label for those clues, which stands in for `blind_guesses` on data whose binds
    are unknown.
    """
    first, second = np.array_split(np.arange(len(labels)), 2)
    return np.concatenate(
        [guess(clues[known], labels[known], clues[asked]) for known, asked in [(second, first), (first, second)]]
    )


def _by_trees(known: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Classify by regressing on one-hot labels, since scikit-learn's classifier warns when the rows are few."""
    forest = ExtraTreesRegressor(30, min_samples_leaf=3, max_features="sqrt", random_state=0)
    return forest.fit(known, np.eye(labels.max() + 2)[labels]).predict(asked).argmax(axis=1)


def guess_by_one_frame(names: np.ndarray, boxes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Guess the labels of N clips without seeing motion, from whichever of F frames gives the most right guesses.

    Trees learn from the other half of the rows. They see the two `names` [N, 2], and the subject's and the object's
    box in that one frame of `boxes` [N, F, 2, 4].
    """
    guesses = []
    for own, other in boxes.transpose(1, 2, 0, 3):
        sides = [box[:, 2:] - box[:, :2] for box in (own, other)]
        # Trees cannot derive how the two boxes lie from their edges.
        offsets = np.hstack([own - other, own - np.roll(other, 2, axis=1)]) / np.maximum(sides[0].sum(1)[:, None], 1e-4)
        clues = np.hstack([names, own, other, *sides, offsets, np.abs(offsets[:, :1] + offsets[:, 2:3])])
        guesses.append(guess_by_other_half(clues, labels, _by_trees))
    return max(guesses, key=lambda guess: np.count_nonzero(guess == labels))
