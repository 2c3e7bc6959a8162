"""SVIB: from a source frame, or its factors, to the target frame."""

from collections.abc import Callable, Iterator

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.metrics.image_scores import ImageScores
from svibjax.reports.sheets import Tile
from svibjax.tasks.problem import ImagePrediction, Request, Rows, Shape, Table, Trial, as_picture, side_of
from svibjax.tasks.svib.native.folders import EpisodeFolder
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.svib.scoring.imagination import evaluate_imagination, score_imagination
from svibjax.tasks.svib.scoring.rollouts import score_rollout
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.task import Task

_TRAINED_SHARE, _VALIDATED_SHARE = 70, 85  # per cent of a published training folder


def published_stretch(count: int, split: str) -> range:
    """The paper's cut of a published folder. `test` is a folder of its own."""
    trained, validated = count * _TRAINED_SHARE // 100, count * _VALIDATED_SHARE // 100
    return {"train": range(trained), "val": range(trained, validated), "test_id": range(validated, count)}.get(
        split, range(count)
    )


class Imagination(ImagePrediction):
    tasks = "an SVIB task with a rule, such as svib/dsprites/S-A"
    given = ("source", "discrete", "continuous")
    side_multiple = 16

    def fits(self, task: Task) -> bool:
        return isinstance(task, SvibTask) and "target" in task.frames

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), factors=tuple(map(len, task.vocabulary.values())))

    def inputs(self, task: Task, batch: Record) -> Rows:
        discrete, continuous = batch["source_factors"], batch["positions"]

        def for_each_object(values: Array) -> Array:
            values = values.reshape(len(values), 1, -1)
            return jnp.broadcast_to(values, (*discrete.shape[:2], values.shape[-1]))

        if "ground" in batch:
            discrete = jnp.concatenate([discrete, for_each_object(batch["ground"])], axis=-1)
        if "camera" in batch:
            # The published scenes have a rotation too, which is always 0.
            build_scene = [(for_each_object(batch[name]) + 10) / 20 for name in ("lights", "camera")]
            continuous = jnp.concatenate([(continuous + 4) / 8, 0 * continuous[..., :1], *build_scene], axis=-1)
        pictures = {name: batch[name] for name in ("source", "target") if name in batch}
        return pictures | {"discrete": discrete, "continuous": continuous}

    def published(self, request: Request) -> Table:
        if (task := request.task) is None:
            raise SvibjaxError(f"{request.folder} does not say which task it holds; add --task.")
        episodes = EpisodeFolder(request.folder)
        rows, inputs = published_stretch(len(episodes.names), request.split), self.one_example(task)
        return Table(self.shape(task), len(rows), lambda row: inputs(next(episodes.batches(task, 1, rows[row], 1))))

    def batches(self, trial: Trial) -> Iterator[Episodes]:
        if trial.folder is None:
            return trial.task.epoch(trial.batch_size, episodes=trial.count)
        episodes = EpisodeFolder(trial.folder)
        rows = published_stretch(len(episodes.names), "test" if episodes.is_export else trial.split or "test")
        if not rows:
            raise SvibjaxError(f"{trial.folder} holds too few episodes to cut {trial.split!r} from; leave --split out.")
        return episodes.batches(trial.task, trial.batch_size, rows.start, len(rows))

    def score(self, predict: Callable[[Record], Array], trial: Trial) -> ImageScores:
        task, folder, count, size, lpips = trial.task, trial.folder, trial.count, trial.batch_size, trial.lpips
        if task.options.get("steps") and folder is None:
            return score_rollout(predict, task, count=count, batch_size=size)
        if folder is None and trial.split is None:
            return evaluate_imagination(predict, task, lpips=lpips, count=count, batch_size=size)
        return score_imagination(predict, task, batches=self.batches(trial), lpips=lpips, count=count, batch_size=size)

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        pictures = [example["source"], as_picture(output), example["target"]]
        return [Tile("source, prediction, target", np.stack(pictures))]


PROBLEMS = {"imagination": Imagination()}
