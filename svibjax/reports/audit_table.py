"""An audit as plain text."""

import collections
import itertools

from svibjax.metrics.audits.checks import Audit, Check, Status, Topic
from svibjax.reports.tables import aligned, printable


def title(audit: Audit) -> str:
    alpha = audit.options.get("alpha")
    return printable(audit.task) + ("" if alpha is None else f", alpha {alpha}")


def summary(audit: Audit) -> str:
    counts = collections.Counter(check.status for check in audit.checks)
    promises = ", ".join(f"{counts[status]} {status}" for status in (Status.KEPT, Status.BROKEN, Status.UNDECIDED))
    return f"Promises: {promises}. Findings: {counts[Status.FINDING]}."


def by_topic(audit: Audit) -> dict[str, list[Check]]:
    ordered = sorted(audit.checks, key=lambda check: list(Topic).index(check.topic))
    return {topic.capitalize(): list(checks) for topic, checks in itertools.groupby(ordered, lambda each: each.topic)}


def percent(share: float | None) -> str:
    """Only none is 0%, and only all is 100%."""
    if share is None:
        return ""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def format_audit(audit: Audit) -> str:
    """A table of an audit's checks."""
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
