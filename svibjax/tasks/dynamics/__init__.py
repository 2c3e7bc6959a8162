"""Dynamics: SVIB's question, asked of an interactive world. It is this project's own."""

from svibjax.tasks.family import Family

FAMILY = Family("dynamics", __name__, export_size=64)
