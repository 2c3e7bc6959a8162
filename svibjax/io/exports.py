"""Export a split: render the examples that its folder still lacks, and hand them to a writer.

Examples are written in units. A unit is a single example in the native format, which is the layout in which the
benchmark was published, and one data file in the other formats. Each finished unit gets a receipt: a small file that
lists the unit's files with their checksums. A shard is the part of the export that one of several jobs writes.
"""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import jax

from svibjax.core.background import Background, cores
from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.types import Document, PathLike, Progress
from svibjax.files.definitions import names_a_file
from svibjax.files.output import reporting_disk_errors
from svibjax.files.stores import StoreError, as_path, each_in, is_remote, reporting_store_errors
from svibjax.io import array_records
from svibjax.io.manifest import LAYOUTS, MANIFEST, MAX_COUNT, Claim, claiming, read_export
from svibjax.io.plain import layout_of
from svibjax.io.receipts import FINISHED, Receipt, find_receipt, receipt_starts, stamp_file, write_receipt
from svibjax.io.writers import (
    ArrayRecordWriter,
    ChatWriter,
    NativeWriter,
    ParquetWriter,
    RationaleWriter,
    WebDatasetWriter,
    Writer,
    unit_for,
)
from svibjax.registry import TaskName, as_task, family_of, make, questioning_of
from svibjax.tasks.batching import batch_size_for, rendered_parts
from svibjax.tasks.task import Task, on_this_host, remake

_TRIAL_SECONDS = 3.0
_BATCHES_WAITING = 2
_UPLOADS_AT_ONCE = 32
_PIXEL_OPTIONS = ("image_size", "quality", "frames")

# (I, N): part I of N, counted from 0.
Shard = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Exported:
    """What a call of `export` did.

    Attributes:
        task: The task's id.
        out: The export's folder.
        written: The number of examples that this call wrote.
        kept: The number of this shard's examples that were in the folder already.
        remaining: The number of examples that other shards have yet to write. It is 0 once the export is finished.
        seconds: The time that the call took, including compilation.
    """

    task: str
    out: str
    written: int
    kept: int
    remaining: int
    seconds: float


@dataclasses.dataclass(frozen=True)
class ExportCost:
    """The estimated cost of an export, or of one shard of it, on this machine.

    Attributes:
        task: The task's id.
        examples: The number of examples that would be written.
        bytes: Their size on disk.
        seconds: The time to write them, including compilation.
    """

    task: str
    examples: int
    bytes: int
    seconds: float


class _Format(NamedTuple):
    """An export's file format, which is one of `LAYOUTS`, and whether a chat's answers start with a reason."""

    name: str
    has_rationale: bool

    def writer(self, task: Task, out: Path, unit: int, count: int, stack: contextlib.ExitStack) -> Writer:
        if self.name == "native":
            return NativeWriter(task, out)
        if self.name == "arrayrecord":
            return ArrayRecordWriter(task, out, unit, count, stack)
        if self.name == "webdataset":
            return WebDatasetWriter(task, out, unit, count, stack)
        kind = ParquetWriter if self.name == "parquet" else RationaleWriter if self.has_rationale else ChatWriter
        return kind(task, out, unit, count, stack)


def _recipe(task: Task, layout: _Format) -> Document:
    """Collect all that determines an export's files. A folder can be continued only with an equal recipe."""
    names = (*_PIXEL_OPTIONS, *(["image_format"] if layout.name == "native" else []))
    pixels = {name: task.options[name] for name in names if name in task.options}
    recipe = {"command": "generate", "task": task.id, "task_version": task.version, "layout": layout.name}
    return recipe | task.identity | pixels | ({"rationale": True} if layout.has_rationale else {})


def _batch_size(task: Task, layout: _Format) -> int:
    """Choose how many examples to render at once.

    ArrayRecord gets batches of twice the usual memory. It encodes no PNGs, so the fixed cost of a batch is a larger
    share of its time.
    """
    memory_factor = 2 if layout.name == "arrayrecord" else 1
    return batch_size_for(task.options["image_size"], task.frames_per_example, memory_factor)


