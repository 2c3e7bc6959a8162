"""The commands that make and check data: `preview`, `generate`, `render` and `verify`."""

import datetime
from json import dumps
from pathlib import Path
from typing import Annotated

import tyro
from rich import filesize

import svibjax
from svibjax.cli.flags import NO_FLAGS, Place, TaskFlags, TaskIds
from svibjax.cli.progress import progress_bar
from svibjax.core.errors import SvibjaxError
from svibjax.files.stores import as_path
from svibjax.io.exports import task_to_export
from svibjax.runtime.cluster import ALONE, ClusterFlags, parse_part
from svibjax.tasks.flags import parse_size


def generate(
    task: Annotated[str, tyro.conf.arg(metavar="TASK")],
    /,
    *,
    out: Place,
    count: int | None = None,
    format: str = "native",
    rationale: bool = False,
    shard: Annotated[str | None, tyro.conf.arg(metavar="I/N")] = None,
    dry_run: bool = False,
    json: bool = False,
    flags: TaskFlags = NO_FLAGS,
    cluster: ClusterFlags = ALONE,
) -> None:
    """Export one split of a task to a folder. Repeating the command continues an unfinished export.

    Args:
        task: A task id from `svibjax list`, or a TOML file that defines a world.
        out: The folder for the split, on a disk or at a gs:// or s3:// URL.
        count: The number of examples to write. The default is the whole split.
        format: native, for the benchmark's published layout; parquet; arrayrecord, which is the fastest;
            webdataset; or chat, for training a vision-language model.
        rationale: In the chat format, start each answer with a short reason derived from the scene's geometry.
        shard: Write only part I of N, counted from 0. The parts may run on any machines and at any time.
        dry_run: Estimate the size and the time from a short trial. Nothing is written to --out.
        json: Print the summary as JSON.
    """
    part, options = None if shard is None else parse_part("--shard", shard), flags.options(task)
    if part and cluster.is_set:
        raise SvibjaxError(
            "--shard is for jobs that run apart, and processes that join share the work themselves; give one."
        )
    # Make the task first, so that a bad option is reported without waiting for the other processes.
    made = task_to_export(task, as_path(out), **options)
    cluster.join()
    if dry_run:
        cost = svibjax.estimate_export(made, format=format, rationale=rationale, count=count, shard=part)
        text = f"{cost.examples:,} examples of {cost.task} would take about {filesize.decimal(cost.bytes)}"
        duration = datetime.timedelta(seconds=round(cost.seconds))
        print(dumps(vars(cost) | {"out": str(as_path(out))}) if json else f"{text} and {duration} here.")
        return
    with progress_bar(made.id) as progress:
        done = svibjax.export(made, out, format=format, rationale=rationale, count=count, shard=part, progress=progress)
    notes = f"; {done.kept:,} were there already" * bool(done.kept)
    notes += f"; {done.remaining:,} remain for other shards" * bool(done.remaining)
    text = f"Wrote {done.written:,} examples of {done.task} to {done.out} in {done.seconds:.1f} s, with compilation"
    print(dumps(vars(done)) if json else f"{text}{notes}.")


def preview(tasks: TaskIds, /, *, out: Path, count: int = 8, flags: TaskFlags = NO_FLAGS) -> None:
    """Draw the first examples of one or more tasks on a labelled contact sheet, with a GIF of each task's clips.

    Args:
        tasks: Task ids from `svibjax list`, or TOML files that define worlds.
        out: The PNG file to write. GIFs go beside it. An existing file is replaced only if it is an earlier preview.
        count: The number of examples to draw from each task.
    """
    sheet = svibjax.preview([svibjax.make(task, **flags.options(task)) for task in tasks], count=count, out=out)
    print(*(f"Wrote {path}" for path in sheet.info["files"]), sep="\n")


def render(
    folder: Path,
    /,
    *,
    out: Path,
    quality: str = "default",
    image_size: Annotated[str, tyro.conf.arg(metavar="P|HxW")] = "128",
) -> None:
    """Render the SVIB scene files in a folder, each as an image and a mask at the same relative path.

    Args:
        folder: A folder that holds source.json and target.json files, at any depth.
        out: A new or empty folder, or one that this command wrote from the same scenes.
        quality: The rendering quality: default or high.
        image_size: The side of a square image in pixels, or its height and width, such as 96x128.
    """
    with progress_bar("Rendering") as progress:
        total = svibjax.render_svib(folder, out, quality=quality, image_size=parse_size(image_size), progress=progress)
    print(f"Rendered {total:,} scenes to {out}.")


def verify(folder: Place, /, *, json: bool = False) -> int:
    """Check an export's files against their checksums, and list each one that is missing, truncated or altered.

    The exit status is 1 if there is such a file.

    Args:
        folder: A folder that `svibjax generate` wrote.
        json: Print the result as JSON.
    """
    with progress_bar("Verifying") as progress:
        found = svibjax.verify(folder, progress=progress)
    if json:
        print(dumps(vars(found) | {"faults": [fault._asdict() for fault in found.faults]}, indent=2))
    elif found.faults:
        print(*(f"{path}: {problem}" for path, problem in found.faults), sep="\n")
        print(
            f"Faults in {folder}: {len(found.faults):,}. Delete any altered file, and run its generate command again."
        )
    else:
        print(f"{folder} is whole: {found.examples:,} examples of {found.task}, in {found.files:,} files.")
    return 0 if found else 1
