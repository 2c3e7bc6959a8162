"""What the family promises, checked against its own episodes."""

from svibjax.tasks.dynamics.audit.physics import clues
from svibjax.tasks.dynamics.audit.promises import check, frames, measure_pixels

__all__ = ["check", "clues", "frames", "measure_pixels"]
