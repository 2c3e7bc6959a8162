"""Metrics for slot masks: the adjusted Rand index (Hubert and Arabie, 1985), FG-ARI and mean best overlap."""

import dataclasses
import itertools
from collections.abc import Iterator

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Either, Tensor
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.image_scores import Attributed

MAX_SEGMENTS = 1024
_FEW_LABELS = 64
_GRID_SIDES = (1, 2, 3, 4, 6, 8)


@dataclasses.dataclass(frozen=True)
class Segmentation:
    """The results of `fg_ari`, `ari` and `mbo` on one split, each as a mean over examples."""

    fg_ari: Estimate
    ari: Estimate
    mbo: Estimate


@dataclasses.dataclass(frozen=True)
class ReconstructionScores(Attributed):
    """A model's scores on an omni set, whose single images have no target.

    Attributes:
        count: The number of images scored.
        mse: The squared error of their reconstructions, summed over an image. None if the model returns only masks.
    """

    count: int
    mse: Estimate | None


def as_labels(masks: Either, shape: tuple[int, ...]) -> Either:
    """Convert a model's masks to the slot of each pixel, in the `shape` [..., H, W] of the true masks.

    Soft masks [..., slots, H, W] give each pixel to the slot with the highest value.
    """
    if masks.ndim == len(shape) + 1 and (*masks.shape[:-3], *masks.shape[-2:]) == shape:
        return masks.argmax(axis=-3)
    if masks.shape != shape or masks.dtype.kind not in "iu":
        raise SvibjaxError(
            f"The model returns masks {masks.dtype}{list(masks.shape)}; return each pixel's slot as integers of shape "
            f"{list(shape)}, or soft masks with an axis of slots before the last two."
        )
    return masks


