"""Render the examples that an export still lacks, and store them."""

import contextlib
import dataclasses
import itertools
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax

from svibjax.cli.options import batch_size_for, progress_bar, rendered_examples
from svibjax.core.task import Task
from svibjax.formats.manifest import MANIFEST, Claim, claiming, read_export
from svibjax.formats.output import reporting_disk_errors
from svibjax.formats.receipts import FINISHED, Receipt, find_receipt, receipt_starts, stamp_file, write_receipt
from svibjax.formats.stores import NativeStore, ParquetStore, Store, unit_for
from svibjax.registry import native_format

_TRIAL_SECONDS = 3.0


@dataclasses.dataclass(frozen=True)
class Outcome:
    written: int
    kept: int
    remaining: int  # for the other shards


def _recipe(task: Task, layout: str) -> dict[str, Any]:
    pixels = {name: task.options[name] for name in ("image_size", "quality", "frames") if name in task.options}
    recipe = {"command": "generate", "task": task.id, "task_version": task.version, "layout": layout}
    return recipe | task.identity | pixels


def _batch_size(task: Task, count: int) -> int:
    return batch_size_for(task.options["image_size"], count, task.frames_per_example)


def share_of(count: int, unit: int, shard: tuple[int, int]) -> range:
    """A shard's examples: a run of whole units."""
    (number, shards), units = shard, -(-count // unit)
    return range(units * number // shards * unit, min(units * (number + 1) // shards * unit, count))


def _lacking(out: Path, examples: range, unit: int) -> list[range]:
    """The runs of units that have no receipt, or whose files are gone or of the wrong size."""
    runs: list[range] = []
    present = set(receipt_starts(out))
    for start in examples[::unit]:
        stop, receipt = min(start + unit, examples.stop), find_receipt(out, start) if start in present else None
        if receipt is None or receipt.count < stop - start or not receipt.is_on_disk(out):
            runs.append(range(runs.pop().start if runs and runs[-1].stop == start else start, stop))
    return runs


def _write(task: Task, store: Store, runs: Sequence[range], batch_size: int, advance: Callable[[], Any]) -> None:
    # Pillow releases the interpreter lock as it compresses, so threads encode one batch while the next renders.
    with ThreadPoolExecutor(jax.local_device_count("cpu") + 1) as pool:
        encoding: list[tuple[int, Future[Any]]] = []
        batches = rendered_examples(task, itertools.chain(*runs), batch_size, outputs=store.outputs)
        for examples in itertools.chain(batches, [[]]):
            finishing, encoding = encoding, [(example[0], pool.submit(store.prepare, *example)) for example in examples]
            for index, job in finishing:
                store.add(index, job.result())
                advance()


def _held_count(out: Path) -> int:
    """Just past the last example that has a receipt."""
    last = receipt_starts(out)[-1:]
    return last[0] + receipt.count if last and (receipt := find_receipt(out, last[0])) else 0


def _finish(claim: Claim, store: Store, unit: int, count: int, has_changed: bool) -> int:
    """Write the tables if no example is left to write, and give the number that are."""
    out = claim.folder
    with claim.alone():
        present = set(receipt_starts(out))
        remaining = sum(min(unit, count - start) for start in range(0, count, unit) if start not in present)
        remaining = remaining or max(count - _held_count(out), 0)
        finished = find_receipt(out, FINISHED)
        if not remaining and (has_changed or not finished or finished.count != count or not finished.is_on_disk(out)):
            names = [*store.write_tables(), MANIFEST]
            write_receipt(out, FINISHED, Receipt(count, {name: stamp_file(out / name) for name in names}), durable=True)
    return remaining


def export(
    task: Task, layout: str, out: Path, count: int, shard: tuple[int, int], batch_size: int | None = None
) -> Outcome:
    native = native_format(task.id)
    with claiming(out, _recipe(task, layout)) as claim, reporting_disk_errors(out), contextlib.ExitStack() as stack:
        with claim.alone():
            held = read_export(out) if (out / MANIFEST).exists() else None
            unit = held.unit if held else unit_for(task, layout)
            own = share_of(count, unit, shard)
            total = max(count, held.count if held and not held.has_receipts else _held_count(out))
            # A Parquet file that is written again keeps the rows that it had past `count`.
            own = range(own.start, min(-(-own.stop // unit) * unit, total) if own else own.stop)
            claim.reserve(own)
            claim.record({"options": task.options, "unit": unit, "vocabulary": task.vocabulary}, count=total)
        store: Store = (
            NativeStore(task, native, out)
            if layout == "native"
            else ParquetStore(task, native, out, unit, total, stack)
        )
        runs = _lacking(out, own, unit)
        written = sum(map(len, runs))
        with progress_bar() as progress:
            bar = progress.add_task(task.id, total=written)
            _write(task, store, runs, batch_size or _batch_size(task, len(own)), lambda: progress.advance(bar))
        return Outcome(written, len(own) - written, _finish(claim, store, unit, total, written > 0))


def estimate(task: Task, layout: str, count: int) -> dict[str, float]:
    """The bytes and seconds of `count` examples, from ever longer trial exports, of which the first compiles."""
    size, trials = _batch_size(task, count), []  # type: ignore[var-annotated]
    while len(trials) < 2 or (trials[-1][1] < _TRIAL_SECONDS and trials[-1][0] < count):
        examples, started = min(count, size * 3 ** len(trials)), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            export(task, layout, Path(folder), examples, (0, 1), size)
            seconds = time.perf_counter() - started
            files = [path for path in Path(folder).rglob("*") if path.is_file() and path.name != MANIFEST]
            trials.append((examples, seconds, sum(path.stat().st_size for path in files)))
    (first, first_seconds, _), (examples, seconds, stored) = trials[0], trials[-1]
    start_up = max(first_seconds - seconds * first / examples, 0)
    return {"bytes": round(stored * count / examples), "seconds": start_up + seconds * count / examples}
