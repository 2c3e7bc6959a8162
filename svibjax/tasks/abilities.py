"""Abilities: a family's optional features beyond sampling and rendering. Each is a dataclass of a few functions.

A `Family` names the abilities that it has. In the functions' signatures, `task` is one of the family's tasks, `example`
is one row of a batch as NumPy arrays, and `index` is that example's number.
"""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from svibjax.core.types import Document
from svibjax.files.text_rows import Row
from svibjax.tasks.questions import Question

if TYPE_CHECKING:
    from svibjax.auditing.results import Check
    from svibjax.auditing.sample import AuditSample
    from svibjax.auditing.views import Layout
    from svibjax.evaluation.problem import Problem
    from svibjax.evaluation.scorers import References

Texts = dict[str, str | list[str]]
"""An example's labels in words, keyed by the name of their Parquet column."""


class Tile(NamedTuple):
    """One captioned still or clip on a preview sheet.

    Attributes:
        caption: The text under the picture.
        frames: The pictures, uint8 [T, H, W, 3]. A still has one frame.
        cover: The picture that stands for a clip on the sheet. With None, the sheet shows a strip of the frames.
        milliseconds: How long an animation shows each frame.

    Examples:
        >>> import numpy as np
        >>> from svibjax.tasks import Tile
        >>> image = np.zeros((32, 32, 3), np.uint8)
        >>> Tile("an empty scene", image[None]).frames.shape
        (1, 32, 32, 3)
    """

    caption: str
    frames: np.ndarray
    cover: np.ndarray | None = None
    milliseconds: int = 70


class Entry(NamedTuple):
    """The files of one example in an export in the benchmark's own layout, as `NativeLayout.entry` returns them.

    Attributes:
        files: The contents of each file, by its path within the export.
        row: What `NativeLayout.write_tables` needs to know about the example, as JSON values.
        folder: The folder that holds all of the example's files, if there is one. That folder appears whole or not at
            all.

    Examples:
        >>> from svibjax.tasks import Entry
        >>> entry = Entry({"0007/label.txt": b"red"}, row={"label": "red"}, folder="0007")
        >>> list(entry.files)
        ['0007/label.txt']
    """

    files: dict[str, bytes]
    row: Document | None = None
    folder: str | None = None


@dataclasses.dataclass(frozen=True)
class Prompts:
    """The ability to describe examples in words, for Parquet exports and previews.

    Without this ability, an example is described by the names that its integer fields stand for (see `Task.codes`).

    Attributes:
        texts: `texts(task, example)` returns the text columns of the example's Parquet row, by name.
        tiles: `tiles(task, example)` returns the `Tile`s that a preview shows for the example.

    Examples:
        >>> from svibjax.tasks import Prompts, Tile
        >>> def texts(task, example):
        ...     return {"caption": f"{example['count']} dots"}
        >>> def tiles(task, example):
        ...     return [Tile(texts(task, example)["caption"], example["image"][None])]
        >>> PROMPTS = Prompts(texts, tiles)
        >>> PROMPTS.texts(None, {"count": 3})
        {'caption': '3 dots'}
    """

    texts: Callable[[Any, Any], Texts]
    tiles: Callable[[Any, Any], list[Tile]]


@dataclasses.dataclass(frozen=True)
class NativeLayout:
    """The ability to write and read exports in the file layout in which a benchmark was published.

    Without this ability, each example of a native export gets a folder of PNG files and a JSON file.

    Attributes:
        entry: `entry(task, index, example)` returns the example's files as an `Entry`. Several threads call it at once.
        read_pictures: `read_pictures(task, folder, index, labels)` reads an example's image and mask fields back from
            the export in `folder`. `labels` holds the example's other fields.
        write_tables: `write_tables(task, folder, rows)` writes the files that list all examples, from the `row` of each
            `Entry`, and returns their paths within the export.
        outputs: The further outputs of the renderer that `entry` needs, such as "boxes_2d".
        shown_files: `shown_files(row)` returns the paths of the pictures that go with an example's question.
        check_task: `check_task(task)` raises if the layout cannot hold the task's examples.
        read_format_1: `read_format_1(folder, index)` reads a whole example from an export of format 1, the first
            version of the export format, which kept labels in the layout's own files only.
        output_fields: The fields that the `outputs` add to an example, if their names do not start with those of the
            outputs. Only `entry` stores them.

    Examples:
        >>> import io
        >>> import numpy as np
        >>> from svibjax.tasks import Entry, NativeLayout
        >>> def entry(task, index, example):
        ...     np.savez(file := io.BytesIO(), image=example["image"], mask=example["mask"])
        ...     return Entry({f"{index}.npz": file.getvalue()})
        >>> def read_pictures(task, folder, index, labels):
        ...     return dict(np.load(folder / f"{index}.npz"))
        >>> LAYOUT = NativeLayout(entry, read_pictures)
        >>> example = {"image": np.zeros((32, 32, 3), np.uint8), "mask": np.zeros((32, 32), np.uint8)}
        >>> list(LAYOUT.entry(None, 7, example).files)
        ['7.npz']
    """

    entry: Callable[[Any, int, Any], Entry]
    read_pictures: Callable[[Any, Path, int, Any], dict[str, np.ndarray]]
    write_tables: Callable[[Any, Path, Iterator[Document]], list[str]] | None = None
    outputs: tuple[str, ...] = ()
    shown_files: Callable[[Any], list[str]] | None = None
    check_task: Callable[[Any], None] | None = None
    read_format_1: Callable[[Path, int], Mapping[str, Any]] | None = None
    output_fields: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class ShardLayout:
    """The ability to write and read WebDataset shards in the form that a benchmark's users read.

    Without this ability, each image and mask field is stored under its own name.

    Attributes:
        stem: `stem(task)` returns the part of a shard's file name before its number.
        arrays: `arrays(example)` returns the arrays that stand for the example's image and mask fields, by name.
        pictures: `pictures(arrays)` turns those arrays back into the image and mask fields.
        unit: The number of examples in a shard, or None for as many as make about 100 MB.
    """

    stem: Callable[[Any], str]
    arrays: Callable[[Any], dict[str, np.ndarray]]
    pictures: Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]
    unit: int | None = None


