"""The published layout."""

from svibjax.tasks.stupd.native.writer import OUTPUTS, entry, read_pictures, write_tables

__all__ = ["OUTPUTS", "entry", "read_pictures", "write_tables"]
