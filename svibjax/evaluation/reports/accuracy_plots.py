"""Plot a report's accuracies with their intervals, and draw confusion matrices."""

import math
import textwrap
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from svibjax.evaluation.metrics.accuracy import Report, Score
from svibjax.evaluation.reports.score_table import headline, sections
from svibjax.evaluation.reports.tables import printable
from svibjax.files.figures import check_figure_path, drawing

_SIGNATURE = "svibjax score plot"
_ROWS_IN_COLUMN, _MOST_IN_SECTION = 40, 100
_ROW_INCHES, _COLUMN_INCHES = 0.21, 5.6
_MODEL_COLOR, _BASELINE_COLOR, _CHANCE_COLOR = "#1f5fa8", "#777777", "#d1495b"


def check_plot_path(path: Path) -> None:
    """Refuse a path that holds anything but an earlier plot of scores."""
    check_figure_path(path, _SIGNATURE, "--plot")


def _columns(report: Report) -> list[list[tuple[str, str, Score | None]]]:
    """Arrange a report's sections in columns of rows (heading, label, score). A heading's own row has no score."""
    columns: list[list[tuple[str, str, Score | None]]] = [[]]
    for heading, scores in sections(report).items():
        rows = [(heading, f"{printable(name)[:40]} ({score.count:,})", score) for name, score in scores.items()]
        title = heading if len(rows) <= _MOST_IN_SECTION else f"{heading}, first {_MOST_IN_SECTION}"
        rows = rows[:_MOST_IN_SECTION]
        size = math.ceil(len(rows) / math.ceil(len(rows) / _ROWS_IN_COLUMN))
        for start in range(0, len(rows), size):
            if columns[-1] and len(columns[-1]) + size > _ROWS_IN_COLUMN:
                columns.append([])
            columns[-1] += [(heading, title, None), *rows[start : start + size]]
    return columns


def write_plot(path: Path, report: Report) -> None:
    """Plot each accuracy of a report with its 95% interval and its chance level, as a PNG or PDF file."""
    check_plot_path(path)
    columns, title = _columns(report), f"{report.provenance}. {headline(report)}"
    height = max(map(len, columns))
    with drawing(path, (_COLUMN_INCHES * len(columns) + 1, _ROW_INCHES * height + 1.2), _SIGNATURE) as figure:
        figure.suptitle(textwrap.fill(printable(title), 70 * len(columns)))
        figure.supxlabel("Accuracy, %. Lines: 95% intervals. Red marks: chance. In brackets: counts.", fontsize=9)
        for axes, rows in zip(figure.subplots(1, len(columns), squeeze=False)[0], columns, strict=True):
            axes.set(xlim=(-2, 102), ylim=(height - 0.5, -0.5))
            axes.set_yticks(range(len(rows)), [label for _, label, _ in rows])
            axes.tick_params(axis="y", length=0)
            axes.grid(color="#eeeeee")
            for place, (heading, _, score) in enumerate(rows):
                if score is None:
                    axes.get_yticklabels()[place].set_fontweight("bold")
                    continue
                color = _BASELINE_COLOR if heading == "Baselines" else _MODEL_COLOR
                axes.plot([100 * end for end in score.interval], [place, place], color=color)
                axes.plot(100 * score.accuracy, place, "o", color=color, markersize=4.5)
                axes.plot(100 * score.chance, place, "|", color=_CHANCE_COLOR, markersize=10)


def write_confusion(path: Path, confusion: Mapping[str, Mapping[str, int]], title: str) -> None:
    """Draw the counts `confusion[true][predicted]` as a PNG and a PDF, each row as percentages of its true class."""
    names, counts = list(confusion), np.array([list(row.values()) for row in confusion.values()])
    side = 2.5 + 0.2 * len(names)
    with drawing(path, (side + 1, side), with_pdf=True) as figure:
        axes = figure.subplots()
        shown = axes.imshow(100 * counts / np.maximum(counts.sum(1, keepdims=True), 1), cmap="Blues", vmin=0, vmax=100)
        axes.set_xticks(range(len(names)), names, rotation=90)
        axes.set_yticks(range(len(names)), names)
        axes.set(xlabel="Predicted", ylabel="True")
        figure.suptitle(textwrap.fill(title, int(12 * side)))
        figure.colorbar(shown, label="% of the true class", shrink=0.7)
