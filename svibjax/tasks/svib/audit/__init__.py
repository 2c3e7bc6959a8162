"""The family's promises, as checks."""

from svibjax.tasks.svib.audit.promises import check, frames, measure_pixels

__all__ = ["check", "frames", "measure_pixels"]
