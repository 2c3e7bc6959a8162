"""From a record to the renderer's scenes."""
