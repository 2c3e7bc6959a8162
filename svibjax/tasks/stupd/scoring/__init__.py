"""Scores of relation models, and of replies to questions."""

from svibjax.tasks.stupd.scoring.replies import read_references, reference_row, references_of

__all__ = ["read_references", "reference_row", "references_of"]
