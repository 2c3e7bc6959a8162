"""An audit as a picture: one bar for each check."""

from pathlib import Path

from svibjax.formats.pictures import check_replaceable
from svibjax.metrics.audits.checks import Audit, Check, Status
from svibjax.reports.audit_table import by_topic, percent, summary, title
from svibjax.reports.figures import drawing
from svibjax.reports.tables import printable

_SIGNATURE = "svibjax audit plot"
_COLORS = {Status.KEPT: "#2a7f62", Status.BROKEN: "#c1121f", Status.FINDING: "#1f5fa8"}
_GREY = "#777777"


def check_audit_plot_path(path: Path) -> None:
    check_replaceable(path, _SIGNATURE, "--plot")


def write_audit_plot(path: Path, audit: Audit) -> None:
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
