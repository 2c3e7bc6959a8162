"""Run the cells of a suite, and collect their results. A cell is one model on one task with one seed."""

import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from svibjax.baselines.training.loop import DivergedError
from svibjax.core.errors import SvibjaxError, warning_once
from svibjax.core.torch_bridge import share_gpu_memory, torch_ranks
from svibjax.core.types import PathLike
from svibjax.files.stores import StoreError, as_path, reporting_store_errors
from svibjax.io.exports import Shard
from svibjax.io.receipts import write_sealed
from svibjax.suites.cells import Cell, Fits, Models
from svibjax.suites.definitions import SuiteLike
from svibjax.suites.documents import CellResult
from svibjax.suites.folders import alone_in, check_folder, claim, read_cells
from svibjax.suites.functions import FitFunction
from svibjax.suites.jobs import Job, make_job
from svibjax.suites.results import is_finished, rows_of, title_of
from svibjax.suites.tables import Results, write_results
from svibjax.suites.training import Status, is_first_process, run_cell

CellProgress = Callable[[int, int, str], object]
"""Called with the number of cells done, their total, and a line of status for the current cell."""


def _place_in_fit(error: Exception, function: FitFunction) -> str:
    """Say at which line of the file that defines `function` an error arose, since its traceback is not shown."""
    code = getattr(getattr(function.function, "func", function.function), "__code__", None)
    frames = [each for each in traceback.extract_tb(error.__traceback__) if code and each.filename == code.co_filename]
    return f" (in {frames[-1].name}, line {frames[-1].lineno})" if frames else ""


def _attempt(job: Job, cell: Cell, out: Path, report: Status) -> CellResult:
    """Run a cell, and return its result or its error, so that one failure does not stop the others.

    An object store's error is raised instead. In a multi-host job, every error is raised, since it may have hit only
    one process. The exception there is a diverged loss, which all processes see.
    """
    described: CellResult = {
        **cell.document,
        "count": job.count_for(cell),
        "lpips": job.lpips is not None,
        "source": cell.contender.source,
    }
    try:
        return described | run_cell(job, cell, out, report)
    except StoreError:
        raise
    except Exception as error:  # a user's model may raise anything
        if (jax.process_count() > 1 or torch_ranks()[1] > 1) and not isinstance(error, DivergedError):
            raise
        cause = str(error) if isinstance(error, SvibjaxError) else f"{type(error).__name__}: {error}"
        place = _place_in_fit(error, model) if isinstance(model := cell.contender.model, FitFunction) else ""
        return described | {"error": " ".join(cause.split())[:1000] + place}


def _results(job: Job, stored: dict[str, CellResult | None], errors: dict[str, str]) -> Results:
    """Collect the results of the folder's `stored` cells, with this job's cells first.

    `errors` has the error of each finished cell that could not be scored again, by the cell's name.
    """
    order = [*(cell.name for cell in job.cells), *stored]
    held = {name: cell for name in order if (cell := stored.get(name))}
    cells = tuple(CellResult({"name": name, **cell}) for name, cell in held.items() if is_finished(cell))
    failed = {cell.name: held[cell.name]["error"] for cell in job.cells if "error" in held.get(cell.name, {})}
    waiting = tuple(cell.name for cell in job.cells if cell.name not in held)
    return Results(title_of(job.settings), rows_of(cells), cells, failed | errors, waiting)


def _report(job: Job, out: Path, errors: dict[str, str]) -> Results:
    """Write the tables, and repeat until they include every cell, since other shards may finish cells meanwhile."""
    with alone_in(out):
        written, stored = None, read_cells(out)
        while stored != written:
            write_results(_results(job, stored, errors), out)
            written, stored = stored, read_cells(out)
    return _results(job, stored, errors)


def _barrier() -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("benchmark")
    if torch_ranks()[1] > 1:
        sys.modules["torch.distributed"].barrier()


