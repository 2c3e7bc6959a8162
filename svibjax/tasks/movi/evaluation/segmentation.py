"""Score a model's masks over whole clips, so that a slot must keep its object from the first frame to the last."""

import colorsys
import functools
import itertools
from collections.abc import Callable, Mapping

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.horizons import Table
from svibjax.evaluation.metrics.segmentation import as_labels, fg_ari, grid_scores, mbo
from svibjax.evaluation.metrics.video_scores import ClipScores
from svibjax.evaluation.scorers import provenance_of
from svibjax.tasks.movi.evaluation.clips import (
    BATCH_SIZE,
    Batches,
    Tables,
    call_model,
    clip_scores,
    scored_task,
    shown_fields,
)
from svibjax.tasks.task import Task

Segmenter = Callable[[Record], Tensor | Mapping[str, Tensor]]
"""A function from a batch of clips to their masks; see `score_segmentation`."""

_HUES, _LEAST_SATURATION, _LEVELS = 12, 0.2, 32


@functools.cache
def _hue_slots() -> np.ndarray:
    """For each colour with `_LEVELS` levels a channel, the nearest of the `_HUES` hues, or a further slot for greys."""
    colors = itertools.starmap(colorsys.rgb_to_hsv, itertools.product(np.linspace(0, 1, _LEVELS).tolist(), repeat=3))
    slots = [round(hue * _HUES) % _HUES if saturation >= _LEAST_SATURATION else _HUES for hue, saturation, _ in colors]
    return np.array(slots, np.uint8).reshape((_LEVELS,) * 3)


def checked_masks(masks: Tensor | Mapping[str, Tensor], shape: tuple[int, ...]) -> np.ndarray:
    """Convert what a model returns to the slot of each pixel, in the `shape` of the true masks."""
    if isinstance(masks, Mapping) and "masks" not in masks:
        raise SvibjaxError(f"The model returns the keys {list(masks)}; return its masks alone, or as 'masks'.")
    array = as_numpy(masks["masks"] if isinstance(masks, Mapping) else masks)
    if array.dtype.kind in "fV" and np.isnan(array).any():
        raise SvibjaxError("The model returns masks with NaN; check its weights.")
    return as_labels(array, shape)


def mask_tables(clips: Record, masks: Tensor | Mapping[str, Tensor]) -> Tables:
    """The scores of a model's `masks` for a batch of clips, and those of the floors."""

    def scores_of(labels: np.ndarray) -> Table:
        return {"fg_ari": fg_ari(clips.frames_mask, labels), "mbo": mbo(clips.frames_mask, labels)}

    return {
        "model": scores_of(checked_masks(masks, clips.frames_mask.shape)),
        "best_grid": grid_scores(clips.frames_mask),
        "hue": scores_of(_hue_slots()[tuple(np.moveaxis(clips.frames // (256 // _LEVELS), -1, 0))]),
    }


def score_segmentation(
    segment: Segmenter,
    task: Task,
    *,
    split: str | None = None,
    count: int | None = None,
    batch_size: int = BATCH_SIZE,
    oracle: bool = False,
    name: str | None = None,
) -> ClipScores:
    """Score a model's masks by FG-ARI and mBO over whole clips, as VideoSAUR and SlotContrast do.

    For comparison, the report also scores two methods that learn nothing: the best of 36 fixed grids of slots, and a
    slot for each of 12 hues and for grey.

    Args:
        segment: A function of a batch whose only field is `frames`, uint8 [B, T, H, W, 3] in NumPy. It returns the
            slot of each pixel as integers [B, T, H, W], or soft masks [B, T, K, H, W]; alone, or as "masks" in a
            dictionary. A slot must keep its number throughout a clip.
        task: A MOVi task.
        split: The split to score. By default it is the task's own, but "test" if the task's is "train".
        count: The number of clips to score, from the first on. By default, the whole split.
        batch_size: The number of clips in each call of `segment`.
        oracle: Whether the batch also has the true state, which is all that `task.sample` gives. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        The `model`'s "fg_ari" and "mbo", and those of the `floors`. `format_video` prints them.

    Raises:
        SvibjaxError: If the task is of another family, or the masks have the wrong shape.

    Examples:
        >>> import svibjax
        >>> from svibjax.metrics import score_segmentation
        >>> task = svibjax.make("movi/a", image_size=32)
        >>> scores = score_segmentation(lambda clips: task.render(clips).frames_mask, task, count=8, oracle=True)
        >>> scores.model["fg_ari"].mean, scores.model["mbo"].mean
        (1.0, 1.0)
    """
    task = scored_task(task, split)

    def measure(clips: Record) -> Tables:
        return mask_tables(clips, call_model(segment, clips, shown_fields(task, clips, ["frames"], oracle)))

    tables = Batches.of(task, count, batch_size).measured(measure)
    return clip_scores(tables, provenance_of(task, name or segment, oracle=oracle))
