"""`svibjax evaluate`."""

import dataclasses
from json import dumps
from pathlib import Path
from typing import Any

import jax

from svibjax.cli.cluster import ALONE, ClusterFlags
from svibjax.cli.options import TaskFlags
from svibjax.metrics.accuracy import Report
from svibjax.metrics.imagination import format_imagination
from svibjax.metrics.rollouts import RolloutScores, format_rollout
from svibjax.metrics.table import format_scores


@dataclasses.dataclass(frozen=True)
class ChangedFlags(TaskFlags):
    """The options of the task. One that is left out stays as in training."""

    split: str | None = None  # type: ignore[assignment]
    """test by default; an imagination model gets test_id too. It also cuts a published folder."""
    seed: int | None = None  # type: ignore[assignment]
    """Chooses the examples."""
    quality: str | None = None  # type: ignore[assignment]
    """default or high."""


_UNCHANGED = ChangedFlags()


def _table(scores: Any) -> str:
    if isinstance(scores, Report):
        return format_scores(scores)
    return format_rollout(scores) if isinstance(scores, RolloutScores) else format_imagination(scores)


def evaluate(
    run: Path,
    /,
    *,
    task: str | None = None,
    data: Path | None = None,
    count: int | None = None,
    batch_size: int | None = None,
    lpips: Path | None = None,
    json: bool = False,
    flags: ChangedFlags = _UNCHANGED,
    cluster: ClusterFlags = ALONE,
) -> None:
    """Score a trained baseline, and write the scores and pictures under its folder.

    Args:
        run: The --out folder of `svibjax train`.
        task: Another task than the run's own.
        data: Score on this export or published folder.
        count: Only the first so many examples of each split.
        batch_size: Over all devices; the run's by default.
        lpips: For imagination: a file of LPIPS weights. Without one there is no LPIPS.
        json: Print JSON.
    """
    cluster.join()
    # Imported here, as Flax and Orbax would slow the start of every command.
    from svibjax import baselines

    result = baselines.evaluate(
        run, task, data=data, count=count, batch_size=batch_size, lpips=lpips, **flags.options()
    )
    if jax.process_index():
        return
    if json:
        print(dumps(dataclasses.asdict(result), indent=2))
    else:
        print(f"{result.model} after {result.steps:,} steps, on {result.data or result.task}\n")
        print(f"{_table(result.scores)}\n\nScores and pictures: {result.folder}")
