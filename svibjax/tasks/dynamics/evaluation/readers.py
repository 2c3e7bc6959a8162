"""Get the objects' positions from whatever a model predicts: positions, latents, slots or frames."""

import dataclasses
import functools

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.horizons import matched
from svibjax.tasks.dynamics.evaluation.colors import Palette, palette_for
from svibjax.tasks.dynamics.evaluation.models import Access, WorldModel, batches_of, excerpt, on_split, predicted
from svibjax.tasks.dynamics.evaluation.readout import Readout, fit_readout
from svibjax.tasks.dynamics.evaluation.tracking import Tracker, tracker_at
from svibjax.tasks.dynamics.records import State
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.task import Task

_READOUT_EPISODES, _READOUT_STEPS = 1024, 32  # a read-out is fitted on at most this many steps of each episode


def _features_in(answer: dict[str, np.ndarray]) -> np.ndarray | None:
    return answer.get("slots", answer.get("latents"))


@dataclasses.dataclass(frozen=True)
class Readers:
    """What reads positions from one model's outputs. Each reader is fitted on the split "train" when first needed.

    Attributes:
        task: The task that is scored, on any split.
        model: The model.
        access: What the model may see.
        context: The number of frames that the model is shown.
        horizon: The number of steps that it predicts.
        batch_size: The number of rows in each call of the model.
        least_pixels: How many pixels of the smallest object are read in a frame, if it has so many.
    """

    task: Task
    model: WorldModel
    access: Access
    context: int
    horizon: int
    batch_size: int
    least_pixels: int

    @functools.cached_property
    def _training(self) -> DynamicsTask:
        return on_split(self.task, "train")

    @functools.cached_property
    def _palette(self) -> Palette:
        return palette_for(self._training, self.least_pixels)

    @functools.cached_property
    def _readout(self) -> Readout:
        """The linear map from the features that the model predicts for training episodes to their true positions."""
        task, parts = on_split(self.task, "train", steps=self.context + self.horizon - 1), []
        for indices in batches_of(_READOUT_EPISODES, self.batch_size):
            episodes = jax.device_get(task.sample(indices))
            past, truth = excerpt(episodes, 0, self.context), excerpt(episodes, self.context - 1, task.steps + 1)
            features = _features_in(predicted(task, self.model, self.access.shown(task, past), truth.actions))
            assert features is not None
            steps = features[:, :_READOUT_STEPS].copy(), truth.positions[:, 1 : _READOUT_STEPS + 1]
            parts.append((*steps, truth.object_present, task.world.space.ravel(np.maximum(truth.factors, 0))))
        features, positions, present, binds = (
            np.concatenate(each)[:_READOUT_EPISODES] for each in zip(*parts, strict=True)
        )
        # A model may order the objects as the slots do, from left to right, or by their looks.
        return fit_readout(features, positions, present, orders=(0 * binds, positions[:, 0, :, 0], binds))

    def positions(self, answer: dict[str, np.ndarray], near: Tensor, present: Tensor) -> np.ndarray | None:
        """The positions [B, H, O, 2] that a model gives or that its features hold, or None if it gives neither.

        They are matched to the objects by the true positions `near` [B, O, 2].
        """
        if "positions" in answer:
            return self.access.in_slots(answer["positions"], near, present)
        features = _features_in(answer)
        if (
            "slots" not in answer
            and features is not None
            and np.sum(present, axis=1).max() > max(self._training.counts)
        ):
            raise SvibjaxError(
                "These episodes have more objects than any in training, and a read-out of latents finds only as many "
                "as it was fitted on; return slots or positions."
            )
        return None if features is None else matched(self._readout(features), near, present)

    def tracker(self, now: State) -> Tracker:
        """The tracker of the frames that follow the NumPy states `now`."""
        return tracker_at(self._training, self._palette, now)
