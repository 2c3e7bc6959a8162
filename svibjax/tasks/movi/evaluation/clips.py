"""What MOVi's scorers share: batches of clips in NumPy, what a model is shown of them, and means over clips."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.records import Record
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.horizons import Table, mean_of
from svibjax.evaluation.metrics.hosts import joined
from svibjax.evaluation.metrics.video_scores import ClipScores
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import on_scored_split
from svibjax.tasks.movi.base import ClipTask
from svibjax.tasks.task import Task, on_this_host

BATCH_SIZE = 8

Tables = dict[str, Table]
"""The scores of each clip in each metric: for the "model", and for each floor by its name."""


def scored_task(task: Task, split: str | None) -> ClipTask:
    """The task on the split to score, on this host's devices. Each process scores all clips by itself."""
    if not isinstance(task, ClipTask):
        raise SvibjaxError(f"{getattr(task, 'id', task)!r} is no task of physics videos; make one such as movi/a.")
    return on_this_host(on_scored_split(task, split))


@dataclasses.dataclass(frozen=True)
class Batches:
    """The first `count` clips of a source, in NumPy batches of one `size`. The last repeats a clip to fill up."""

    load: Callable[[np.ndarray], Record]
    count: int
    size: int

    @staticmethod
    def of(task: Task, count: int | None, batch_size: int, **options: Any) -> "Batches":
        """A task's clips, rendered with these `options`. Without a `count`, they are its whole split."""
        count = len(task) if count is None else check_integer("count", count, 1, MAX_POOL)
        size = check_integer("batch_size", batch_size, 1, MAX_BATCH)
        return Batches(lambda indices: jax.device_get(task.batch(indices, **options)), count, size)

    def __iter__(self) -> Iterator[Record]:
        starts = range(0, self.count, self.size)
        return (self.load(np.minimum(start + np.arange(self.size), self.count - 1)) for start in starts)

    def measured(self, measure: Callable[[Record], Tables]) -> Tables:
        """Measure each batch, and join the results without the clips that only fill up."""
        return jax.tree.map(lambda rows: rows[: self.count], joined(map(measure, self)))  # type: ignore[arg-type]


def call_model(model: Callable[..., Any], clips: Record, shown: Iterable[str], *arguments: object) -> Any:
    """Call a model on copies of the fields `shown`, and explain the error if it reads another field of `clips`."""
    given = type(clips)({name: np.array(clips[name]) for name in shown})
    try:
        return model(given, *arguments)
    except (AttributeError, KeyError) as error:
        if not (asked := [name for name in clips.keys() - given.keys() if repr(name) in str(error)]):
            raise
        remedy = "no model is shown that" if "index" in given else "oracle=True adds the true state, as the report says"
        raise SvibjaxError(f"The model reads {asked[0]}, and is shown only {', '.join(given)}; {remedy}.") from error


def shown_fields(task: Task, clips: Record, pixels: Sequence[str], oracle: bool) -> list[str]:
    """The names in `pixels`, and for an oracle also those of every field that is not rendered."""
    return [*pixels, *(name for name in clips if oracle and not task.is_rendered(name))]


def clip_scores(tables: Tables, provenance: Provenance) -> ClipScores:
    """Average each predictor's scores over the clips. Of scores [clips, variants], the best variant's mean counts."""

    def means(table: Mapping[str, np.ndarray]) -> dict[str, Estimate]:
        best = {name: rows if rows.ndim == 1 else rows[:, rows.mean(axis=0).argmax()] for name, rows in table.items()}
        return {name: mean for name, rows in best.items() if (mean := mean_of(rows))}

    floors = {name: means(table) for name, table in tables.items() if name != "model"}
    count = len(next(iter(tables["model"].values())))
    return ClipScores(count, means(tables["model"]), floors, provenance=provenance)
