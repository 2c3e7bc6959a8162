"""Present the scores on the parts of a mix as one table."""

import dataclasses

from svibjax.evaluation.metrics.accuracy import Score
from svibjax.evaluation.reports.tables import aligned, percent_text
from svibjax.evaluation.scorers import ScoredReplies

_HEADINGS = ("Part", "version", "of", "%", "95% interval", "chance", "pairs", "unanswered", "unparsable")


def _percent(score: Score | None) -> str:
    return percent_text(score.accuracy) if score and score.accuracy is not None else ""


def _row(name: str, report: ScoredReplies) -> list[str]:
    overall, version = report.overall, report.provenance and report.provenance.version
    interval = "{} to {:>5}".format(*map(percent_text, overall.interval)) if overall.interval else ""
    row = [name, str(version), f"{overall.count:,}", _percent(overall), interval, percent_text(overall.chance)]
    row += [_percent(report.pairs), f"{len(report.missing):,}", f"{len(report.unparsable):,}"]
    if against := report.against:
        row.append(
            "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * each for each in (against.difference, *against.interval)))
        )
    return row


@dataclasses.dataclass(frozen=True)
class MixScores:
    """The result of `score` on a mix. It prints as a table with a row for each part.

    There is no total, because the parts have different levels of chance.

    Attributes:
        parts: The report on each task and level, by the name of its folder.
    """

    parts: dict[str, ScoredReplies]

    def __str__(self) -> str:
        reports = list(self.parts.values())
        headers = dict.fromkeys(
            f"{each.provenance.model}, split {each.provenance.split}{each.sources.rules}"
            for each in reports
            if each.provenance
        )
        headings = [*_HEADINGS, *["difference"] * bool(reports[0].against)]
        return "\n".join([*headers, aligned([headings, *(_row(*part) for part in self.parts.items())])])
