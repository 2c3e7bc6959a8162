"""The published layout."""

from svibjax.tasks.svib.native.writer import OUTPUTS, entry, read_format_1, read_pictures, write_tables

__all__ = ["OUTPUTS", "entry", "read_format_1", "read_pictures", "write_tables"]
