"""Run an audit: sample every split of a task, and apply its family's checks and the search for shortcuts."""

import hashlib
import warnings
from collections.abc import Callable, Iterator

import numpy as np

from svibjax.auditing.floors import ask_everything, check_floors, question_counts
from svibjax.auditing.plain_checks import checks_of
from svibjax.auditing.report import check_audit_plot_path, write_audit_plot
from svibjax.auditing.results import Audit
from svibjax.auditing.sample import AuditSample
from svibjax.core.errors import SvibjaxError, SvibjaxWarning, check_integer
from svibjax.core.keys import MAX_INDEX
from svibjax.core.records import Record
from svibjax.core.types import PathLike, Progress
from svibjax.files.stores import local_path
from svibjax.tasks.abilities import AuditChecks
from svibjax.tasks.batching import sampled_batches
from svibjax.tasks.task import Task, remake

COUNT, PICTURES = 4_096, 64
_MOST_WITH_QUESTIONS = 2**17  # the search for shortcuts holds all its questions, however small the splits are
_FRAMES_AT_ONCE = 256
# The fields that place a scene's objects and camera. Their digest is used to find duplicate scenes.
_GEOMETRY = ("positions", "sizes", "camera", "camera_position")
# A float field with more numbers per example than this is geometry. It is dropped, and only the digest is kept.
_MOST_KEPT = 256


def _with_split(task: Task, split: str) -> Task:
    try:
        return remake(task, split=split)
    except SvibjaxError as error:
        raise SvibjaxError(f"An audit needs every split, and {split!r} cannot be made. {error}") from None


def audit(
    task: Task,
    *,
    count: int = COUNT,
    pictures: int = PICTURES,
    plot: PathLike | None = None,
    progress: Progress | None = None,
) -> Audit:
    """Check a task's guarantees on a sample of examples from all of its splits.

    The checks cover leaks between splits, coverage, balance, visibility and duplicates. If the task has questions,
    classifiers also search them for shortcuts, such as answers that the text alone gives away.

    Args:
        task: A task from `make`. Which split it was made with does not matter.
        count: How many examples to sample from the start of each split. A smaller split is taken whole. The search for
            shortcuts fits its classifiers on 8 × `count` questions of `train`, and scores them on 2 × `count` of `val`
            and of `test`.
        pictures: How many of each split's sampled examples to render, for the checks of visibility.
        plot: A PNG or PDF file in which to plot the audit. An existing file is replaced only if it is an earlier plot.
        progress: Called with the number of examples processed so far and their total.

    Returns:
        A result whose `checks` each have a `name`, a `status`, and a `count` of cases out of a `total`. Its `broken`
            lists the checks that failed, and `format_audit` makes a table of it.

    Raises:
        SvibjaxError: If the task's options do not allow one of its splits to be made.

    Examples:
        >>> import svibjax
        >>> from svibjax import metrics
        >>> result = metrics.audit(svibjax.make("svib/dsprites/S-A"), count=8, pictures=0)
        >>> result.examples
        {'train': 8, 'val': 8, 'test_id': 8, 'test': 8}
        >>> result.broken
        ()
    """
    if not isinstance(task, Task):
        raise SvibjaxError(f"{task!r} is no task; pass what svibjax.make() returns.")
    count, pictures = check_integer("count", count, 2, MAX_INDEX), check_integer("pictures", pictures, 0, MAX_INDEX)
    family_checks = checks_of(task)
    if plot is not None:
        plot = local_path(plot)
        check_audit_plot_path(plot)
    tasks = {split: _with_split(task, split) for split in task.split_sizes}
    counts = {split: min(count, size) for split, size in task.split_sizes.items()}
    rendered = {split: min(pictures, size) for split, size in counts.items()}
    if questions := sum(question_counts(tasks, count).values()):
        check_integer("count", count, 2, _MOST_WITH_QUESTIONS)
    done, total = 0, sum(counts.values()) + sum(rendered.values()) + questions

    def advance(examples: int) -> None:
        nonlocal done
        done += examples
        if progress:
            progress(done, total)

    checks = tuple(family_checks.check(take_sample(family_checks, tasks, counts, rendered, advance)))
    if questions:
        checks += tuple(check_floors(ask_everything(tasks, count, advance)))
    options = {name: value for name, value in task.options.items() if name != "split"}
    result = Audit(task.id, options, counts, rendered, checks)
    try:
        if plot is not None:
            write_audit_plot(plot, result)
    except SvibjaxError as error:  # a failure to write the plot must not lose the audit's results
        warnings.warn(str(error), SvibjaxWarning, stacklevel=2)
    return result


def _summary(family_checks: AuditChecks, task: Task, scenes: Record) -> Record:
    """Reduce a batch to what the checks read, so that a large sample fits in memory.

    That is its small fields, the arrays that the family's `clues` function computes, and a `digest` of its geometry.
    """
    floats = [name for name, field in scenes.items() if field.dtype.kind == "f"]
    geometry = [name for name in _GEOMETRY if name in scenes] or floats or scenes.keys() - {"index"}
    columns = [scenes[name].reshape(len(scenes.valid), -1) for name in sorted(geometry)]
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in np.hstack(columns))
    small = {name: field for name, field in scenes.items() if field.dtype.kind != "f" or field[0].size <= _MOST_KEPT}
    clues = family_checks.clues(task, scenes) if family_checks.clues else {}
    return Record(small | clues, digest=np.frombuffer(digests, np.int64).reshape(-1, 2))


def _join(records: list[Record]) -> Record:
    return Record({name: np.concatenate([record[name] for record in records]) for name in records[0]})


def _measurements(family_checks: AuditChecks, task: Task, scenes: Record, summary: Record) -> Iterator[Record]:
    """Render scenes in padded batches of one size, and yield their summaries with what `measure_pixels` found."""
    size = max(1, min(_FRAMES_AT_ONCE // family_checks.frames(task), 32) // task.mesh.size) * task.mesh.size
    for start in range(0, len(scenes.valid), size):
        rows = np.arange(start, min(start + size, len(scenes.valid)))
        measured = Record(family_checks.measure_pixels(task, scenes.select(np.resize(rows, size))))
        yield summary.select(rows).replace(**measured.select(slice(len(rows))))


def take_sample(
    family_checks: AuditChecks,
    tasks: dict[str, Task],
    counts: dict[str, int],
    pictures: dict[str, int],
    advance: Callable[[int], object] = int,
) -> AuditSample:
    """Sample the first examples of each split, and render some of them.

    Args:
        family_checks: The family's checks, which say what to measure.
        tasks: The task on each split.
        counts: The number of examples to sample from each split.
        pictures: How many of each split's sampled examples to render.
        advance: Called with the size of each batch that is sampled or rendered, to report progress.
    """
    examples, measurements = {}, []
    for split, task in tasks.items():
        summaries, wanted = [], pictures[split]
        for scenes in sampled_batches(task, counts[split]):
            summaries.append(_summary(family_checks, task, scenes))
            advance(len(scenes.valid))
            for measured in _measurements(family_checks, task, scenes.select(slice(wanted)), summaries[-1]):
                measurements.append(measured)
                wanted -= len(measured.valid)
                advance(len(measured.valid))
        examples[split] = _join(summaries)
    return AuditSample(tasks, examples, _join(measurements) if measurements else None)
