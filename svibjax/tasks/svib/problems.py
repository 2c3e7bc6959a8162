"""SVIB as training problems: predict the target image, or reconstruct and segment the images of an omni set."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Document
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.hosts import whole
from svibjax.evaluation.metrics.image_scores import ImageScores
from svibjax.evaluation.metrics.predicted_images import as_unit_floats, checked_images
from svibjax.evaluation.metrics.segmentation import ReconstructionScores
from svibjax.evaluation.problem import (
    ImagePrediction,
    Request,
    Rows,
    Shape,
    Table,
    Trial,
    annotations_of,
    as_picture,
    side_of,
)
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import provenance_of
from svibjax.tasks.abilities import Problems, Tile
from svibjax.tasks.factor_worlds.rules import RULE_FOLDERS
from svibjax.tasks.svib.definitions import PUBLISHED_IDS
from svibjax.tasks.svib.evaluation.imagination import ScoringOptions, evaluate_imagination, score_imagination
from svibjax.tasks.svib.evaluation.predictors import batches_to_score, inputs_of, squared_errors
from svibjax.tasks.svib.evaluation.rollouts import score_rollout
from svibjax.tasks.svib.io.folders import AS_PUBLISHED, EpisodeFolder
from svibjax.tasks.svib.records import Episodes
from svibjax.tasks.svib.task import SvibTask
from svibjax.tasks.task import Task, remake

# Where the training and validation parts of a published training folder end, in per cent.
_TRAINED_SHARE, _VALIDATED_SHARE = 70, 85
_ANNOTATED = ("mask", "depth", "normals")
_SLOT_COLORS = np.random.default_rng(0).integers(256, size=(64, 3), dtype=np.uint8)


def published_stretch(count: int, split: str) -> range:
    """The rows that the paper uses for `split` in a published folder of `count` episodes.

    "train", "val" and "test_id" are cut from the training folder. "test" is a whole folder of its own.
    """
    trained, validated = count * _TRAINED_SHARE // 100, count * _VALIDATED_SHARE // 100
    return {"train": range(trained), "val": range(trained, validated), "test_id": range(validated, count)}.get(
        split, range(count)
    )


def _episodes_of(task: Task, folder: Path) -> EpisodeFolder:
    """Open a folder of episodes, and raise if they belong to another task."""
    episodes = EpisodeFolder(folder)
    if (held := episodes.contents()[0]) != task.id:
        raise SvibjaxError(f"{folder} holds {held}, and not {task.id}; leave --task out.")
    return episodes


def _provenance_of_folder(trial: Trial, folder: Path) -> Provenance:
    """The record of what was scored in a folder, with the model's image size and the part of the folder used."""
    episodes = EpisodeFolder(folder)
    found = episodes.provenance(trial.model, trial.oracle)
    is_cut = not episodes.is_export and found.split == "train" and trial.split in ("val", "test_id")
    return dataclasses.replace(
        found, split=trial.split if is_cut else found.split, image_size=trial.task.options["image_size"]
    )


class _PublishedEpisodes(Sequence[Episodes]):
    """Some rows of a folder of episodes, each of which is read when it is asked for, at the task's image size."""

    def __init__(self, folder: EpisodeFolder, task: Task, rows: range) -> None:
        self._folder, self._task, self._rows = folder, task, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return _PublishedEpisodes(self._folder, self._task, self._rows[row])
        return next(self._folder.batches(self._task, 1, self._rows[row], 1)).select(0)


class _SvibProblem(ImagePrediction):
    """What `Imagination` and `Reconstruction` share: their inputs, and how folders of episodes are read."""

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), factors=tuple(map(len, task.vocabulary.values())))

    def inputs(self, task: Task, batch: Record) -> Rows:
        pictures = {name: batch[name] for name in ("source", "target") if name in batch}
        if "source_factors" not in batch:  # a scorer gives the factors only to oracles
            return pictures
        discrete, continuous = batch["source_factors"], batch["positions"]

        def for_each_object(values: Array) -> Array:
            values = values.reshape(len(values), 1, -1)
            return jnp.broadcast_to(values, (*discrete.shape[:2], values.shape[-1]))

        if "ground" in batch:
            discrete = jnp.concatenate([discrete, for_each_object(batch["ground"])], axis=-1)
        if "camera" in batch:
            # Coordinates are scaled to about [0, 1]. The column of zeros is the published scenes' rotation, which is
            # always 0.
            staging = [(for_each_object(batch[name]) + 10) / 20 for name in ("lights", "camera")]
            continuous = jnp.concatenate([(continuous + 4) / 8, 0 * continuous[..., :1], *staging], axis=-1)
        if "object_present" in batch:
            discrete = jnp.maximum(discrete, 0)
            continuous = jnp.concatenate([continuous, batch["object_present"][..., None]], axis=-1)
        return pictures | {"discrete": discrete, "continuous": continuous}

    def task_in(self, folder: Path) -> tuple[str, Document]:
        """The id of the task that a folder holds, and the options that its episodes determine, such as `alpha`."""
        return EpisodeFolder(folder).contents()

    def published_examples(self, request: Request) -> Sequence[Episodes]:
        if (task := request.task) is None:
            raise SvibjaxError(f"{request.folder} does not say which task it holds; add --task.")
        episodes = _episodes_of(task, request.folder)
        return _PublishedEpisodes(episodes, task, published_stretch(len(episodes.names), request.split))

    def published(self, request: Request) -> Table:
        episodes, task = self.published_examples(request), request.task
        assert task is not None
        inputs = self.one_example(task)
        return Table(self.shape(task), len(episodes), lambda row: inputs(episodes[row].select(None)))

    def batches(self, trial: Trial) -> Iterator[Episodes]:
        if trial.folder is None:
            return trial.task.epoch(trial.batch_size, episodes=trial.count)
        episodes = _episodes_of(trial.task, trial.folder)
        rows = published_stretch(len(episodes.names), "test" if episodes.is_export else trial.split or "test")
        if not rows:
            raise SvibjaxError(f"{trial.folder} holds too few episodes to cut {trial.split!r} from; leave --split out.")
        return episodes.batches(trial.task, trial.batch_size, rows.start, len(rows))


