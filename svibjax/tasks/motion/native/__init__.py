"""The published layout."""

from svibjax.tasks.motion.native.writer import OUTPUTS, entry, read_pictures, shown_files, write_tables

__all__ = ["OUTPUTS", "entry", "read_pictures", "shown_files", "write_tables"]
