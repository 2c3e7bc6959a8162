"""Estimate the time and disk space of a benchmark from short trials. A cell is one model, task and seed."""

import dataclasses
import itertools
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import jax

from svibjax.baselines.arguments import configure_run
from svibjax.baselines.config import write_config
from svibjax.baselines.training.checkpoints import Checkpoints
from svibjax.baselines.training.optimizer import stages_of
from svibjax.baselines.training.stepping import steps_from
from svibjax.baselines.training.stored_states import as_checkpoint
from svibjax.core.types import PathLike
from svibjax.files.stores import as_path, reporting_store_errors
from svibjax.io.exports import Shard
from svibjax.suites.cells import Cell, Models
from svibjax.suites.definitions import SuiteLike
from svibjax.suites.folders import check_folder
from svibjax.suites.jobs import Job, make_job
from svibjax.suites.training import score_run
from svibjax.tasks.task import remake

_TRIAL_SECONDS, _TRIAL_BATCHES = 2.0, 4
_CHECKPOINTS_KEPT, _OTHER_BYTES = 3, 300_000  # the other bytes of a run are its pictures, logs and scores


@dataclasses.dataclass(frozen=True)
class BenchmarkCost:
    """The result of `estimate_benchmark`.

    Attributes:
        cells: The names of the cells that are left to run.
        finished: The names of the cells that are finished already.
        seconds: The time that the remaining cells would take on this machine.
        bytes: The disk space that they would take.
    """

    cells: tuple[str, ...]
    finished: tuple[str, ...]
    seconds: float
    bytes: int


class _Trial(NamedTuple):
    """The estimated cost of one cell: the seconds of each phase, and the bytes of its run."""

    compiling: float
    training: float
    scoring: float
    bytes: int


def _trial(job: Job, cell: Cell) -> _Trial:
    """Time a few training steps of each stage and a few batches of scoring, and extrapolate to the whole cell."""
    model = cell.contender.flax_model
    config, loader = configure_run(model, cell.entry.task.id, **job.train_options(cell))
    network = config.network(None if isinstance(model, str) else model)
    state, compiling, training = {"weights": network.initial}, 0.0, 0.0
    for stage in stages_of(config.recipe):
        times = [time.perf_counter()]
        for step in itertools.islice(steps_from(config, network, loader, state, stage.steps.start), len(stage.steps)):
            jax.block_until_ready(step.loss)
            times.append(time.perf_counter())
            if len(times) > 2 and times[-1] - times[1] > _TRIAL_SECONDS:
                break
        compiling += times[1] - times[0]
        training += (times[-1] - times[1]) / max(len(times) - 2, 1) * len(stage.steps)
    count = job.count_for(cell) or len(remake(cell.entry.task, split="test"))
    with tempfile.TemporaryDirectory(prefix="svibjax-") as folder:
        write_config(run := Path(folder), config)
        Checkpoints(run).save(step.done, as_checkpoint(step.state))
        size = sum(path.stat().st_size for path in run.rglob("*") if path.is_file())
        few, times = config.recipe.batch_size, [time.perf_counter()]
        for examples in (few, few, few * _TRIAL_BATCHES):
            score_run(job, cell, run, examples)
            times.append(time.perf_counter())
    first, short, long = (end - start for start, end in itertools.pairwise(times))
    scoring = short + max(long - short, 0) * max(count - few, 0) / (few * (_TRIAL_BATCHES - 1))
    return _Trial(compiling + max(first - short, 0), training, scoring, _CHECKPOINTS_KEPT * size + _OTHER_BYTES)


def estimate_benchmark(
    suite: SuiteLike,
    *,
    model: Models,
    out: PathLike | None = None,
    seeds: int | Iterable[int] = 1,
    preset: str = "small",
    tasks: str | None = None,
    data: PathLike | None = None,
    count: int | None = None,
    lpips: PathLike | None = None,
    pixels: bool = True,
    oracle: bool = False,
    shard: Shard | None = None,
) -> BenchmarkCost:
    """Estimate the time and disk space that `benchmark` would take on this machine.

    Each model is trained and scored for a few seconds in a temporary folder. Tasks that differ only in their rule or in
    `alpha`, such as all of `svib/clevr`, share one such trial. A cell is one model on one task with one seed.

    Args:
        suite: The suite or the tasks, as for `benchmark`.
        model: The models, as for `benchmark`. The cost of a `fit` cannot be estimated.
        out: The benchmark's folder, if it exists. Its finished cells are not counted, and nothing is written to it.
        seeds: The number of seeds, counted from 0, or a list of seeds.
        preset: "tiny", "small" or "paper".
        tasks: Comma-separated patterns, such as `"svib/clevr/*"`. Only the tasks whose id matches one are counted.
        data: The folder of SVIB's published files, to train and score on.
        count: The number of examples of each split to score, in place of the suite's number.
        lpips: A file of LPIPS weights, for the models that predict images.
        pixels: False if your own model needs no images.
        oracle: Give your own model true factors or geometry.
        shard: (I, N) counts only every Nth cell, starting from cell I.

    Returns:
        The names of the `cells` that are left to run and of the `finished` ones, and the `seconds` and `bytes` that the
            remaining cells would take.

    Examples:
        >>> from pathlib import Path
        >>> import svibjax
        >>> suite = 'cells = [{ tasks = ["stupd/temporal"], count = 8, train = { steps = 2 } }]'
        >>> _ = Path("quick.toml").write_text(suite)
        >>> svibjax.estimate_benchmark("quick.toml", model="time-only", preset="tiny", seeds=2).cells
        ('time-only-stupd-temporal', 'time-only-stupd-temporal-seed-1')
    """
    job = make_job(
        suite,
        model=model,
        fit=None,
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
    stored = {}
    if out is not None:
        with reporting_store_errors(folder := as_path(out)):
            if check_folder(folder, job.settings):
                stored = job.checked_cells(folder)
    left = [cell for cell in job.own if not job.is_done(cell, stored)]
    trials: dict[str, _Trial] = {}
    compiled, seconds, size = set(), 0.0, 0
    for cell in left:
        task, entry = cell.entry.task.id, cell.entry
        # The tasks of one world differ only in their rule, and so cost about the same and share a trial.
        kind = repr((cell.contender.name, task.split("/")[:2], cell.variant, entry.train, entry.count))
        trial = trials[kind] = trials.get(kind) or _trial(job, cell)
        seconds += trial.training + trial.scoring + trial.compiling * ((kind, task) not in compiled)
        size += trial.bytes
        compiled.add((kind, task))
    finished = tuple(cell.name for cell in job.own if job.is_done(cell, stored))
    return BenchmarkCost(tuple(cell.name for cell in left), finished, seconds, size)
