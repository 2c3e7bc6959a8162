"""The keys of the JSON files in a benchmark's folder."""

from typing import NotRequired, TypedDict

from svibjax.core.types import Document

# Marks the cells that were trained and scored on the published files, as if it were an option of their task.
PUBLISHED_IMAGES = {"images": "published"}


class StoredEntry(TypedDict):
    """An entry of a suite. `Entry` describes the fields, except that `task` is the task's id here."""

    task: str
    task_version: int
    options: Document
    train: Document
    count: int | None
    data: NotRequired[str]


class StoredSuite(TypedDict):
    """A suite, with every option of each entry's task."""

    name: str
    version: int
    entries: list[StoredEntry]


class Settings(TypedDict):
    """The contents of `benchmark.json`, which all calls of `benchmark` on one folder must share.

    Attributes:
        format: The format number of the folder.
        suite: The suite that is run.
        preset: The preset that every model is trained with.
        pixels: Whether user models are given images.
    """

    format: int
    suite: StoredSuite
    preset: str
    pixels: bool


class CellResult(TypedDict, total=False):
    """The outcome of one cell (one model on one task with one seed), as stored in `<cell's name>.json`.

    Every cell has the keys from `model` to `source`. A failed cell also has `error`, and a finished cell has the keys
    from `training` to `scores` instead. `name` and `folder` are not stored, but are added when results are collected.

    Attributes:
        model: The model's name.
        variant: The options that distinguish the cell's entry from others of the same task.
        seed: The seed of the run.
        task: The task's id.
        task_version: The task's version.
        options: The options for `make` that the suite gives.
        train: The options for training that the suite gives.
        count: The number of examples scored from each split, or None for the scorer's default.
        data: The folder of the published files, if the cell is of those.
        lpips: Whether LPIPS weights were given.
        source: The digest of the file that defines a user model, if there is one.
        error: Why the cell failed.
        training: The fields of the result of `train`. For a `fit`, only its `steps` and `seconds`.
        seconds: The time that the last call spent on training and scoring this cell.
        preset: The preset's name.
        recipe: The fields of the run's `Recipe`. For a `fit`, the training options that it was given.
        task_options: All options of the task that was trained on.
        run: The contents of the run's `run.json`. A benchmark folder of format 1 lacks it, and so does a `fit`.
        code: For a `fit`, the digest of each variable, function and class that it reaches.
        oracle: For a `fit`, the argument `oracle` of `benchmark`.
        versions: The version of Python and of each library.
        devices: The `count` and `kind` of the devices, and the number of `processes`.
        provenance: The fields of the scores' `Provenance`.
        figures: The fields of each `Figure` that the tables show.
        scores: The fields of the whole report.
        segmentation: The scores of the model's masks on each split, if it has masks.
        name: The cell's name.
        folder: The benchmark folder that the cell is in. Only `compare` adds it.
    """

    model: str
    variant: str
    seed: int
    task: str
    task_version: int
    options: Document
    train: Document
    count: int | None
    data: str
    lpips: bool
    source: str | None
    error: str
    training: Document
    seconds: float
    preset: str
    recipe: Document
    task_options: Document
    run: Document
    code: dict[str, str]
    oracle: bool
    versions: dict[str, str]
    devices: Document
    provenance: Document
    figures: list[Document]
    scores: Document
    segmentation: Document
    name: str
    folder: str
