"""Means with their standard errors, and how they are printed."""

import dataclasses
import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A figure, and its standard error. One episode gives no error."""

    mean: float
    standard_error: float | None

    @classmethod
    def of(cls, values: ArrayLike) -> Self:
        """From one value for each episode."""
        values = np.asarray(values, np.float64)
        return cls(
            float(values.mean()), float(values.std(ddof=1)) / math.sqrt(len(values)) if values[1:].size else None
        )


def log_ratio(above: Estimate | None, below: Estimate | None) -> Estimate | None:
    """ln(above / below) for independent samples, with its error to first order. None unless both are positive."""
    if above is None or below is None or min(above.mean, below.mean) <= 0:
        return None
    ratio = math.log(above.mean / below.mean)
    if above.standard_error is None or below.standard_error is None:
        return Estimate(ratio, None)
    return Estimate(ratio, math.hypot(above.standard_error / above.mean, below.standard_error / below.mean))


def estimate_text(estimate: Estimate | None, digits: int, scale: float = 1) -> str:
    if estimate is None:
        return "-"
    figures = [figure for figure in (estimate.mean, estimate.standard_error) if figure is not None]
    return " ± ".join(f"{scale * figure:,.{digits}f}" for figure in figures)


def percent_text(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def aligned(rows: list[list[str]]) -> str:
    """Rows of a label and its figures, in columns. An empty row is an empty line."""
    widths = [max(map(len, column)) for column in zip(*filter(None, rows), strict=True)]
    lines = (
        "   ".join(cell.rjust(widths[place]) if place else cell.ljust(widths[0]) for place, cell in enumerate(row))
        for row in rows
    )
    return "\n".join(lines).rstrip()
