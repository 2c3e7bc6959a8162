"""Pool the cells of one or more benchmarks over their seeds, as the rows of a table."""

import collections
import dataclasses
import json
import math
import statistics
from collections.abc import Sequence

from scipy import stats

from svibjax.baselines.code_digests import short_digest
from svibjax.core.types import Document
from svibjax.evaluation.provenance import Provenance
from svibjax.suites.documents import CellResult, Settings
from svibjax.suites.figures import INSIDE, OUTSIDE, Figure

RESULTS_FORMAT = 3  # `earlier` says what the earlier formats lack
_LONGEST_VARIANT = 80


@dataclasses.dataclass(frozen=True)
class Row:
    """One model's results on one task, pooled over its seeds.

    Attributes:
        model: The model's name.
        task: The task's id.
        variant: The options that distinguish this row from others of the same task, apart from α.
        alpha: The value of α that the suite gives the task, if any.
        seeds: The seeds that were run.
        figures: The scores. With several seeds, each is their mean, and has Student's t interval over the seeds.
        provenance: The task's version, the splits, the image size and the options that are not at their defaults, which
            all the seeds share.
        steps: The number of training steps. None for a `fit` without the parameter `steps`.
        batch_size: The number of examples in a training step, likewise.
        counts: The number of examples that were scored for each seed, by the figures' `split`.
    """

    model: str
    task: str
    variant: str
    alpha: float | None
    seeds: tuple[int, ...]
    figures: tuple[Figure, ...]
    provenance: Provenance
    steps: int | None = None
    batch_size: int | None = None
    counts: dict[str, int] = dataclasses.field(default_factory=dict)

    @property
    def label(self) -> str:
        """The task with its variant, as tables and plots name it. A long variant ends in a digest."""
        variant = self.variant
        if len(variant) > _LONGEST_VARIANT:
            variant = f"{variant[: _LONGEST_VARIANT // 2]}... {_digest(variant)}"
        return f"{self.task} ({variant})" if variant else self.task


def _over_seeds(figures: Sequence[Figure]) -> Figure:
    """Average one figure over seeds, with Student's 95% interval. A single seed keeps its interval over examples."""
    if len(figures) == 1:
        return figures[0]
    first, values = figures[0], [figure.value for figure in figures]
    mean = statistics.fmean(values)
    half_width = float(stats.t.ppf(0.975, len(values) - 1)) * statistics.stdev(values) / math.sqrt(len(values))
    low, high = (0, 100) if first.name.endswith("%") else (-math.inf, math.inf)
    shared = [name for name in first.baselines if all(name in figure.baselines for figure in figures)]
    baselines = {name: statistics.fmean(figure.baselines[name] for figure in figures) for name in shared}
    return first._replace(
        value=mean, interval=(max(mean - half_width, low), min(mean + half_width, high)), baselines=baselines
    )


def is_finished(cell: CellResult | None) -> bool:
    """Whether a stored cell holds scores, rather than an error or nothing readable."""
    return cell is not None and "scores" in cell


def title_of(settings: Settings) -> str:
    return "{name}, version {version}".format(**settings["suite"])


def by_row(cells: Sequence[CellResult]) -> dict[tuple[str, str, str, float | None], list[CellResult]]:
    """Group cells by task, variant, model and α, so that each group holds the seeds of one row."""
    groups = collections.defaultdict(list)
    for cell in cells:
        groups[cell["task"], cell["variant"], cell["model"], cell["options"].get("alpha")].append(cell)
    return groups


def _digest(value: object) -> str | None:
    return None if value is None else short_digest(json.dumps(value, sort_keys=True).encode())[:6]


def _code(cell: CellResult, shared: set[str]) -> object:
    """What identifies the code of a user's model. Of a `fit`, only the digests that are named in `shared` count."""
    if "code" in cell:
        return {name: cell["code"][name] for name in shared}
    own = cell.get("run", {}).get("own")
    return own and own["code"] and [own["arrays"], own["code"]["training"], own["code"].get("optimizer")]


def _traits(cell: CellResult, shared: set[str]) -> Document:
    """The properties that the seeds of one row must share. A value is None if the cell does not record it."""
    return {
        "version": cell["task_version"],
        "options": _digest(cell["task_options"] | {"seed": None}),
        "count": cell["count"] or "all",
        "scored": _digest(_sizes(cell)["counts"]) if "data" in cell else None,
        "oracle": cell["provenance"]["oracle"],
        "recipe": _digest([cell["recipe"], cell["train"]]),
        "file": _digest(cell["source"]),
        "code": _digest(_code(cell, shared)),
    }


def unlike_traits(cells: Sequence[CellResult]) -> list[str]:
    """Describe each cell by the `_traits` that vary among `cells`, as in "count=16", or by "" if none varies."""
    codes = [set(cell["code"]) for cell in cells if "code" in cell]
    traits = [_traits(cell, set.intersection(*codes or [set()])) for cell in cells]
    names = [name for name in traits[0] if len({each[name] for each in traits} - {None}) > 1]
    return [", ".join(f"{name}={each[name]}" for name in names) for each in traits]


def _kept_apart(cells: Sequence[CellResult]) -> list[CellResult]:
    """Give seeds that were trained or scored differently their own rows, by adding the traits to the model's name."""
    return [
        cell | {"model": f"{cell['model']} ({traits})"} if traits else cell
        for members in by_row(cells).values()
        for cell, traits in zip(members, unlike_traits(members), strict=True)
    ]


def _row_provenance(cell: CellResult) -> Provenance:
    """A cell's provenance for its row, without the seed and α, which the row has as fields of its own."""
    named = cell["provenance"]
    protocol = {name: value for name, value in named["protocol"].items() if name not in ("seed", "alpha")}
    changes: Document = {"model": cell["model"], "image_size": tuple(named["image_size"]), "protocol": protocol}
    return Provenance(**named | changes)


def _sizes(cell: CellResult) -> Document:
    """The fields `steps`, `batch_size` and `counts` of a cell's row."""
    scores, training = (
        cell["scores"],
        {"steps": cell["training"]["steps"], "batch_size": cell["recipe"].get("batch_size")},
    )
    if "in_distribution" in scores:
        counts = {INSIDE: scores["in_distribution"]["count"], OUTSIDE: scores["out_of_distribution"]["count"]}
    else:
        counts = {"": scores.get("overall", scores)["count"]}
    return {name: value if isinstance(value, int) else None for name, value in training.items()} | {"counts": counts}


def rows_of(cells: Sequence[CellResult]) -> tuple[Row, ...]:
    """Pool finished cells into sorted rows.

    A figure that some seed lacks is dropped from its row, since a mean over the other seeds would be biased.
    """
    rows = []
    for (task, variant, model, alpha), members in by_row(_kept_apart(cells)).items():
        by_name = collections.defaultdict(list)
        for figure in (figure for cell in members for figure in cell["figures"]):
            fields: Document = figure | {"interval": figure["interval"] and tuple(figure["interval"])}
            by_name[figure["name"], figure["split"]].append(Figure(**fields))
        figures = tuple(_over_seeds(each) for each in by_name.values() if len(each) == len(members))
        seeds = tuple(sorted(cell["seed"] for cell in members))
        rows.append(Row(model, task, variant, alpha, seeds, figures, _row_provenance(members[0]), **_sizes(members[0])))
    tasks = list(dict.fromkeys((row.task, row.variant) for row in rows))
    return tuple(sorted(rows, key=lambda row: (tasks.index((row.task, row.variant)), row.model, row.alpha or 0)))
