"""`svibjax benchmark` and `svibjax compare`."""

import datetime
import re
import sys
from json import dumps
from pathlib import Path
from typing import Annotated

import jax
import tyro
from rich import filesize

import svibjax
from svibjax.cli.flags import Place
from svibjax.cli.progress import progress_bar
from svibjax.core.errors import SvibjaxError
from svibjax.core.torch_bridge import share_gpu_memory
from svibjax.core.types import Document
from svibjax.files.stores import as_path
from svibjax.runtime.cluster import ALONE, ClusterFlags, parse_part


def _seeds(texts: tuple[str, ...]) -> int | list[int]:
    """Parse --seeds: a single number is how many seeds to run, and anything with a comma or a space is a list."""
    text = ",".join(texts)
    words = text.replace(",", " ").split()
    if not words or not all(re.fullmatch(r"[0-9]{1,20}", word) for word in words):
        raise SvibjaxError(f"--seeds is {text!r}; give how many, such as 3, or list them, such as 0,1,2.")
    # Zero seeds would be no work, so a lone 0 means the seed 0.
    return list(map(int, words)) if "," in text or len(words) > 1 or not int(words[0]) else int(words[0])


def benchmark(
    suite: Annotated[str, tyro.conf.arg(metavar="SUITE")],
    /,
    *,
    out: Place,
    model: str | None = None,
    fit: str | None = None,
    seeds: Annotated[tuple[str, ...], tyro.conf.arg(metavar="N|A,B,...")] = ("1",),
    preset: str = "small",
    tasks: str | None = None,
    data: Path | None = None,
    count: int | None = None,
    lpips: Path | None = None,
    no_pixels: bool = False,
    oracle: bool = False,
    shard: Annotated[str | None, tyro.conf.arg(metavar="I/N")] = None,
    dry_run: bool = False,
    json: bool = False,
    cluster: ClusterFlags = ALONE,
) -> int:
    """Train and score models on each task of a suite, and write the results as tables and a plot.

    Each cell is one model on one task with one seed. Repeating the command continues with the unfinished cells. The
    exit status is 1 if a cell fails.

    Args:
        suite: svib, stupd, vsr, motion, dynamics, movi, violations or smoke; or a suite's TOML file.
        model: A baseline's name, or module:function for your own Flax model. Separate several with commas.
        fit: module:function for a function fit(task, seed) that trains a model in any framework, and returns a predict.
        out: The folder for the runs and the results, on a disk or at a gs:// or s3:// URL.
        seeds: The number of seeds, counted from 0, or a list such as 3,4. To run only the seed 7, write "7,".
        preset: The size of the models and the length of training: tiny, small or paper.
        tasks: Run only the tasks whose id matches one of these comma-separated patterns, such as svib/clevr/*.
        data: The folder of SVIB's published files, to train and score on those as the paper does.
        count: The number of examples of each split to score, in place of the suite's number.
        lpips: A file of LPIPS weights, for the models that predict images.
        no_pixels: Render no images for your own model. This implies --oracle.
        oracle: Give your own model true factors or geometry. The tables say so.
        shard: Run only every Nth cell, starting from cell I, counted from 0.
            The shards may run on any machines and at any time.
        dry_run: List the cells, and estimate their time and size from short trials. Nothing is written to --out.
        json: Print the results as JSON.
    """
    options: Document = {"model": model, "out": out, "seeds": _seeds(seeds), "preset": preset, "tasks": tasks}
    options |= {
        "data": data,
        "count": count,
        "lpips": lpips,
        "pixels": not no_pixels,
        "oracle": oracle,
        "shard": None if shard is None else parse_part("--shard", shard),
    }
    folder = as_path(out)  # a bad path is reported without waiting for the other processes
    if fit or ":" in (model or ""):
        sys.path.append(str(Path.cwd()))
    if fit and dry_run:
        raise SvibjaxError("--dry-run cannot time a few steps of a --fit; leave one of them out.")
    if fit:
        share_gpu_memory()
    cluster.join(trains=not dry_run)
    if dry_run:
        cost = svibjax.estimate_benchmark(suite, **options)
        duration = datetime.timedelta(seconds=round(cost.seconds))
        text = f"{len(cost.cells):,} cells would take about {duration} here, and {filesize.decimal(cost.bytes)}"
        text += f"; {len(cost.finished):,} are finished." if cost.finished else "."
        if jax.process_index() == 0:
            print(dumps(vars(cost)) if json else "\n".join([*cost.cells, text]))
        return 0
    with progress_bar("Starting") as progress:
        results = svibjax.benchmark(suite, fit=fit, progress=progress, **options)
    if jax.process_index() == 0:
        print(dumps(results.document, indent=2) if json else f"{results}\n\nResults: {folder}")
    return 0 if results else 1


def compare(
    folders: Annotated[tuple[str, ...], tyro.conf.arg(metavar="DIR ...")],
    /,
    *,
    out: Place | None = None,
    json: bool = False,
) -> None:
    """Combine the results of several benchmarks in one table.

    Args:
        folders: The --out folders of `svibjax benchmark`.
        out: A folder in which to write the tables and the plot. It must be new, empty or an earlier comparison.
        json: Print the results as JSON.
    """
    results = svibjax.compare(folders, out=out)
    print(dumps(results.document, indent=2) if json else results)