@dataclasses.dataclass(frozen=True)
class Questioning:
    """The ability to put examples as questions, for a vision-language model.

    The command `ask` and exports in the format `chat` need it. So does the audit's search for shortcuts, which are
    parts of a question that give its answer away. `svibjax.plugins.make_questioning` makes it from the first two
    functions alone.

    Attributes:
        question: `question(task, index, example)` returns the `Question`. The example may lack its pictures.
        pictures: `pictures(task, example)` returns the images that the model is shown, in order.
        reference_row: `reference_row(task, index, example)` returns what is needed to score a reply to the example, as
            JSON values.
        references_of: `references_of(rows, path)` turns such rows, read from `path`, into an object whose `score`
            method scores a file of replies.

    Examples:
        >>> import svibjax
        >>> from svibjax.tasks import Questioning
        >>> from svibjax.tasks.vsr import FAMILY
        >>> dataset = svibjax.load("captions")  # an export of a caption task
        >>> question = FAMILY.find(Questioning).question(dataset.task, 0, dataset[0])
        >>> question.prompt()
        '... Answer with one word: true or false.'
    """

    question: Callable[[Any, int, Any], Question]
    pictures: Callable[[Any, Any], list[np.ndarray]]
    reference_row: Callable[[Any, int, Any], Document]
    references_of: Callable[[list[Row], Path], "References"]


@dataclasses.dataclass(frozen=True)
class FileScoring:
    """The ability to recognise a benchmark's files of true answers, so that the command `score` can use them.

    Attributes:
        read_references: `read_references(path)` returns an object whose `score` method scores a file of predictions, or
            None if the files at `path` are not this family's.

    Examples:
        >>> from pathlib import Path
        >>> from svibjax.tasks import FileScoring
        >>> from svibjax.tasks.svib import FAMILY
        >>> FAMILY.find(FileScoring).read_references(Path("captions")) is None  # captions are not SVIB episodes
        True
    """

    read_references: Callable[[Path], "References | None"]


@dataclasses.dataclass(frozen=True)
class AuditChecks:
    """The ability to give an audit the family's own checks.

    Without this ability, an audit checks validity, blank pictures, duplicates and balance. Below, `scenes` is a batch
    of examples without pixels.

    Attributes:
        check: `check(sample)` yields the results of the checks. `sample.examples` has the sampled fields of each split,
            and `sample.pictures` has what `measure_pixels` counted.
        measure_pixels: `measure_pixels(task, scenes)` renders a batch, and returns arrays by name with a row for each
            example, such as the visible pixels of each object.
        frames: `frames(task)` returns how many frames of each example `measure_pixels` renders. The audit chooses its
            batch size by that number.
        clues: `clues(task, scenes)` returns further measurements of each example by name, for `check` to read from
            `sample.examples`.
        layout: `layout(task, scenes)` returns the bounding boxes in which the audit searches for shortcuts, which give
            an answer away. Without this function, the boxes come from the rendered masks.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> from svibjax.tasks import AuditChecks
        >>> from svibjax.tasks.svib import FAMILY
        >>> task, checks = svibjax.make("svib/dsprites/S-A"), FAMILY.find(AuditChecks)
        >>> checks.frames(task)
        2
        >>> checks.measure_pixels(task, task.sample(np.arange(8)))["shown"].shape  # examples, frames, objects
        (8, 2, 2)
    """

    check: Callable[["AuditSample"], Iterable["Check"]]
    measure_pixels: Callable[[Any, Any], dict[str, np.ndarray]]
    frames: Callable[[Any], int]
    clues: Callable[[Any, Any], dict[str, np.ndarray]] | None = None
    layout: Callable[[Any, Any], "Layout"] | None = None


@dataclasses.dataclass(frozen=True)
class Definitions:
    """The ability to make tasks from worlds that users define in a TOML file or a dictionary.

    Attributes:
        identify: `identify(document, path)` returns the id and the options of the task that a definition describes.
            `path` is the definition's file, or None for a dictionary.
        own_id: `own_id(task_id)` returns the canonical spelling of the id of a user's world, or None for any other id.
    """

    identify: Callable[[object, Path | None], tuple[str, Document]]
    own_id: Callable[[str], str | None]


class Problems(dict[str, "Problem"]):
    """The ability to train baseline models. Each named `Problem` says what a model is given, and how it is scored."""
