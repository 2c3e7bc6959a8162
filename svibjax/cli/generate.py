"""`svibjax generate`."""

import dataclasses
import datetime
import os
import time
from json import dumps
from pathlib import Path
from typing import Annotated

import jax
import tyro
from rich import filesize

from svibjax.cli.cluster import ALONE, ClusterFlags, parse_part
from svibjax.cli.exporting import estimate, export, share_of
from svibjax.cli.options import DEFAULT_FLAGS, TaskFlags
from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.task import Task
from svibjax.formats.manifest import LAYOUTS, MAX_COUNT
from svibjax.formats.stores import unit_for
from svibjax.formats.svib_definition import names_a_file, stored_definition
from svibjax.registry import make, native_format
from svibjax.tasks.svib.definitions import is_own_id


def _own_task(task: str, out: Path, flags: TaskFlags, size: int) -> Task | None:
    """The task of an own world's export in `out`, which goes on by its stored definition if the file has gone."""
    if (stored := stored_definition(out)) is None or not (is_own_id(task) or names_a_file(task)):
        return None
    held = flags.make(stored.task_id, image_size=size, definition=stored.definition.document)
    is_gone = names_a_file(task) and not os.path.lexists(Path(task).expanduser())
    if not is_gone and task != held.id and flags.make(task).fingerprint != held.fingerprint:
        raise SvibjaxError(
            f"{out} holds another world or rule than {task} now defines, and nothing was written; to continue the "
            f"export as it began, name {held.id} in place of the file, or else choose another folder with --out."
        )
    return held


def generate(
    task: Annotated[str, tyro.conf.arg(metavar="TASK")],
    /,
    *,
    out: Path,
    count: int | None = None,
    format: str = "native",
    shard: Annotated[str | None, tyro.conf.arg(metavar="I/N")] = None,
    dry_run: bool = False,
    json: bool = False,
    flags: TaskFlags = DEFAULT_FLAGS,
    cluster: ClusterFlags = ALONE,
) -> None:
    """Write one split to a folder. The same command continues an unfinished run.

    Args:
        task: A task id from `svibjax list`, or a TOML file that defines a world.
        out: The split's folder.
        count: Examples to write; the whole split by default.
        format: native, the published layout; or parquet.
        shard: Write only part I of N, counted from 0. The parts may run anywhere and at any time.
        dry_run: Print the expected size and time from a short trial, and leave the folder alone.
        json: Print the summary as JSON.
    """
    layout, part = match_name("format", format, LAYOUTS), parse_part("--shard", "0/1" if shard is None else shard)
    if shard is not None and cluster.is_set:
        raise SvibjaxError(
            "--shard is for jobs that run apart, and processes that join share the work themselves; give one."
        )
    size, out = native_format(task).IMAGE_SIZE, out.expanduser()
    # Checked before waiting for other processes.
    made = _own_task(task, out, flags, size) or flags.make(task, image_size=size)
    count = len(made) if count is None else check_integer("--count", count, 1, MAX_COUNT)
    if cluster.is_set:
        made, part = make(made.id, **made.options, mesh=cluster.join()), (jax.process_index(), jax.process_count())
    report = {"task": made.id, "out": str(out)}

    if dry_run:
        share = len(share_of(count, unit_for(made, layout), part))
        cost = estimate(made, layout, share) if share else {"bytes": 0, "seconds": 0}
        text = f"{share:,} examples of {made.id} would take about {filesize.decimal(int(cost['bytes']))}"
        duration = datetime.timedelta(seconds=round(cost["seconds"]))
        print(dumps(report | {"examples": share} | cost) if json else f"{text} and {duration} here.")
        return
    started = time.perf_counter()
    outcome = export(made, layout, out, count, part)
    seconds = time.perf_counter() - started
    if json:
        print(dumps(report | dataclasses.asdict(outcome) | {"seconds": seconds}))
    else:
        notes = f"; {outcome.kept:,} were there already" * bool(outcome.kept)
        notes += f"; {outcome.remaining:,} remain for other shards" * bool(outcome.remaining)
        print(f"Wrote {outcome.written:,} examples of {made.id} to {out} in {seconds:.1f} s, with compilation{notes}.")
