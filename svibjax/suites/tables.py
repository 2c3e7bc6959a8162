"""Write a benchmark's results as Markdown, LaTeX and plots. Names come from users, so each format escapes them."""

import collections
import dataclasses
import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from svibjax.core.types import Document
from svibjax.evaluation.reports.tables import printable
from svibjax.files.output import as_json, write_file
from svibjax.suites.documents import CellResult
from svibjax.suites.latex import latex_table, tex
from svibjax.suites.lines import Line, lines_of
from svibjax.suites.plots import write_plots
from svibjax.suites.results import RESULTS_FORMAT, Row

RESULTS = "results.json"

_LEGEND = (
    "Beside a score is its 95% interval: over the scored examples for one seed, and Student's over the seeds for more. "
    "Rows without seeds are trivial baselines, and n counts the examples scored from each split."
)
_GAP = "A gap is ln(held-out error / error in distribution). In SVIB it is given only where the model beats copying."
_SPLITS = "ID is in distribution, and OOD is held out."


@dataclasses.dataclass(frozen=True)
class Results:
    """The results of `benchmark` or `compare`. They print as Markdown, and are truthy if no cell failed.

    Attributes:
        title: The suite's name and version.
        rows: One row for each model and task, pooled over seeds.
        cells: The stored result of each finished cell (one model on one task with one seed), with its options,
            training, full scores, versions and devices.
        failed: The error of each cell that failed, by the cell's name.
        waiting: The names of the cells that have no result yet, such as the cells of other shards.
    """

    title: str
    rows: tuple[Row, ...]
    cells: tuple[CellResult, ...]
    failed: dict[str, str]
    waiting: tuple[str, ...]

    def __bool__(self) -> bool:
        return not self.failed

    def __repr__(self) -> str:
        return (
            f"Results({self.title!r}: {len(self.cells)} cells, {len(self.failed)} failed, {len(self.waiting)} waiting)"
        )

    def __str__(self) -> str:
        return as_markdown(self)

    @property
    def document(self) -> Document:
        """The results as the JSON values of `results.json`."""
        rows = [
            dataclasses.asdict(row) | {"figures": [figure._asdict() for figure in row.figures]} for row in self.rows
        ]
        return {"format": RESULTS_FORMAT} | vars(self) | {"rows": rows}


def _markdown(text: str) -> str:
    """Escape text for Markdown. HTML entities keep a bare URL or email address from becoming a link."""
    escaped = re.sub(r"[\\`*_\[\]<>|&$~!#]", r"\\\g<0>", printable(text))
    return re.sub(r":(?=//)|@|(?<=www)\.", lambda mark: f"&#{ord(mark[0])};", escaped)


def _grouped(rows: Sequence[Row], key: Callable[[Row], Hashable]) -> list[list[Row]]:
    groups = collections.defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return list(groups.values())


def _markdown_cells(task: str, line: Line) -> dict[str, str]:
    """A line's texts, by the heading of each column."""
    cells = {"Task": task, "α": line.alpha, "Model": line.name, **line.training}
    if row := line.row:
        cells["n"] = " and ".join(dict.fromkeys(f"{count:,}" for count in row.counts.values()))
        cells["Scored on"] = row.provenance.conditions + ", given true state" * row.provenance.oracle
    for key, number in line.numbers.items():
        interval = " ({} to {})".format(*number.interval) if number.interval else ""
        cells[", ".join(filter(None, key))] = number.value + interval
    return cells


def _markdown_table(rows: Sequence[Row]) -> str:
    """The table of one family, whose tasks have the same columns."""
    tasks = _grouped(rows, lambda row: row.label)
    cells = [_markdown_cells(members[0].label, line) for members in tasks for line in lines_of(members)]
    head = [*dict.fromkeys(name for each in cells for name in each if name != "Scored on"), "Scored on"]
    rule = ["---" if name in ("Task", "Model", "Scored on") else "--:" for name in head]
    body = ([_markdown(each.get(name, "")) for name in head] for each in cells)
    return "\n".join(f"| {' | '.join(line)} |" for line in (map(_markdown, head), rule, *body))


def _notes(results: Results) -> list[str]:
    """The paragraphs under the tables: the legend, the preset, devices and versions, and the unfinished cells."""
    cells = results.cells

    def all_of(text: Callable[..., str]) -> str:
        return "; ".join(dict.fromkeys(text(cell) for cell in cells))

    notes = [f"{_LEGEND} {_GAP}" if any(len(row.counts) > 1 for row in results.rows) else _LEGEND] * bool(cells)
    if cells:
        versions = all_of(lambda cell: ", ".join(" ".join(each) for each in cell["versions"].items()))
        devices = all_of(lambda cell: "{count} of {kind}, processes: {processes}".format(**cell["devices"]))
        precision = all_of(lambda cell: cell["training"].get("matmul_precision", "not recorded"))
        notes.append(
            f"Preset: {all_of(lambda cell: cell['preset'])}. Devices: {devices}. Matmul precision: {precision}. "
            f"Versions: {versions}."
        )
    notes += [f"Failed: {name}: {error}" for name, error in results.failed.items()]
    return notes + [f"Cells that are not done yet: {len(results.waiting):,}."] * bool(results.waiting)


def as_markdown(results: Results) -> str:
    tables = map(_markdown_table, _grouped(results.rows, lambda row: row.task.partition("/")[0]))
    return "\n\n".join([f"# {_markdown(results.title)}", *tables, *map(_markdown, _notes(results))])


def as_latex(results: Results) -> str:
    """Format results as a LaTeX table for each task, which a document can `\\input` without any package."""
    tables = map(latex_table, _grouped(results.rows, lambda row: (row.label, row.provenance.conditions)))
    notes = [_SPLITS] * any(len(row.counts) > 1 for row in results.rows) + _notes(results)
    return "\n\n".join([f"% {tex(results.title)}", *tables, *map(tex, notes)])


def write_results(results: Results, out: Path) -> None:
    """Write `results.md`, `results.tex`, `results.json` and the plots into `out`."""
    pictures = "".join(f"\n![A plot of the scores]({name})\n" for name in write_plots(results.rows, out))
    write_file(out / "results.md", f"{as_markdown(results)}\n{pictures}".encode())
    write_file(out / "results.tex", f"{as_latex(results)}\n".encode())
    write_file(out / RESULTS, as_json(results.document).encode())
