"""SVIB: from a source frame, or its factors, to the target frame."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from svibjax.baselines.nets.model import Shape
from svibjax.baselines.problems.problem import Problem, Request, Rows, Table, side_of
from svibjax.core.errors import SvibjaxError
from svibjax.core.task import Task
from svibjax.episode_folder import EpisodeFolder
from svibjax.formats.sheet import Tile
from svibjax.tasks.svib.task import SvibTask

_TRAINED_SHARE, _VALIDATED_SHARE = 70, 85  # per cent of a published training folder


def published_stretch(count: int, split: str) -> range:
    """The paper's cut of a published folder. `test` is a folder of its own."""
    trained, validated = count * _TRAINED_SHARE // 100, count * _VALIDATED_SHARE // 100
    return {"train": range(trained), "val": range(trained, validated), "test_id": range(validated, count)}.get(
        split, range(count)
    )


class Imagination(Problem):
    tasks = "an SVIB task with a rule, such as svib/dsprites/S-A"

    def fits(self, task: Task) -> bool:
        return isinstance(task, SvibTask) and "target" in task.frames

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), factors=tuple(map(len, task.vocabulary.values())))

    def inputs(self, task: Task, batch: Any) -> Rows:
        discrete, continuous = batch["source_factors"], batch["positions"]

        def for_each_object(values: Any) -> Any:
            values = values.reshape(len(values), 1, -1)
            return jnp.broadcast_to(values, (*discrete.shape[:2], values.shape[-1]))

        if "ground" in batch:
            discrete = jnp.concatenate([discrete, for_each_object(batch["ground"])], axis=-1)
        if "camera" in batch:
            # The published scenes have a rotation too, which is always 0.
            stage = [(for_each_object(batch[name]) + 10) / 20 for name in ("lights", "camera")]
            continuous = jnp.concatenate([(continuous + 4) / 8, 0 * continuous[..., :1], *stage], axis=-1)
        pictures = {name: batch[name] for name in ("source", "target") if name in batch}
        return pictures | {"discrete": discrete, "continuous": continuous}

    def published(self, request: Request) -> Table:
        if (task := request.task) is None:
            raise SvibjaxError(f"{request.folder} does not say which task it holds; add --task.")
        episodes = EpisodeFolder(request.folder)
        rows, inputs = published_stretch(len(episodes.names), request.split), self.one_example(task)
        return Table(self.shape(task), len(rows), lambda row: inputs(next(episodes.batches(task, 1, rows[row], 1))))

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        pictures = [example["source"], np.round(255 * output).astype(np.uint8), example["target"]]
        return [Tile("source, prediction, target", np.stack(pictures))]
