"""Read batches of SVIB episodes from a folder: a split of the authors' dataset, or one that svibjax exported.

Infer which task, α and split a published SVIB folder holds, since its files name none of them.

α, the share of binds (combinations of factor values) that training has, is inferred from the binds that occur.
"""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from svibjax.auditing.chance import FALSE_ALARMS
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.keys import MAX_INDEX, index_words
from svibjax.core.memory import check_memory
from svibjax.core.stream import check_batch_size
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import provenance_of
from svibjax.files.stores import as_path, local_path, reporting_store_errors
from svibjax.io.dataset import load
from svibjax.io.manifest import is_export, read_export
from svibjax.registry import make, stored_task
from svibjax.tasks.factor_worlds.rules import RULE_FOLDERS
from svibjax.tasks.factor_worlds.worlds import World
from svibjax.tasks.svib.binds import PUBLISHED_ALPHAS, published_family, published_train
from svibjax.tasks.svib.definitions import published_definition
from svibjax.tasks.svib.io.reader import find_scene_files, read_episodes, read_svib
from svibjax.tasks.svib.io.scene_files import read_scene
from svibjax.tasks.svib.records import DRAWN_FROM, Episodes, without_pixels
from svibjax.tasks.task import Task

_EPISODES_READ = 512
# The options that would give a published task other objects, at their values in the published files.
AS_PUBLISHED: Document = dict.fromkeys(("holdout", "objects", "test_objects"))
_RULE_DEPTH = 3  # a rule's folder is among this many last parts of a path, as in Single_Atomic/Train/alpha-0.2


def published_task(episode_folders: Sequence[Path]) -> tuple[str, Document]:
    """The id of the task that one split's episodes belong to, and the options that the episodes determine.

    The episodes' JSON scene files decide. The folder's path must agree with them, and settles the cases in which there
    are too few episodes to tell.

    Raises:
        SvibjaxError: If the path contradicts the files, or unless exactly one rule and one set of binds fit them.
    """
    folder = episode_folders[0].parent.resolve()
    world, episodes = read_episodes(episode_folders[:: math.ceil(len(episode_folders) / _EPISODES_READ)], pixels=False)
    if "target_factors" not in episodes:
        return f"svib/{world.name}/omni", {**AS_PUBLISHED}
    task_id = f"svib/{world.name}/{_infer_rule(folder, world, episodes)}"
    if (split := _infer_split(folder, world, episodes)) == "Test":
        return task_id, AS_PUBLISHED | {"split": "test", "split_seed": None}
    return task_id, AS_PUBLISHED | {"alpha": float(split.removeprefix("alpha-")), "strict": False, "split_seed": None}


def _infer_rule(folder: Path, world: World, episodes: Episodes) -> str:
    """The name of the published rule, such as "S-A", that explains the episodes."""

    def fits(name: str) -> bool:
        rule = published_definition(f"svib/{world.name}/{name}").rule
        return rule is not None and rule.explains(episodes)

    names = {folder_name: name for name, folder_name in RULE_FOLDERS.items()}
    named = next((part for part in folder.parts[::-1][:_RULE_DEPTH] if part in names), None)
    return names[_agreed(folder, "rule", named, [each for each, name in names.items() if fits(name)])]


def _infer_split(folder: Path, world: World, episodes: Episodes) -> str:
    """The published name of the split that the episodes' binds fit: "Test", or a name like "alpha-0.2"."""
    drawn = np.ravel(world.space.ravel(episodes.source_factors))
    binds = {f"alpha-{alpha}": published_train(world, alpha) for alpha in PUBLISHED_ALPHAS}
    binds["Test"] = published_family(world).test
    named = folder.name if re.fullmatch(r"Test|alpha-[\d.]+", folder.name) else None
    return _agreed(folder, "split", named, [name for name, listed in binds.items() if _could_be_from(drawn, listed)])


