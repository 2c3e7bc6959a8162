"""Present an audit as a text table, and as a plot with one bar for each check."""

import collections
import itertools
from pathlib import Path

from svibjax.auditing.results import Audit, Check, Status, Topic
from svibjax.evaluation.reports.tables import aligned, printable
from svibjax.files.figures import check_figure_path, drawing


def title(audit: Audit) -> str:
    alpha = audit.options.get("alpha")
    return printable(audit.task) + ("" if alpha is None else f", alpha {alpha}")


def summary(audit: Audit) -> str:
    """One line that counts the checks of each status."""
    counts = collections.Counter(check.status for check in audit.checks)
    statuses = ", ".join(f"{counts[status]} {status}" for status in (Status.KEPT, Status.BROKEN, Status.UNDECIDED))
    return f"Promises: {statuses}. Findings: {counts[Status.FINDING]}."


def by_topic(audit: Audit) -> dict[str, list[Check]]:
    """Group the checks under their topics' headings, in the order of `Topic`."""
    ordered = sorted(audit.checks, key=lambda check: list(Topic).index(check.topic))
    return {topic.capitalize(): list(checks) for topic, checks in itertools.groupby(ordered, lambda each: each.topic)}


def percent(share: float | None) -> str:
    """Format a share as a percentage that is 0% or 100% only if it is exactly that, and never by rounding."""
    if share is None:
        return ""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def format_audit(audit: Audit) -> str:
    """Format the result of `audit` as a text table.

    Args:
        audit: The audit to show.

    Returns:
        A table with a row for each check, grouped by topic. A row gives the number and share of the cases found, the
            share that the task promises, and the check's status. A status of "finding" marks a measurement about which
            the task promises nothing.

    Examples:
        >>> import svibjax
        >>> from svibjax import metrics
        >>> result = metrics.audit(svibjax.make("svib/dsprites/S-A"), count=8, pictures=0)
        >>> print(metrics.format_audit(result))
        svib/dsprites/S-A, alpha ...
        Sampled: train 8, val 8, test_id 8, test 8. Rendered: 0.
        ...
        Promises: ... kept, 0 broken, ... undecided. Findings: ...
    """
    rows = [["", "cases", "of", "share", "promise", ""]]
    for heading, checks in by_topic(audit).items():
        rows.append([heading])
        for check in checks:
            count, total = (f"{number:,}" if check.total else "" for number in (check.count, check.total))
            status = check.status.upper() if check.status == Status.BROKEN else check.status
            note = f"{status}: {printable(check.note)}" if check.note else status
            rows.append(
                [f"  {printable(check.name)}", count, total, percent(check.share), percent(check.promised), note]
            )
    sampled = ", ".join(f"{split} {count:,}" for split, count in audit.examples.items())
    head = f"{title(audit)}\nSampled: {sampled}. Rendered: {sum(audit.pictures.values()):,}."
    return "\n\n".join([head, aligned(rows, notes=True), summary(audit)])


_SIGNATURE = "svibjax audit plot"
_COLORS = {Status.KEPT: "#2a7f62", Status.BROKEN: "#c1121f", Status.FINDING: "#1f5fa8"}
_GREY = "#777777"


def check_audit_plot_path(path: Path) -> None:
    """Refuse a path that holds anything but an earlier plot of an audit."""
    check_figure_path(path, _SIGNATURE, "--plot")


def write_audit_plot(path: Path, audit: Audit) -> None:
    """Plot each check's share of cases as a bar, with a mark at the promised share, as a PNG file."""
    check_audit_plot_path(path)
    rows: list[str | Check] = []
    for heading, checks in by_topic(audit).items():
        rows += [heading, *checks]
    with drawing(path, (10, 0.22 * len(rows) + 1.2), _SIGNATURE) as figure:
        figure.suptitle(f"{title(audit)[-90:]}\n{summary(audit)}")
        axes = figure.subplots()
        axes.set(xlim=(-2, 102), ylim=(len(rows) - 0.5, -0.5), xlabel="Share of cases, %. Black marks: the promise.")
        axes.set_yticks(range(len(rows)), [row if isinstance(row, str) else printable(row.name)[:70] for row in rows])
        axes.tick_params(axis="y", length=0)
        axes.grid(color="#eeeeee")
        axes.set_axisbelow(True)
        for place, row in enumerate(rows):
            if isinstance(row, str):
                axes.get_yticklabels()[place].set_fontweight("bold")
                continue
            color = _COLORS.get(row.status, _GREY)
            axes.barh(place, 100 * (row.share or 0), height=0.6, color=color)
            if row.promised is not None:
                axes.plot(100 * row.promised, place, "|", color="black", markersize=12)
            text = f"{row.status}, {percent(row.share)}" if row.total else row.status
            axes.text(104, place, text, color=color, va="center")
