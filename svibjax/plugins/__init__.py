"""What a family of your own needs to audit its tasks and to score answers to them."""

from svibjax.auditing.plain_checks import DEFAULT_CHECKS
from svibjax.auditing.results import Check, Status, Topic, finding, never
from svibjax.auditing.sample import AuditSample
from svibjax.auditing.views import Layout, View
from svibjax.evaluation.questioning import make_questioning, make_references
from svibjax.evaluation.scorers import References

__all__ = [
    "DEFAULT_CHECKS",
    "AuditSample",
    "Check",
    "Layout",
    "References",
    "Status",
    "Topic",
    "View",
    "finding",
    "make_questioning",
    "make_references",
    "never",
]