def _could_be_from(drawn: np.ndarray, binds: np.ndarray) -> bool:
    """Whether `drawn` could be uniform draws from `binds`: all are among them, and enough distinct ones occur.

    The second test tells α = 0 from α = 0.6, whose binds include those of α = 0.
    """
    distinct = len(np.unique(drawn))
    chance_of_so_few = math.comb(len(binds), distinct) * min(distinct / len(binds), 1) ** len(drawn)
    return bool(np.isin(drawn, binds).all()) and chance_of_so_few > FALSE_ALARMS


def _agreed(folder: Path, what: str, named: str | None, fitting: list[str]) -> str:
    """The folder name that both the path (`named`) and the scene files (`fitting`) allow.

    `what` is "rule" or "split", for error messages.
    """
    if not fitting:
        raise SvibjaxError(
            f"The episodes in {folder} fit no published {what} of SVIB; name one published split, or an export "
            "with its hidden files."
        )
    if named is not None and named not in fitting:
        raise SvibjaxError(
            f"The path {folder} says {named}, but the episodes there fit the {what} {' or '.join(fitting)}; "
            "restore the folder's published name."
        )
    if named is None and len(fitting) > 1:
        raise SvibjaxError(
            f"{folder} holds too few episodes to tell its {what}, which may be {' or '.join(fitting)}; "
            "keep it under its published path, such as Single_Atomic/Train/alpha-0.2."
        )
    return named or fitting[0]


def holds_episodes(folder: Path) -> bool:
    """Whether a folder holds SVIB episodes, as opposed to another benchmark's data."""
    try:
        export = read_export(folder)
        return "source" in stored_task(export.task_id, export.task_version, export.options).frames
    except SvibjaxError:
        return folder.is_dir() and any(folder.rglob("source.json"))


def _resized(pixels: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an image, or each image of a rollout, bicubically as the authors' loaders do."""
    if pixels.ndim > 3:
        return np.stack([_resized(image, size) for image in pixels])
    return np.asarray(Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BICUBIC))


