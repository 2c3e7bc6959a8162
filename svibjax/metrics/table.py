"""A report as plain text."""

from svibjax.metrics.accuracy import Report, Score

_EXAMPLES = 3


def printable(name: str) -> str:
    """Names come from users' files, and must not steer the terminal."""
    return name if name.isprintable() else ascii(name)


def sections(report: Report) -> dict[str, dict[str, Score]]:
    """Every score under its heading, as the table and the plot show them."""
    headline = {"overall": report.overall, "pairs (both right)": report.pairs, "answered rows only": report.answered}
    return {
        "Accuracy": {name: score for name, score in headline.items() if score},
        "Baselines": report.baselines,
        **{f"By {name}": scores for name, scores in report.by.items()},
    }


def _examples(texts: list[str]) -> str:
    return f" ({', '.join(texts[:_EXAMPLES])}{', ...' if len(texts) > _EXAMPLES else ''})" if texts else ""


def format_scores(report: Report) -> str:
    shown, lines = {heading: scores for heading, scores in sections(report).items() if scores}, []
    width = max(len(printable(name)) for heading, scores in shown.items() for name in (heading, *scores))
    for heading, scores in shown.items():
        lines.append(f"{heading:{width + 2}} {'right':>7} {'of':>7} {'%':>6}  {'95% interval':>14}  chance")
        for name, score in scores.items():
            low, high = score.interval
            lines.append(
                f"  {printable(name):{width}} {score.correct:7,} {score.count:7,} {100 * score.accuracy:6.1f}"
                f"  {100 * low:5.1f} to {100 * high:5.1f}  {100 * score.chance:6.1f}"
            )
        lines.append("")
    lines += [f"{name.replace('_', ' ').capitalize()}: {share:.1%}" for name, share in report.figures.items()]
    return "\n".join(lines).rstrip()


def format_table(report: Report) -> str:
    """With the replies that could not be scored."""
    lines = [format_scores(report)]
    unparsable = [f"{name!a}: {reply[:40]!a}" for name, reply in report.unparsable.items()]
    lines.append(f"Unparsable, counted as wrong: {len(unparsable):,}{_examples(unparsable)}")
    lines.append(f"Missing, counted as wrong: {len(report.missing):,}{_examples(list(map(ascii, report.missing)))}")
    return "\n".join(lines)
