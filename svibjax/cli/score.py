"""`svibjax score`."""

import dataclasses
from json import dumps
from pathlib import Path

from svibjax.metrics.plot import check_plot_path, write_plot
from svibjax.metrics.scoring import score_replies
from svibjax.metrics.table import format_table


def score(
    references: Path, predictions: Path, /, *, train: Path | None = None, plot: Path | None = None, json: bool = False
) -> None:
    """Score a model's replies to spatial captions or motion questions.

    Args:
        references: An export's folder, or a file of VSR's or SuperDyn's.
        predictions: One reply a line, JSONL or CSV. Replies may be free text.
        train: The training split, for the blind baselines that learn from it.
        plot: A PNG file to draw the report in: a new one, or an earlier plot.
        json: Print JSON.
    """
    if plot := plot and plot.expanduser():
        check_plot_path(plot)
    report, sources = score_replies(references.expanduser(), predictions.expanduser(), train and train.expanduser())
    if plot:
        write_plot(plot, report, f"{predictions.name}: {report.overall.accuracy:.1%} on {report.benchmark}")
    if json:
        print(dumps(dataclasses.asdict(report) | {"sources": dataclasses.asdict(sources)}, indent=2))
        return
    print(f"References: {sources.references}")
    print(f"Predictions: {sources.predictions}, read from {sources.reply_field!r}, matched by {sources.matched_by!r}\n")
    print(format_table(report))