class EpisodeFolder:
    """A folder with one split of SVIB episodes, which are read one at a time.

    Attributes:
        is_export: True for an export of svibjax, and False for published files.
        names: The name of each episode, in order.
        task: The task that made the export. For published files, it is a stand-in with the right world and image size,
            whose rule may differ.
    """

    def __init__(self, folder: PathLike) -> None:
        with reporting_store_errors(path := as_path(folder)):
            self.is_export = is_export(path)
        self.path = path if self.is_export else local_path(folder)
        self._export = load(self.path) if self.is_export else None
        if self._export is not None:
            self.task: Task = self._export.task
            self.names = [f"{index:08d}" for index in range(len(self._export))]
            if "source" not in self.task.frames or not self.names:
                raise SvibjaxError(
                    f"{self.path} holds {len(self.names):,} examples of {self.task.id}; name a folder of SVIB episodes."
                )
            return
        self._folders = sorted({path.parent for path in find_scene_files(self.path)})
        if len(splits := sorted({path.parent for path in self._folders})) > 1:
            raise SvibjaxError(f"{self.path} holds {len(splits)} splits; name one of them, such as {splits[0]}.")
        self.names = [path.name for path in self._folders]
        world, first = read_scene(self._folders[0] / "source.json")[0], read_svib(self._folders[0])
        rule = "S-A" if "target" in first else "omni"
        self.task = make(f"svib/{world.name}/{rule}", image_size=first.source.shape[1:3])

    def contents(self) -> tuple[str, Document]:
        """The id of the task that the episodes belong to, and the options that the episodes determine."""
        return (self.task.id, self.task.options) if self.is_export else published_task(self._folders)

    def provenance(self, model: str, oracle: bool = False) -> Provenance:
        """The record of what was scored, for a report of `model` on these episodes.

        Published images have no task version.
        """
        if self.is_export:
            return provenance_of(self.task, model, oracle=oracle)
        size = self.task.options["image_size"]
        try:
            task_id, options = self.contents()
        except SvibjaxError:  # images can be scored without knowing their rule
            return Provenance(None, None, None, size, model, oracle)
        protocol = {name: value for name, value in options.items() if name in ("alpha", "strict")}
        return Provenance(task_id, None, options.get("split", "train"), size, model, oracle, protocol)

    def _episode(self, row: int, size: tuple[int, int]) -> Episodes:
        """Read one episode, with its images resized to `size` and without masks."""
        if self._export is not None:
            stored = Episodes(self._export[row])
        else:
            stored = read_svib(self._folders[row]).replace(index=index_words([row])[0]).select(0)
        episode = dict(without_pixels(stored))
        for frame in (frame for frame in DRAWN_FROM if frame in stored):
            if stored[frame].shape[-3:-1] != self.task.options["image_size"]:
                raise SvibjaxError(
                    f"The {frame} image of episode {self.names[row]} in {self.path} differs in size from the first; "
                    "restore the file."
                )
            episode[frame] = _resized(stored[frame], size)
        return Episodes(episode)

    def _batch(self, rows: range, batch_size: int, size: tuple[int, int]) -> Episodes:
        """Read and stack some episodes, and pad them to `batch_size` by repeating the last."""
        episodes = [self._episode(row, size) for row in rows]
        layouts = [{name: field.shape for name, field in episode.items()} for episode in episodes]
        for row, layout in zip(rows, layouts, strict=True):
            if layout != layouts[0]:
                raise SvibjaxError(
                    f"Episodes {self.names[rows[0]]} and {self.names[row]} of {self.path} differ in their world, "
                    "objects or files; restore them, or remove the odd one."
                )
        check_memory(
            f"A batch of {batch_size:,}",
            batch_size * sum(field.nbytes for field in episodes[0].values()),
            "lower batch_size",
        )
        episodes += episodes[-1:] * (batch_size - len(rows))
        batch = Episodes({name: np.stack([episode[name] for episode in episodes]) for name in layouts[0]})
        return batch.replace(present=np.arange(batch_size) < len(rows))

    def batches(self, task: Task, batch_size: int, start: int = 0, count: int | None = None) -> Iterator[Episodes]:
        """Iterate over the episodes in batches; `episode_batches` describes the arguments."""
        batch_size, start = check_batch_size(batch_size, None)[0], check_integer("start", start, 0, len(self.names) - 1)
        stop = None if count is None else start + check_integer("count", count, 1, MAX_INDEX)
        if task.vocabulary != self.task.vocabulary:
            raise SvibjaxError(
                f"{self.path} is of another world than {task.id}; name a folder of that task's world, "
                f"or use a task such as {self.task.id}."
            )
        (height, width), size = self.task.options["image_size"], task.options["image_size"]
        if height * size[1] != width * size[0]:
            raise SvibjaxError(
                f"The images in {self.path} are {height} × {width}, and would be distorted at {size[0]} × {size[1]}; "
                "use an image_size of their proportions."
            )
        rows = range(len(self.names))[start:stop]
        return (self._batch(rows[at : at + batch_size], batch_size, size) for at in range(0, len(rows), batch_size))


def episode_batches(
    folder: PathLike, task: Task, batch_size: int, start: int = 0, count: int | None = None
) -> Iterator[Episodes]:
    """Read the SVIB episodes of a folder in order, as batches for `score_imagination` or `score_rollout`.

    Args:
        folder: One split of the published dataset, or an export of an SVIB task.
        task: A task of the same world. The images are resized to its image size, which must have their proportions.
        batch_size: The number of episodes in a batch.
        start: The position of the first episode to read.
        count: The largest number of episodes to read; by default, all from `start` on.

    Returns:
        An iterator over batches of NumPy arrays, without masks. The last batch is padded to full size, and its field
            `present` is false on the padding.

    Raises:
        SvibjaxError: If the folder does not hold exactly one split of the task's world.

    Examples:
        >>> import svibjax
        >>> from svibjax.metrics import episode_batches
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> _ = svibjax.export(task, "episodes", count=8)
        >>> [(batch.source.shape, int(batch.present.sum())) for batch in episode_batches("episodes", task, 5)]
        [((5, 32, 32, 3), 5), ((5, 32, 32, 3), 3)]
    """
    return EpisodeFolder(folder).batches(task, batch_size, start, count)