def _numbered(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sorted values that include all the labels, and each label's place among them. Small labels need no sorting."""
    if labels.size and labels.min() >= 0 and (top := int(labels.max())) < _FEW_LABELS:
        return np.arange(top + 1), labels.astype(np.intp)
    return np.unique(labels, return_inverse=True)


def _overlaps(truth: Tensor, predicted: Tensor) -> Iterator[np.ndarray]:
    """Yield each example's contingency table: the pixels shared by each true segment (row) and each slot (column).

    Row 0 is the background, even if the example has none.
    """
    truth, predicted = as_numpy(truth), as_numpy(predicted)
    if truth.ndim not in (3, 4) or predicted.shape != truth.shape or {truth.dtype.kind, predicted.dtype.kind} - {*"iu"}:
        raise SvibjaxError(
            f"The masks are {truth.dtype}{list(truth.shape)} and {predicted.dtype}{list(predicted.shape)}; give two "
            "integer arrays of one shape, [B, H, W] or [B, T, H, W]. Of soft masks, take the argmax over the slots."
        )
    for true, guess in zip(truth, predicted, strict=True):
        (objects, rows), (slots, columns) = _numbered(true.ravel()), _numbered(guess.ravel())
        if max(len(objects), len(slots)) > MAX_SEGMENTS:
            raise SvibjaxError(f"A mask has over {MAX_SEGMENTS:,} segments; give each pixel its slot's number.")
        counts = np.bincount(rows * len(slots) + columns, minlength=len(objects) * len(slots))
        counts = counts.reshape(len(objects), len(slots)).astype(np.float64)
        yield np.vstack([counts[objects == 0].sum(axis=0), counts[(objects != 0) & counts.any(axis=1)]])


def _adjusted_rand(counts: np.ndarray) -> float:
    """The adjusted Rand index of a contingency table, computed from counts of pairs of pixels."""
    both, true, guessed, pairs = (
        float((sizes * (sizes - 1)).sum()) for sizes in (counts, counts.sum(axis=1), counts.sum(axis=0), counts.sum())
    )
    # The partitions are identical. With one segment or none, the formula below would divide by zero.
    if both == true == guessed:
        return 1.0
    by_chance = true * guessed / pairs
    return (both - by_chance) / ((true + guessed) / 2 - by_chance)


def _best_overlap(counts: np.ndarray) -> float:
    """The mean over a contingency table's true objects of each one's best IoU with a slot."""
    unions = counts[1:].sum(axis=1, keepdims=True) + counts.sum(axis=0) - counts[1:]
    return float((counts[1:] / unions).max(axis=1).mean()) if len(unions) else 1.0


def grid_scores(truth: np.ndarray) -> dict[str, np.ndarray]:
    """The `fg_ari` and `mbo` [B, grids] of fixed grids of slots on the true masks of clips [B, T, H, W].

    There is a grid for every pair of a number of rows and a number of columns in `_GRID_SIDES`.
    """
    height, width = truth.shape[2:]
    bands = ([np.eye(n)[np.arange(side) * n // side] for n in _GRID_SIDES] for side in (height, width))
    grids, tables = list(itertools.product(*bands)), []
    for clip in truth:
        places = clip.astype(np.intp) * (height * width) + np.arange(height * width).reshape(height, width)
        visits = np.bincount(places.ravel(), minlength=(int(clip.max()) + 1) * height * width).reshape(
            -1, height, width
        )
        visits = np.concatenate([visits[:1], visits[1:][visits[1:].any(axis=(1, 2))]]).astype(np.float64)
        tables.append([(rows.T @ visits @ columns).reshape(len(visits), -1) for rows, columns in grids])
    return {
        "fg_ari": np.array([[_adjusted_rand(counts[1:]) for counts in clip] for clip in tables]),
        "mbo": np.array([list(map(_best_overlap, clip)) for clip in tables]),
    }


def ari(truth: Tensor, predicted: Tensor) -> np.ndarray:
    """Compute the adjusted Rand index (ARI) between true and predicted segmentations, including the background.

    Args:
        truth: Integer masks [B, H, W], in which 0 is the background. Clips [B, T, H, W] are each scored as a whole.
        predicted: The slot of each pixel, in the same shape. The numbering of the slots does not matter.

    Returns:
        The index of each example, [B]. It is 1 for identical segmentations, and about 0 for unrelated ones.

    Raises:
        SvibjaxError: If the masks differ in shape or are not integers.

    Examples:
        >>> import numpy as np
        >>> from svibjax import metrics
        >>> truth = np.array([[[0, 0, 1, 1]]])
        >>> metrics.ari(truth, np.array([[[5, 5, 3, 3]]])).tolist()
        [1.0]
        >>> metrics.ari(truth, np.zeros_like(truth)).tolist()
        [0.0]
    """
    return np.array([_adjusted_rand(counts) for counts in _overlaps(truth, predicted)])


def fg_ari(truth: Tensor, predicted: Tensor) -> np.ndarray:
    """Compute the foreground adjusted Rand index (FG-ARI), which is `ari` over only the pixels of true objects.

    Args:
        truth: Integer masks [B, H, W], in which 0 is the background. Clips [B, T, H, W] are each scored as a whole.
        predicted: The slot of each pixel, in the same shape. The numbering of the slots does not matter.

    Returns:
        The index of each example, [B]. A scene without objects scores 1.

    Raises:
        SvibjaxError: If the masks differ in shape or are not integers.

    Examples:
        >>> import numpy as np
        >>> from svibjax import metrics
        >>> truth = np.array([[[0, 1, 1, 2, 2, 0]]])
        >>> predicted = np.array([[[7, 7, 7, 4, 4, 4]]])  # each slot also takes some background
        >>> metrics.fg_ari(truth, predicted).tolist()
        [1.0]
    """
    return np.array([_adjusted_rand(counts[1:]) for counts in _overlaps(truth, predicted)])


def mbo(truth: Tensor, predicted: Tensor) -> np.ndarray:
    """Compute the mean best overlap (mBO): the mean over true objects of each object's best IoU with any slot.

    Args:
        truth: Integer masks [B, H, W], in which 0 is the background. Clips [B, T, H, W] are each scored as a whole.
        predicted: The slot of each pixel, in the same shape. The numbering of the slots does not matter.

    Returns:
        The overlap of each example, [B], from 0 to 1. A scene without objects scores 1.

    Raises:
        SvibjaxError: If the masks differ in shape or are not integers.

    Examples:
        >>> import numpy as np
        >>> from svibjax import metrics
        >>> truth = np.array([[[0, 0, 1, 1]]])
        >>> metrics.mbo(truth, np.zeros_like(truth)).tolist()  # the object fills half of the only slot
        [0.5]
    """
    return np.array([_best_overlap(counts) for counts in _overlaps(truth, predicted)])
