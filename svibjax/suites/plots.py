"""Plot each task's first metric: against α if the suite gives values of α, and otherwise as a bar for each model."""

import collections
import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from svibjax.evaluation.reports.tables import printable
from svibjax.files.figures import drawing
from svibjax.files.stores import remove
from svibjax.suites.figures import INSIDE, Figure
from svibjax.suites.results import Row

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

_MOST_PANELS, _MOST_COLUMNS = 48, 4

_Series = dict[tuple[str, str, str], dict[float | None, Figure]]  # by label, split and colour, the figure at each α
_Draw = Callable[["Axes", _Series], list["Artist"]]  # draws a panel, and returns each series' handle for the legend


def _series(rows: Sequence[Row], models: Sequence[str]) -> _Series:
    """The first metric of a task's rows, and then of its first baseline that needs no model."""
    found: _Series = collections.defaultdict(dict)
    floors: _Series = collections.defaultdict(dict)
    for row in rows:
        for figure in (each for each in row.figures if each.name == rows[0].figures[0].name):
            model = f"{row.model:.40}{' (given true state)' * row.provenance.oracle}"
            found[model, figure.split, f"C{models.index(row.model)}"][row.alpha] = figure
            for label, value in list(figure.baselines.items())[:1]:
                floors[label, figure.split, "grey"].setdefault(row.alpha, figure._replace(value=value, interval=None))
    return found | floors


def _curves(axes: "Axes", series: _Series) -> list["Artist"]:
    handles: list[Artist] = []
    for (_, split, color), points in series.items():
        alphas, figures = zip(*sorted(points.items()), strict=True)
        style = "o--" if split == INSIDE else "o-"
        handles += axes.plot(alphas, [figure.value for figure in figures], style, color=color, markersize=3)
        lows, highs = zip(*(each.interval or (each.value,) * 2 for each in figures), strict=True)
        axes.vlines(alphas, lows, highs, colors=color)
    axes.set_xlabel("α")
    return handles


def _bars(axes: "Axes", series: _Series) -> list["Artist"]:
    handles: list[Artist] = []
    for place, ((_, split, color), points) in enumerate(series.items()):
        figure = points[None]
        handles += axes.bar(place, figure.value, color=color, alpha=0.45 if split == INSIDE else 1)
        axes.vlines(place, *figure.interval or (figure.value,) * 2, colors="black")
    axes.set_xticks([])
    axes.set_ylim(bottom=min(0, *(points[None].value for points in series.values())))
    return handles


def _plot(path: Path, rows: Sequence[Row], models: Sequence[str], draw: _Draw) -> None:
    panels = collections.defaultdict(list)
    for row in rows:
        panels[row.label].append(row)
    shown = list(panels.items())[:_MOST_PANELS]
    columns = min(_MOST_COLUMNS, len(shown))
    height = -(-len(shown) // columns)
    with drawing(path, (3.6 * columns + 2.6, 2.9 * height), with_pdf=True) as page:
        legend = {}
        for number, (title, members) in enumerate(shown, 1):
            axes, series = page.add_subplot(height, columns, number), _series(members, models)
            for (label, split, _), handle in zip(series, draw(axes, series), strict=True):
                # The leading space matters, because Matplotlib hides a label that starts with an underscore.
                legend[", ".join(filter(None, (f" {printable(label):.60}", split)))] = handle
            conditions = printable("; ".join(dict.fromkeys(row.provenance.conditions for row in members)))
            axes.set_ylabel(members[0].figures[0].name)
            axes.set_title(f"{printable(title):.48}\n{textwrap.fill(conditions, 48)}", fontsize=9)
        page.legend(list(legend.values()), list(legend), loc="outside right upper", frameon=False)


def write_plots(rows: Sequence[Row], out: Path) -> list[str]:
    """Write `alpha` and `scores`, each as a PNG and a PDF if it has any task. Returns the names of the PNG files."""
    models, written = sorted({row.model for row in rows}), []
    for name, draw in (("alpha.png", _curves), ("scores.png", _bars)):
        if chosen := [row for row in rows if row.figures and (row.alpha is None) == (draw is _bars)]:
            _plot(out / name, chosen, models, draw)
            written.append(name)
        else:  # an earlier comparison may have left one
            remove(out / name)
            remove((out / name).with_suffix(".pdf"))
    return written
