"""An audit as plain text."""

import collections
import itertools

from svibjax.metrics.audits.checks import Audit, Check, Status, Topic
from svibjax.metrics.table import printable


def title(audit: Audit) -> str:
    alpha = audit.options.get("alpha")
    return printable(audit.task) + ("" if alpha is None else f", alpha {alpha}")


def verdict(audit: Audit) -> str:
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
    width = max(len(printable(check.name)) for check in audit.checks)
    sampled = ", ".join(f"{split} {count:,}" for split, count in audit.examples.items())
    lines = [title(audit), f"Sampled: {sampled}. Rendered: {sum(audit.pictures.values()):,}.", ""]
    lines.append(f"{'':{width + 2}} {'cases':>8} {'of':>8} {'share':>6} {'promise':>7}")
    for heading, checks in by_topic(audit).items():
        lines.append(heading)
        for check in checks:
            count, total = (f"{number:,}" if check.total else "" for number in (check.count, check.total))
            status = check.status.upper() if check.status == Status.BROKEN else check.status
            figures = f"{count:>8} {total:>8} {percent(check.share):>6} {percent(check.promised):>7}"
            note = f": {printable(check.note)}" if check.note else ""
            lines.append(f"  {printable(check.name):{width}} {figures}  {status}{note}")
    return "\n".join([*lines, "", verdict(audit)])
