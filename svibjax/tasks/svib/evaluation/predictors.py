"""Run a user model on SVIB batches: choose and check the batches, and hide what the model may not see.

An *oracle* is a model that is also given the source's true factors, masks and geometry.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping

import jax
import numpy as np
from jax.experimental import multihost_utils

from svibjax.auditing.rows import occurs_in
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.stream import MAX_POOL
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.hosts import whole
from svibjax.evaluation.metrics.predicted_images import checked_images
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import on_scored_split, provenance_of
from svibjax.tasks.svib.records import DRAWN_FROM, ROLLOUT, Episodes
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.task import Task

Predictor = Callable[[Episodes], Tensor]
"""A function from a batch with `source` images to predicted images [B, H, W, 3]: floats from 0 to 1, or uint8."""

# The fields that only an oracle gets. The index is one, since the task could make the whole episode again from it.
_TRUE_STATE = ("index", "object_present", "positions", "camera", "lights", "ground", "valid", "fallback")


class Pixels(Episodes):
    """The batch that a model gets unless it is an oracle: `source`, and `present` if the batch may be padded.

    Asking for any other field raises an error that explains `oracle=True`.
    """

    def __getattr__(self, name: str) -> Tensor:
        if name not in self and name in Episodes.__annotations__:
            raise AttributeError(_withheld(name))
        return super().__getattr__(name)

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise KeyError(_withheld(name))
        return super().__getitem__(name)


def _withheld(name: str) -> str:
    return f"A scored model gets pixels, and no {name!r}; for the source's true state, score it with oracle=True."


def with_targets(task: Task) -> SvibTask:
    """Return `task` if it is an SVIB task with target images, and raise otherwise."""
    if not isinstance(task, SvibTask) or "target" not in task.frames:
        raise SvibjaxError(
            f"{getattr(task, 'id', task)!r} has no target image to predict; "
            "pass a task with a rule, such as svibjax.make('svib/dsprites/S-A')."
        )
    return task


def what_to_score(
    task: Task, batches: Iterable[Episodes] | None, split: str | None, model: object, oracle: bool
) -> tuple[SvibTask, Iterable[Episodes] | None, Provenance]:
    """The task on the split to score, the caller's batches wrapped in checks (or None), and their `Provenance`."""
    scored = on_scored_split(with_targets(task), split)
    is_known = batches is None or split is not None
    provenance = provenance_of(scored, model, oracle=oracle, splits=None if is_known else ())
    return scored, None if batches is None else _belonging_to(scored, batches, is_known), provenance


def _belonging_to(task: SvibTask, batches: Iterable[Episodes], to_its_split: bool) -> Iterator[Episodes]:
    """Yield the caller's batches, and raise if one breaks the task's rule.

    With `to_its_split`, also raise if a source has a combination of factor values that the task's split does not draw.
    """
    for batch in batches:
        _check_batch(task, batch)
        labels = Episodes({name: whole(batch[name]) for name in ("source_factors", "target_factors", "positions")})
        if task.rule and task.has_current_rule and not task.rule.explains(labels):
            raise SvibjaxError(f"The batches do not follow the rule of {task.id}; pass the task that they belong to.")
        objects = np.concatenate(labels.source_factors)
        if to_its_split and not occurs_in(objects[objects[:, 0] >= 0], task.binds).all():
            raise SvibjaxError(
                f"The batches hold binds that the split {task.options['split']!r} of {task!r} does not; "
                "pass the task and the split that they belong to."
            )
        yield batch


def inputs_of(batch: Episodes, oracle: bool) -> Episodes:
    """The fields of a batch that a model may see. Optical flow reveals the target, so not even an oracle gets it."""
    pixels = Pixels({name: batch[name] for name in ("source", "present") if name in batch})
    if not oracle:
        return pixels
    known = [name for name in batch if name in _TRUE_STATE or (name.startswith("source") and "flow" not in name)]
    return Episodes(pixels, **{name: batch[name] for name in known})


def predicted(predict: Predictor, inputs: Episodes, present: np.ndarray) -> np.ndarray:
    """Call the model, and return its checked images as floats from 0 to 1. Padding rows are black."""
    images = checked_images(whole(predict(inputs)), tuple(inputs.source.shape), present)
    images[~present] = 0
    return images


def squared_errors(images: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """SVIB's "MSE" of each image, which is the squared error summed over pixels and channels."""
    differences = images - targets
    return np.square(differences, out=differences).sum(axis=(1, 2, 3), dtype=np.float64).astype(np.float32)


def batches_to_score(
    task: Task, batches: Iterable[Episodes] | None, count: int | None, batch_size: int
) -> Iterator[tuple[Episodes, Episodes]]:
    """Yield each batch twice: as it came, for the model, and as NumPy arrays without masks, for the metrics.

    In the NumPy copy, `present` is false on padding and on all episodes after the first `count`.
    """
    left = MAX_POOL if count is None else check_integer("count", count, 1, MAX_POOL)
    is_empty = True
    for batch in task.epoch(batch_size, episodes=count) if batches is None else batches:
        fields = Episodes({name: whole(batch[name]) for name in sorted(batch) if "mask" not in name})
        present = fields.get("present", np.ones(len(fields.source), bool)).astype(bool)
        fields = fields.replace(present=present & (np.cumsum(present) <= left))
        if fields.present.any():
            _check_hosts_agree(fields)
            left, is_empty = left - int(fields.present.sum()), False
            yield Episodes(batch), fields
        if not left:
            break
    if is_empty:
        raise SvibjaxError(
            "batches holds no episode; pass a fresh iterator, or leave it out to score the task's split."
        )


def _check_batch(task: Task, batch: object) -> None:
    """Raise unless a caller's batch has the fields, the image size and the number of factors of the task."""
    needed = ("source", "target", "source_factors", "target_factors", "positions")
    if not isinstance(batch, Mapping) or any(name not in batch for name in needed):
        raise SvibjaxError(
            f"Each of batches must be a batch of episodes with {', '.join(needed)}; pass a single one as [batch]."
        )
    shape = (*task.options["image_size"], 3)
    for name in (name for name in DRAWN_FROM if name in batch):
        if batch[name].shape[1 + (name == ROLLOUT) :] != shape or batch[name].dtype != np.uint8:
            raise SvibjaxError(
                f"A batch's {name} is {batch[name].dtype}{list(batch[name].shape)}, and the task's images are "
                f"uint8{list(shape)}; pass whole batches, and make the task with their image_size."
            )
    if batch["target_factors"].shape[-1] != len(task.vocabulary):
        raise SvibjaxError(f"The batches are of another world than {task.id}; pass the task that they belong to.")


def _check_hosts_agree(fields: Episodes) -> None:
    """Raise if the processes of a multi-host job were given different batches."""
    if jax.process_count() > 1:
        copies = multihost_utils.process_allgather(fields.positions)
        if not (copies == copies[0]).all():
            raise SvibjaxError("The hosts passed different batches; pass the same on each, and they share the work.")