class Imagination(_SvibProblem):
    """The problem of predicting the target image.

    A model gets the image `source`. An oracle, which is given the true state, gets each object's `discrete` factors and
    `continuous` geometry.
    """

    tasks = "an SVIB task with a rule, such as svib/dsprites/S-A"
    given = ("source", "discrete", "continuous")
    true_state = ("discrete", "continuous")
    side_multiple = 16
    annotations = annotations_of(("source", "target"), (*_ANNOTATED, "flow"))
    published_options = MappingProxyType({"strict": False})

    def fits(self, task: Task) -> bool:
        return isinstance(task, SvibTask) and "target" in task.frames

    def published_splits(self, folder: Path, task: Task) -> tuple[Path, Path]:
        """`folder` may be the whole download, the folder of the task's world, or the folder of its rule."""
        if task.id not in PUBLISHED_IDS:
            raise SvibjaxError(f"{task.id} has no published files; leave data out.")
        for name in (name for name in AS_PUBLISHED if task.options[name] is not None):
            raise SvibjaxError(f"The published files were made without {name}; leave that option or data out.")
        assert isinstance(task, SvibTask)
        parts = task.world.folder, RULE_FOLDERS[task.id.rpartition("/")[2]]
        splits = f"Train/alpha-{float(task.options['alpha'])}", "Test"
        for start in range(len(parts) + 1):
            train, test = (folder.joinpath(*parts[start:], split) for split in splits)
            if train.is_dir() and test.is_dir():
                return train, test
        raise SvibjaxError(
            f"{folder} has no {Path(*parts, splits[0])} with a folder Test; name SVIB's download, and choose the tasks "
            "and values of α that it holds."
        )

    def score(self, predict: Callable[[Record], Array], trial: Trial) -> ImageScores:
        task, count, size, oracle = trial.task, trial.count, trial.batch_size, trial.oracle
        options = ScoringOptions(count=count, batch_size=size, lpips=trial.lpips, oracle=oracle, name=trial.model)
        if trial.folder is not None:
            scores = score_imagination(predict, task, batches=self.batches(trial), **options)
            return dataclasses.replace(scores, provenance=_provenance_of_folder(trial, trial.folder))
        if task.options["steps"]:
            return score_rollout(
                predict, task, split=trial.split, count=count, batch_size=size, oracle=oracle, name=trial.model
            )
        if trial.split is None:
            return evaluate_imagination(predict, task, **options)
        return score_imagination(predict, task, split=trial.split, **options)

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        pictures = [example["source"], as_picture(output), example["target"]]
        return [Tile("source, prediction, target", np.stack(pictures))]


class Reconstruction(_SvibProblem):
    """The problem of an omni set: return the image `source` itself, the masks of its objects, or both."""

    tasks = "an omni set, such as svib/dsprites/omni"
    given = ("source",)
    annotations = annotations_of(("source",), _ANNOTATED)
    scored_splits = ("test",)
    needs_output = False

    def fits(self, task: Task) -> bool:
        return isinstance(task, SvibTask) and "target" not in task.frames

    def truth(self, shape: Shape, rows: Rows) -> Array:
        return rows["source"] / np.float32(255)

    def score(self, predict: Callable[[Record], Array], trial: Trial) -> ReconstructionScores:
        task, count, errors = remake(trial.task, split=trial.split or "test"), 0, []
        batches = self.batches(dataclasses.replace(trial, task=task))
        for batch, fields in batches_to_score(task, batches, trial.count, trial.batch_size):
            count += int(fields.present.sum())
            if (output := predict(inputs_of(batch, False))) is not None:
                images = checked_images(whole(output), fields.source.shape, fields.present)
                errors.append(squared_errors(as_unit_floats(images), as_unit_floats(fields.source))[fields.present])
        named = _provenance_of_folder(trial, trial.folder) if trial.folder else provenance_of(task, trial.model)
        return ReconstructionScores(count, Estimate.of(np.concatenate(errors)) if errors else None, provenance=named)

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        if output.ndim == 2:
            return [Tile("image, masks", np.stack([example["source"], _SLOT_COLORS[output % len(_SLOT_COLORS)]]))]
        return [Tile("image, reconstruction", np.stack([example["source"], as_picture(output)]))]


PROBLEMS = Problems({"imagination": Imagination(), "reconstruction": Reconstruction()})
