"""Spatial captions, true or false of a picture, after Visual Spatial Reasoning (VSR)."""

from svibjax.tasks.family import Family

FAMILY = Family("vsr", __name__, credit="VSR (Liu, Emerson and Collier, arXiv:2205.00363)", export_size=416)
