"""Reading replies, and reports of accuracy."""
