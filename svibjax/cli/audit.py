"""`svibjax audit`."""

import dataclasses
from json import dumps
from pathlib import Path

from svibjax.cli.options import DEFAULT_FLAGS, TaskFlags, progress_bar
from svibjax.metrics.audits import auditing
from svibjax.metrics.audits.plot import check_audit_plot_path, write_audit_plot
from svibjax.metrics.audits.table import format_audit


def audit(
    task: str,
    /,
    *,
    count: int = auditing.COUNT,
    pictures: int = auditing.PICTURES,
    plot: Path | None = None,
    json: bool = False,
    flags: TaskFlags = DEFAULT_FLAGS,
) -> int:
    """Check a task's promises on examples of all its splits, whatever --split is. The status is 1 if one is broken.

    Args:
        task: A task id (see `svibjax list`), or a world's TOML file.
        count: The first examples of each split to sample. A smaller split is taken whole.
        pictures: How many of those to render at 128 pixels, for the checks of visibility.
        plot: A PNG file to draw the audit in: a new one, or an earlier plot.
        json: Print JSON.
    """
    made = flags.make(task)
    if plot := plot and plot.expanduser():
        check_audit_plot_path(plot)
    with progress_bar() as progress:
        bar = progress.add_task("Auditing", total=None)
        result = auditing.audit(
            made,
            count=count,
            pictures=pictures,
            progress=lambda done, total: progress.update(bar, completed=done, total=total),
        )
    checks = [dataclasses.asdict(check) | {"share": check.share} for check in result.checks]
    document = vars(result) | {"checks": checks, "broken": len(result.broken)}
    print(dumps(document, indent=2, default=str) if json else format_audit(result))
    if plot:  # after the figures, so that a full disk does not lose them
        write_audit_plot(plot, result)
    return 1 if result.broken else 0
