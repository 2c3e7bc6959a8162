"""Arrange rows of results as the lines of a table, in texts that are not yet escaped for Markdown or LaTeX."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

from svibjax.suites.figures import Figure
from svibjax.suites.results import Row


class Number(NamedTuple):
    """A score, and the two ends of its interval if it has one."""

    value: str
    interval: tuple[str, ...] = ()


class Line(NamedTuple):
    """A model on one task at one α, or a baseline that needs no model, such as copying the source image.

    Attributes:
        alpha: The value of α, or "".
        name: The name of the model or baseline.
        numbers: The scores, by metric and split.
        row: The model's row, or None for a baseline.
    """

    alpha: str
    name: str
    numbers: dict[tuple[str, str], Number]
    row: Row | None = None

    @property
    def training(self) -> dict[str, str]:
        """How the model was trained, by the heading of each column."""
        row = self.row
        counts = (len(row.seeds), row.steps, row.batch_size) if row else (None,) * 3
        return {name: f"{n:,}" if n else "" for name, n in zip(("Seeds", "Steps", "Batch"), counts, strict=True)}


def _text(value: float, figure: Figure) -> str:
    """Format `value` with the decimals, from one to five, that give the figure three significant digits."""
    scale = 100 if figure.name.endswith("%") else 1 if figure.name == "Gap" else figure.value
    return f"{value:.{min(5, max(1, 2 - math.floor(math.log10(abs(scale) or 1))))}f}"


def lines_of(rows: Sequence[Row]) -> list[Line]:
    """The lines of one task's rows. Those of each α end with its baselines."""
    groups, lines = collections.defaultdict(list), []
    for row in sorted(rows, key=lambda row: row.alpha or 0):
        groups["" if row.alpha is None else f"{row.alpha:g}"].append(row)
    for alpha, members in groups.items():
        floors: dict[str, dict[tuple[str, str], Number]] = collections.defaultdict(dict)
        for row in members:
            numbers = {}
            for figure in row.figures:
                ends = tuple(_text(end, figure) for end in figure.interval or ())
                numbers[figure.name, figure.split] = Number(_text(figure.value, figure), ends)
                for name, value in figure.baselines.items():
                    floors[name].setdefault((figure.name, figure.split), Number(_text(value, figure)))
            lines.append(Line(alpha, row.model, numbers, row))
        lines += [Line(alpha, name, numbers) for name, numbers in floors.items()]
    return lines
