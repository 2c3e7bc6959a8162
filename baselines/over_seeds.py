"""Print the results of reproduce.py as Markdown, with each figure's mean and range over the seeds."""

import statistics
from pathlib import Path
from typing import Any

import tyro
from recorded import RESULTS, runs_by_name

SPLITS = ("in_distribution", "out_of_distribution")


def spread(runs: list[dict[str, Any]], path: str, digits: int = 1, scale: float = 1.0) -> str:
    """Format the mean and range of the value at the dotted `path` in each run. It is empty if any run lacks it."""
    values = []
    for value in runs:
        for key in path.split("."):
            value = value and value.get(key)
        if value is None:
            return ""
        values.append(scale * value)
    mean, low, high = (f"{summary(values):.{digits}f}" for summary in (statistics.mean, min, max))
    return mean if len(values) == 1 else f"{mean} ({low} to {high})"


def main(results: Path = RESULTS) -> None:
    """Print a table row for each run.

    Args:
        results: The folder of results that reproduce.py wrote.
    """
    for name, runs in runs_by_name(results).items():
        first = runs[0]
        if first["task"].startswith("svib/"):
            cells = [first["task"].removeprefix("svib/"), f"`{first['model']}`", f"{first['options']['alpha']:g}"]
            cells.append(str(len(runs)))
            for split in SPLITS:
                model = f"scores.{split}.model"
                copying = spread(runs, f"scores.{split}.copy.mse.mean").split()[0]
                cells += [spread(runs, f"{model}.mse.mean"), copying, spread(runs, f"{model}.lpips.mean", 3)]
                cells.append(spread(runs, f"{model}.factors.changed", 0, 100))
            cells += [spread(runs, "scores.gap.mse.mean", 2), spread(runs, "segmentation.test_id.fg_ari.mean", 2)]
        elif first["task"].startswith("movi/"):
            cells = [f"`{name}`", str(len(runs))]
            cells += [spread(runs, f"scores.model.{metric}.mean", 3) for metric in ("fg_ari", "mbo")]
        else:
            cells = [f"`{name}`", str(len(runs)), spread(runs, "scores.overall.accuracy", 1, 100)]
        if any(cells[2:]):
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    tyro.cli(main)
