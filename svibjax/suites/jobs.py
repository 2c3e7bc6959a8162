"""Validate the arguments of `benchmark`, and plan its cells. A cell is one model on one task with one seed."""

import dataclasses
from collections.abc import Iterable
from pathlib import Path

from svibjax.baselines.config import UserModelSettings
from svibjax.baselines.models import Baseline
from svibjax.baselines.own import problem_id_for
from svibjax.baselines.recipes import PRESETS
from svibjax.core.errors import SvibjaxError, check_integer, match_name
from svibjax.core.stream import MAX_POOL
from svibjax.core.torch_bridge import torch_ranks
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.metrics.lpips import load_lpips
from svibjax.io.exports import Shard, check_shard
from svibjax.suites.cells import Cell, Fits, Models, cell_stems, check_seeds, contenders, plan
from svibjax.suites.definitions import Suite, SuiteLike, read_suite
from svibjax.suites.documents import CellResult, Settings
from svibjax.suites.folders import read_cells
from svibjax.suites.functions import FitFunction, check_scorable
from svibjax.suites.identity import check_same_model
from svibjax.suites.results import RESULTS_FORMAT


@dataclasses.dataclass(frozen=True)
class Job:
    """The validated arguments of `benchmark`.

    Attributes:
        suite: The suite.
        cells: All the cells that were asked for.
        own: The cells that belong to this shard.
        settings: The contents of `benchmark.json`.
        count: The number of examples to score, if it overrides the suite's.
        lpips: The file of LPIPS weights, if there is one.
        oracle: Whether user models are given true factors or geometry.
    """

    suite: Suite
    cells: list[Cell]
    own: list[Cell]
    settings: Settings
    count: int | None
    lpips: PathLike | None
    oracle: bool

    def train_options(self, cell: Cell) -> Document:
        given: Document = (
            {} if isinstance(cell.contender.model, str) else {"pixels": self.settings["pixels"], "oracle": self.oracle}
        )
        given |= {"data": folders[0]} if (folders := cell.entry.published_splits()) else {}
        return cell.entry.options | cell.entry.train | given | {"seed": cell.seed, "preset": self.settings["preset"]}

    def baseline_for(self, cell: Cell) -> Baseline:
        """The problem and the inputs of a cell whose model is a user's."""
        pixels = self.settings["pixels"]
        return UserModelSettings(problem_id_for(cell.entry.task, pixels), pixels, oracle=self.oracle).baseline

    def checked_cells(self, out: Path) -> dict[str, CellResult | None]:
        """Read the cells in `out`, and refuse the folder if one of this job's model names means another model there."""
        stored = read_cells(out)
        for contender in {cell.contender.name: cell.contender for cell in self.cells}.values():
            check_same_model(out, contender, cell_stems(self.suite, contender), stored, oracle=self.oracle)
        return stored

    def count_for(self, cell: Cell) -> int | None:
        return self.count or cell.entry.count

    def is_done(self, cell: Cell, stored: dict[str, CellResult | None]) -> bool:
        """Whether a cell is finished, was scored on the count that is now wanted, and has LPIPS if that is wanted."""
        held: CellResult = stored.get(cell.name) or {}
        return "scores" in held and held["count"] == self.count_for(cell) and (held["lpips"] or self.lpips is None)


def make_job(
    suite: SuiteLike,
    *,
    model: Models | None,
    fit: Fits | None,
    seeds: int | Iterable[int],
    preset: str,
    tasks: str | None,
    data: PathLike | None,
    count: int | None,
    lpips: PathLike | None,
    pixels: bool,
    oracle: bool,
    shard: Shard | None,
) -> Job:
    """Validate the arguments of `benchmark`, which describes them, and plan its cells."""
    read, (part, parts) = read_suite(suite, data), check_shard(shard or (0, 1))
    settings: Settings = {
        "format": RESULTS_FORMAT,
        "suite": read.document,
        "preset": match_name("preset", preset, PRESETS),
        "pixels": bool(pixels),
    }
    count = None if count is None else check_integer("count", count, 1, MAX_POOL)
    cells = plan(read, contenders(model, fit), check_seeds(seeds), tasks)
    if lpips is not None:
        load_lpips(lpips)
    job = Job(read, cells, cells[part::parts], settings, count, lpips, oracle or not pixels)
    for cell in job.own:
        is_published = cell.entry.published_splits() is not None  # refuses a folder that lacks them
        if isinstance(function := cell.contender.model, FitFunction):
            check_scorable(job.baseline_for(cell))
            if is_published and "data" not in function.parameters:
                raise SvibjaxError(
                    f"{cell.contender.name} would train on generated images, and the cell is of the published ones; "
                    "write fit(task, seed, data), and train on the episodes in data."
                )
        elif torch_ranks()[1] > 1:
            raise SvibjaxError(
                f"Every rank of torch.distributed would train {cell.contender.name} into one folder; "
                "give only fit= here, and run that model in a call of its own, on one process."
            )
    return job
