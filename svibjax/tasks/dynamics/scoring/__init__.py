"""Scores of a world model. It is called, so there are no files of predictions to read."""

from pathlib import Path


def read_references(path: Path) -> None:
    return None
