"""Scores of a model's predictions."""

from svibjax.tasks.svib.scoring.image_files import read_references

__all__ = ["read_references"]
