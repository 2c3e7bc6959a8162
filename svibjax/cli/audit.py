"""`svibjax audit`."""

import dataclasses
from json import dumps
from pathlib import Path

import svibjax
from svibjax.auditing import run
from svibjax.auditing.report import format_audit
from svibjax.cli.flags import NO_FLAGS, TaskFlags
from svibjax.cli.progress import progress_bar


def audit(
    task: str,
    /,
    *,
    count: int = run.COUNT,
    pictures: int = run.PICTURES,
    plot: Path | None = None,
    json: bool = False,
    flags: TaskFlags = NO_FLAGS,
) -> int:
    """Check a task for leaks between splits, imbalance, shortcuts and other faults.

    All splits are sampled, whatever --split is. The exit status is 1 if a check is broken.

    Args:
        task: A task id from `svibjax list`, or a TOML file that defines a world.
        count: How many examples to sample from the start of each split. A smaller split is taken whole.
        pictures: How many of each split's sampled examples to render at 128 pixels, for the checks of visibility.
        plot: A PNG or PDF file in which to plot the audit. An existing file is replaced only if it is an earlier plot.
        json: Print the result as JSON.
    """
    made = svibjax.make(task, **flags.options(task))
    with progress_bar("Auditing") as progress:
        result = run.audit(made, count=count, pictures=pictures, plot=plot, progress=progress)
    checks = [dataclasses.asdict(check) | {"share": check.share} for check in result.checks]
    document = vars(result) | {"checks": checks, "broken": len(result.broken)}
    print(dumps(document, indent=2, default=str) if json else format_audit(result))
    return 1 if result.broken else 0