@warning_once()
def benchmark(
    suite: SuiteLike,
    *,
    model: Models | None = None,
    fit: Fits | None = None,
    out: PathLike,
    seeds: int | Iterable[int] = 1,
    preset: str = "small",
    tasks: str | None = None,
    data: PathLike | None = None,
    count: int | None = None,
    lpips: PathLike | None = None,
    pixels: bool = True,
    oracle: bool = False,
    shard: Shard | None = None,
    progress: CellProgress | None = None,
) -> Results:
    """Train and score models on each task of a suite, and write the results as tables and a plot.

    The work is divided into cells, each of which is one model on one task with one seed. Repeating a call continues
    with the unfinished cells. If a cell fails, it is listed in the result's `failed`, and the others still run.

    Args:
        suite: "svib", "stupd", "vsr", "motion", "dynamics", "movi", "violations" or "smoke"; the path of a suite's
            TOML file, or a dictionary with the same keys; or a task that `svibjax.make` returned, or a list of tasks.
        model: A baseline's name, a path `module:function` to your own model, or a model that `baselines.train` takes.
            It may also be a list of these, or a dictionary that names them. A baseline runs on only the tasks that it
            fits.
        fit: A function `fit(task, seed)` that trains a model in any framework on a cell's training task, and returns
            a function `predict`, as the family's scorer takes it. If it has the parameter `steps`, `batch_size` or
            `learning_rate`, it gets the suite's value. It may also be a path `module:function`, a list or a dictionary.
        out: The folder for the runs and the results, on a disk or at a gs:// or s3:// URL. Later calls may add models
            and seeds to it.
        seeds: The number of seeds, counted from 0, or a list of seeds.
        preset: The size of the models and the length of training: "tiny", "small" or "paper".
        tasks: Comma-separated patterns, such as `"svib/clevr/*,*/S-A"`. Only tasks whose id matches one are run.
        data: The folder of SVIB's published files. All cells are then trained and scored on those, as in the paper.
        count: The number of examples of each split to score, in place of the suite's number.
        lpips: A file of LPIPS weights, for the models that predict images.
        pixels: False if your own model needs no images. It implies `oracle=True`.
        oracle: Give your own model true factors or geometry. The tables say so.
        shard: (I, N) runs only every Nth cell, starting from cell I, counted from 0. The shards may run on any machines
            and at any time.
        progress: Called with the number of cells done, their total, and a line of status for the current cell.

    Returns:
        The results of all cells in the folder, which print as Markdown and are truthy if no cell failed. They have the
            table's `rows`, the finished `cells`, the errors of the `failed` cells and the names of the `waiting` ones.

    Raises:
        SvibjaxError: Before any training, if an argument is wrong, if `out` holds another benchmark, or if a model
            differs from the one of the same name in `out`. Also if an object store fails.

    Examples:
        >>> from pathlib import Path
        >>> import svibjax
        >>> suite = 'cells = [{ tasks = ["stupd/temporal"], count = 8, train = { steps = 2 } }]'
        >>> _ = Path("quick.toml").write_text(suite)
        >>> results = svibjax.benchmark("quick.toml", model="time-only", preset="tiny", out="results")
        >>> results
        Results('quick, version 1': 1 cells, 0 failed, 0 waiting)
        >>> [figure.name for figure in results.rows[0].figures]
        ['Accuracy, %']

        This `fit` learns nothing, and its model copies the source image:

        >>> def copy(task, seed):
        ...     return lambda batch: batch.source
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=16)
        >>> [row] = svibjax.benchmark(task, fit=copy, preset="tiny", count=8, out="copied").rows
        >>> row.model, row.figures[0].value == row.figures[0].baselines["copying"]
        ('copy', True)
    """
    if fit is not None:
        share_gpu_memory()
    out = as_path(out)
    job = make_job(
        suite,
        model=model,
        fit=fit,
        seeds=seeds,
        preset=preset,
        tasks=tasks,
        data=data,
        count=count,
        lpips=lpips,
        pixels=pixels,
        oracle=oracle,
        shard=shard,
    )
    is_first = is_first_process()
    with reporting_store_errors(out):
        (claim if is_first else check_folder)(out, job.settings)
        # The folder holds the fingerprints of rank 0, and another rank's differ in variables such as its device.
        stored, errors = read_cells(out) if torch_ranks()[0] else job.checked_cells(out), {}
        _barrier()  # so that all processes have read the cells before the first of them writes one
        skips = np.array([job.is_done(cell, stored) for cell in job.own], bool)
        if jax.process_count() > 1:  # all follow process 0, since another shard may finish a cell between their reads
            skips = multihost_utils.broadcast_one_to_all(skips)
        if torch_ranks()[1] > 1:
            sys.modules["torch.distributed"].broadcast_object_list(shared := [skips])
            [skips] = shared
        for done, cell in enumerate(job.own):
            if skips[done]:
                continue

            def report(text: str, done: int = done, name: str = cell.name) -> None:
                if progress:
                    progress(done, len(job.own), f"{name}: {text}")

            report("starting")
            outcome = _attempt(job, cell, out, report)
            if "error" in outcome and is_finished(stored.get(cell.name)):
                errors[cell.name] = f"{outcome['error']} (Its earlier result is kept.)"
            elif is_first:
                write_sealed(out / f"{cell.name}.json", outcome, durable=True)
        results = _report(job, out, errors) if is_first else None
        _barrier()
        return _results(job, read_cells(out), errors) if results is None else results