def share_of(count: int, unit: int, shard: Shard) -> range:
    """The indices that one shard writes, in an export of `count` examples with `unit` examples to a unit.

    Each shard gets an even share of whole units, so that no two shards share a file.
    """
    (number, shards), units = shard, -(-count // unit)
    return range(units * number // shards * unit, min(units * (number + 1) // shards * unit, count))


def _missing_runs(out: Path, examples: range, unit: int) -> list[range]:
    """Find the ranges of examples to write: units that lack a receipt, or have a file missing or of the wrong size."""
    starts = examples[::unit]
    present = [start for start in receipt_starts(out) if start in starts]

    def is_whole(start: int) -> bool:
        receipt = find_receipt(out, start)
        return receipt is not None and receipt.count >= min(unit, examples.stop - start) and receipt.is_on_disk(out)

    whole = list(itertools.compress(present, each_in(out, is_whole, present)))
    gaps = map(range, [examples.start, *(start + unit for start in whole)], [*whole, examples.stop])
    return [gap for gap in gaps if gap]


def _write(
    task: Task, writer: Writer, runs: Sequence[range], batch_size: int, threads: int, advance: Callable[[int], object]
) -> None:
    """Render and write the examples in `runs`, and call `advance` with the size of each batch that has been written.

    The work is a pipeline: this thread renders, a pool of threads encodes, and one more thread writes in order. The
    compressors release the GIL, so these stages overlap.
    """

    def add(jobs: list[tuple[list[int], Future[list[Document]]]]) -> None:
        for indices, job in jobs:
            for index, prepared in zip(indices, job.result(), strict=True):
                writer.add(index, prepared)

    pending_sizes: collections.deque[int] = collections.deque()
    size = -(-batch_size // threads)
    with ThreadPoolExecutor(threads) as pool, Background(_BATCHES_WAITING) as adding:
        for parts in rendered_parts(task, itertools.chain(*runs), batch_size, outputs=writer.outputs):
            cuts = [
                (part_indices, part, slice(at, at + size))
                for part_indices, part in parts
                for at in range(0, len(part_indices), size)
            ]
            jobs = [
                (part_indices[cut], pool.submit(writer.prepare_all, part_indices[cut], part.select(cut)))
                for part_indices, part, cut in cuts
            ]
            adding.submit(functools.partial(add, jobs))
            pending_sizes.append(sum(len(part_indices) for part_indices, _ in parts))
            if len(pending_sizes) > _BATCHES_WAITING:
                advance(pending_sizes.popleft())
    writer.flush()
    if pending_sizes:
        advance(sum(pending_sizes))


def _stored_count(out: Path) -> int:
    """One more than the index of the last example that has a receipt, or 0 if that receipt is missing or damaged."""
    last = receipt_starts(out)[-1:]
    return last[0] + receipt.count if last and (receipt := find_receipt(out, last[0])) else 0


def _finish(claim: Claim, writer: Writer, unit: int, count: int, has_changed: bool) -> int:
    """Return the number of examples still missing. If none is, mark the export as finished.

    Before that mark come the files that describe the whole export, from `Writer.write_tables`.
    """
    out = claim.folder
    with claim.alone():
        starts = range(0, count, unit)
        remaining = count - sum(min(unit, count - start) for start in receipt_starts(out) if start in starts)
        remaining = remaining or max(count - _stored_count(out), 0)
        finished = find_receipt(out, FINISHED)
        if not remaining and (has_changed or not finished or finished.count != count or not finished.is_on_disk(out)):
            names = [*writer.write_tables(), MANIFEST]
            write_receipt(out, FINISHED, Receipt(count, {name: stamp_file(out / name) for name in names}), durable=True)
    return remaining


def _fill(task: Task, layout: _Format, out: Path, count: int, shard: Shard, progress: Progress | None) -> Exported:
    """Claim the folder, write this shard's missing examples, and finish the export if it is then complete."""
    started = time.perf_counter()
    with claiming(out, _recipe(task, layout)) as claim, reporting_disk_errors(out), contextlib.ExitStack() as stack:
        with claim.alone():
            stored = read_export(out) if (out / MANIFEST).exists() else None
            unit = stored.unit if stored else unit_for(task, layout.name)
            assigned = share_of(count, unit, shard)
            total = max(count, stored.count if stored and not stored.has_receipts else _stored_count(out))
            # A data file that is written again must keep any rows that it had beyond `count`.
            assigned = range(
                assigned.start, min(-(-assigned.stop // unit) * unit, total) if assigned else assigned.stop
            )
            claim.reserve(assigned)
            names = {"vocabulary": task.vocabulary, "codes": task.codes}
            claim.record({"options": task.options, "unit": unit, **names}, count=total)
        writer = layout.writer(task, out, unit, total, stack)
        runs = _missing_runs(out, assigned, unit)
        written, done = sum(map(len, runs)), 0

        def advance(examples: int) -> None:
            nonlocal done
            done += examples
            if progress:
                progress(done, written)

        # A native example is many small files, and each upload mostly waits for the store, so more threads help.
        threads = max(cores(), _UPLOADS_AT_ONCE * (is_remote(out) and layout.name == "native"))
        _write(task, writer, runs, _batch_size(task, layout), threads, advance)
        remaining = _finish(claim, writer, unit, total, written > 0)
    return Exported(task.id, str(out), written, len(assigned) - written, remaining, time.perf_counter() - started)


def _stored_world(name: TaskName, out: Path, options: Document) -> Task | None:
    """Rebuild the task of an export of a user-defined world from the definition stored in `out`.

    This lets the export continue after the world's TOML file is gone. Returns None if `out` holds no such export, or if
    `name` is neither its task id nor a file. A file that now defines another world is refused.
    """
    try:
        with reporting_store_errors(out):
            stored = read_export(out)
    except StoreError:
        raise
    except SvibjaxError:
        return None
    is_its_id = isinstance(name, str) and name.casefold() == stored.task_id.casefold()
    if not stored.options.get("definition") or not (is_its_id or names_a_file(name)):
        return None
    stored_world = make(stored.task_id, **{"definition": stored.options["definition"]} | options)
    if (
        is_its_id
        or not os.path.lexists(Path(str(name)).expanduser())
        or make(name, **options).fingerprint == stored_world.fingerprint
    ):
        return stored_world
    raise SvibjaxError(
        f"{out} holds another world or rule than {name} now defines, and nothing was written; to continue the "
        f"export as it began, name {stored_world.id} in place of the file, or else choose another folder with --out."
    )


def task_to_export(task: Task | TaskName, out: Path | None, **options: object) -> Task:
    """Make the task that an export writes. A task given by id or file gets its family's `export_size` by default."""
    if isinstance(task, Task):
        return as_task(task, **options)
    made = (_stored_world(task, out, options) if out else None) or make(task, **options)
    return made if "image_size" in options else remake(made, image_size=family_of(made).export_size)


def check_shard(shard: Shard) -> Shard:
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise SvibjaxError(f"shard is {shard!r}; give (I, N) for part I of N, such as (0, 4).")
    shards = check_integer("The number of shards", shard[1], 1, MAX_COUNT)
    return check_integer("The shard", shard[0], 0, shards - 1), shards


def _checked_arguments(
    task: Task, format: str, rationale: bool, count: int | None, shard: Shard | None
) -> tuple[Task, _Format, int, Shard]:
    """Validate the arguments of an export, and return the task, format, count and shard.

    The task is moved to this host's devices, so that rendering never waits for another process.
    """
    task.check_current()
    layout = _Format(match_name("format", format, LAYOUTS), bool(rationale))
    if layout.name == "chat":
        questioning_of(task)
    elif rationale:
        raise SvibjaxError(f"A rationale is part of a chat's answer, and the format is {format}; add --format chat.")
    if layout.name == "native" and (check_task := layout_of(task).check_task):
        check_task(task)
    if layout.name == "arrayrecord":
        array_records.library()
    count = len(task) if count is None else check_integer("count", count, 1, MAX_COUNT)
    if shard is None:
        shard = (jax.process_index(), jax.process_count()) if task.mesh.is_multi_process else (0, 1)
    return on_this_host(task), layout, count, check_shard(shard)


def export(
    task: Task | TaskName,
    out: PathLike,
    *,
    format: str = "native",
    rationale: bool = False,
    count: int | None = None,
    shard: Shard | None = None,
    progress: Progress | None = None,
    **options: object,
) -> Exported:
    """Write one split of a task to a folder.

    Repeating a call continues an unfinished export, and a larger `count` extends a finished one.

    Args:
        task: A task, or anything that `make` takes. A task object keeps its own image size. A task given by id or
            definition gets the size at which its family is exported by default, unless `image_size` is given.
        out: A new or empty folder, or one that holds part of the same export. It may be a gs:// or s3:// URL.
        format: "native" for the benchmark's published layout; "parquet"; "arrayrecord", which is the fastest;
            "webdataset"; or "chat", which holds questions and answers for training a vision-language model.
        rationale: In the chat format, start each answer with a short reason derived from the scene's geometry.
        count: The number of examples to write. The default is the whole split.
        shard: (I, N) writes only part I of N, counted from 0. The parts may run on any machines and at any time. After
            `jax.distributed.initialize()`, each process writes its own part by default.
        progress: Called with the number of examples written so far and the number that this call will write.
        **options: Options for `make`, such as `split` and `image_size`.

    Returns:
        How many examples were `written` by this call, `kept` from earlier calls and are `remaining` for other shards,
            with the `task` id, the folder `out` and the `seconds` taken.

    Raises:
        SvibjaxError: If the folder holds anything else, in which case it is left unchanged, or if the disk is full.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> svibjax.export(task, "train", format="parquet", count=8).written
        8
        >>> svibjax.export(task, "train", format="parquet", count=8).kept  # nothing is written twice
        8
        >>> svibjax.load("train")[0].source.shape
        (32, 32, 3)
    """
    out = as_path(out)
    made, layout, count, shard = _checked_arguments(
        task_to_export(task, out, **options), format, rationale, count, shard
    )
    return _fill(made, layout, out, count, shard, progress)


def estimate_export(
    task: Task | TaskName,
    *,
    format: str = "native",
    rationale: bool = False,
    count: int | None = None,
    shard: Shard | None = None,
    **options: object,
) -> ExportCost:
    """Estimate the size and time of an export on this machine, by writing short trials to a temporary folder.

    Each trial is three times as long as the one before, until one takes three seconds or covers the whole export. The
    first trial includes compilation, which the estimate counts once.

    Args:
        task: A task, or anything that `make` takes, as for `export`.
        format: "native", "parquet", "arrayrecord", "webdataset" or "chat".
        rationale: In the chat format, start each answer with a short reason.
        count: The number of examples in the export. The default is the whole split.
        shard: (I, N) estimates only part I of N, counted from 0.
        **options: Options for `make`, such as `split` and `image_size`.

    Returns:
        The `task` id, the number of `examples`, and the `bytes` and `seconds` that they would take.

    Examples:
        >>> import svibjax
        >>> cost = svibjax.estimate_export("svib/dsprites/S-A", format="parquet", count=8, image_size=32)
        >>> cost.examples, cost.bytes > 0
        (8, True)
    """
    task, layout, count, shard = _checked_arguments(
        task_to_export(task, None, **options), format, rationale, count, shard
    )
    if not (count := len(share_of(count, unit_for(task, layout.name), shard))):
        return ExportCost(task.id, 0, 0, 0)
    size, trials = _batch_size(task, layout), []  # type: ignore[var-annotated]
    while len(trials) < 2 or (trials[-1][1] < _TRIAL_SECONDS and trials[-1][0] < count):
        examples, started = min(count, size * 3 ** len(trials)), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            _fill(task, layout, Path(folder), examples, (0, 1), None)
            seconds = time.perf_counter() - started
            files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != MANIFEST]
            trials.append((examples, seconds, sum(path.stat().st_size for path in files)))
    (first, first_seconds, _), (examples, seconds, stored) = trials[0], trials[-1]
    start_up = max(first_seconds - seconds * first / examples, 0)
    return ExportCost(task.id, count, round(stored * count / examples), start_up + seconds * count / examples)
