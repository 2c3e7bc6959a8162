"""What the family promises, and the probes that look for shortcuts."""

from svibjax.tasks.vsr.audit.promises import check, frames, measure_pixels
from svibjax.tasks.vsr.audit.shortcuts import clues

__all__ = ["check", "clues", "frames", "measure_pixels"]
