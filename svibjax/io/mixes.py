"""Mix the questions of several tasks and levels of difficulty, as an export or as an endless stream.

A mixed export is a folder with one ordinary chat export, its *part*, for each task and level.
"""

import collections
import itertools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.types import Document, PathLike, Progress
from svibjax.files.output import write_file
from svibjax.files.stores import as_path
from svibjax.io.card import mix_card
from svibjax.io.chat import SCHEMA, example_row
from svibjax.io.exports import Exported, export, task_to_export
from svibjax.io.manifest import MAX_COUNT, MIX, claiming
from svibjax.registry import TaskName, questioning_of
from svibjax.tasks.batching import batch_size_for, rendered_examples
from svibjax.tasks.catalogue_scenes.task import DIFFICULTIES
from svibjax.tasks.options import Names, choose_names
from svibjax.tasks.task import Task, on_this_host, remake

if TYPE_CHECKING:
    import datasets

Tasks = Task | TaskName | Sequence[Task | TaskName]
_TURN = 4  # a stream takes this many rows of one part at a time, which keeps pairs together


def _parts(tasks: Tasks, difficulties: Names, options: Document) -> dict[str, Task]:
    """The task of each part of a mix, by the name of the part's folder."""
    if "difficulty" in options:
        raise SvibjaxError("A mix has several levels; name them in difficulties, such as --difficulties medium,hard.")
    levels, made = choose_names("difficulty", difficulties, DIFFICULTIES), []
    for given in tasks if isinstance(tasks, list | tuple) else [tasks]:
        task = on_this_host(task_to_export(given, None, **options))  # type: ignore[arg-type]
        task.check_current()
        questioning_of(task)
        keeps_level = "difficulty" not in task.options or (isinstance(given, Task) and difficulties is None)
        made += [task] if keeps_level else [remake(task, difficulty=level) for level in levels]
    if not made:
        raise SvibjaxError("There is no task to mix; name one or more, such as vsr/random and motion/strict.")
    if len({task.fingerprint for task in made}) < len(made):
        raise SvibjaxError("Two of the tasks have the same examples; name each once, or give them different seeds.")
    if len(splits := {task.options["split"] for task in made}) > 1:
        raise SvibjaxError(f"The tasks are on the splits {', '.join(sorted(splits))}; mix each split apart.")
    seen: collections.Counter[str] = collections.Counter()
    parts = {}
    for task in made:
        seen[name := "-".join(filter(None, [*task.id.split("/"), task.options.get("difficulty")]))] += 1
        parts[name if seen[name] == 1 else f"{name}-{seen[name]}"] = task
    return parts


def export_mix(
    tasks: Tasks,
    out: PathLike,
    *,
    difficulties: Names = None,
    rationale: bool = False,
    count: int | None = None,
    progress: Progress | None = None,
    **options: object,
) -> list[Exported]:
    """Write the questions of several tasks and levels of difficulty to one folder, in the chat format.

    `datasets.load_dataset(out)` gives the rows of all parts, and `verify`, `ask` and `score` take the folder too.
    Repeating a call continues an unfinished mix, and a larger `count` extends a finished one.

    Args:
        tasks: Task ids or tasks, all on one split.
        out: A new or empty folder, or one that holds part of the same mix. It may be a gs:// or s3:// URL.
        difficulties: The levels to take of each task. By default an id gives all three, and a task object its own.
        rationale: Ask for a reason, and start each answer with one that is derived from the scene's geometry.
        count: The number of examples in each part. The default is the part's whole split.
        progress: Called with the number of parts written so far and their total.
        **options: Options for `make`, such as `split` and `image_size`, for every task.

    Returns:
        What `export` returned for each part.

    Raises:
        SvibjaxError: If a task has no questions, or the folder holds anything else.

    Examples:
        >>> import svibjax
        >>> parts = svibjax.export_mix(["vsr/random"], "mix", difficulties="medium", count=4, image_size=32)
        >>> [(part.out, part.written) for part in parts]
        [('mix/vsr-random-medium', 4)]
    """
    out, parts, written = as_path(out), _parts(tasks, difficulties, options), []
    count = None if count is None else check_integer("count", count, 1, MAX_COUNT)
    split = next(iter(parts.values())).options["split"]
    recipe = {"command": MIX, "parts": list(parts), "split": split, "rationale": bool(rationale)}
    with claiming(out, recipe) as claim:
        with claim.alone():
            claim.record({})
        for name, task in parts.items():
            written.append(export(task, out / name, format="chat", rationale=rationale, count=count))
            if progress:
                progress(len(written), len(parts))
        if not (out / "README.md").exists():  # users may edit the card, so it is never replaced
            write_file(out / "README.md", mix_card(split, {name: repr(task) for name, task in parts.items()}).encode())
    return written


def _rows(task: Task, first: int, has_rationale: bool) -> Iterator[Document]:
    """The chat rows of a task's examples, from the index `first` on."""
    size = batch_size_for(task.options["image_size"], task.frames_per_example)
    for batch in rendered_examples(task, itertools.count(first), size):
        yield from (dict(example_row(task, *each, has_rationale=has_rationale)) for each in batch)


def _mixed_rows(tasks: tuple[Task, ...], start: int, has_rationale: bool) -> Iterator[Document]:
    """The rows of the tasks in turns, from the row `start` on."""
    rounds, skipped = divmod(start, _TURN * len(tasks))
    turns = itertools.cycle([_rows(task, rounds * _TURN, has_rationale) for task in tasks])
    yield from itertools.islice((row for rows in turns for row in itertools.islice(rows, _TURN)), skipped, None)


def chat_stream(
    tasks: Tasks, *, difficulties: Names = None, rationale: bool = True, start: int = 0, **options: object
) -> "datasets.IterableDataset":
    """Make new questions without end, as a dataset for TRL's `GRPOTrainer` or `SFTTrainer`.

    The rows have the columns of a chat export. The tasks and levels take turns of four rows, so the two questions of a
    pair follow each other. No question comes twice.

    Args:
        tasks: A task id or a task, or a list of them, all on one split.
        difficulties: The levels to take of each task. By default an id gives all three, and a task object its own.
        rationale: Ask for a reason, and start each row's `completion` with one.
        start: The number of rows to skip, to continue an earlier run. Skipping costs nothing.
        **options: Options for `make`, such as `seed` and `image_size`, for every task.

    Returns:
        An `IterableDataset` of the library `datasets`. It has no length, so give the trainer `max_steps`.

    Raises:
        SvibjaxError: If a task has no questions, or `datasets` is not installed.

    Examples:
        >>> import svibjax
        >>> row = next(iter(svibjax.chat_stream("vsr/random", difficulties="medium", image_size=32)))
        >>> row["task"], row["difficulty"], row["images"][0].size
        ('vsr/random', 'medium', (32, 32))
    """
    parts, start = _parts(tasks, difficulties, options), check_integer("start", start, 0, 2**62)
    try:
        import datasets
    except ImportError:
        raise SvibjaxError("chat_stream needs the package datasets; in the clone, run pip install '.[vlm]'.") from None
    # The tasks are a tuple, because `datasets` would take a list for shards, and shuffle and split it.
    arguments = {"tasks": tuple(parts.values()), "start": start, "has_rationale": bool(rationale)}
    return datasets.IterableDataset.from_generator(_mixed_rows, datasets.Features.from_arrow_schema(SCHEMA), arguments)
