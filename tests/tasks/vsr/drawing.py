"""Samples of one batch size on one device, so that the caption tests share a compiled sampler."""

import functools
import re

import jax
import numpy as np
from tasks.vsr import reader

import svibjax

LEVELS = ("easy", "medium", "hard")
BATCH = 140  # two batches hold a four of each relation
GEOMETRY = ("sizes", "positions", "rotations", "facing", "part_centers", "part_sizes", "part_kinds", "seats")
GEOMETRY += ("cavities", "camera_position", "camera_rotation")


def make(task_id="vsr/random", **options):
    return svibjax.make(task_id, **options)


def draw(task, batches=1, start=0, **options):
    drawn = [jax.device_get(task.sample(start + BATCH * n + np.arange(BATCH), **options)) for n in range(batches)]
    return jax.tree.map(lambda *fields: np.concatenate(fields), *drawn)


@functools.cache
def _survey(level):
    return draw(make(difficulty=level), 20)


def survey(level="medium"):
    """10 fours of each relation."""
    return _survey(level)


@functools.cache
def vocabulary():
    return make().vocabulary


def relation_of(batch, row):
    return vocabulary()["relation"][batch.relation[row]]


def frame_in(caption):
    """The frame that a caption's words name."""
    found = re.search(r"from (?:the|that) ([^',]+)'s (?:perspective|point of view|viewpoint)\.", caption)
    return found and ("viewer" if found[1] == "viewer" else "object")


def scene_of(batch, row):
    """A row as the export describes it."""
    nouns = [vocabulary()["noun"][number] if number >= 0 else None for number in batch.categories[row]]
    colors = [vocabulary()["color_name"][number] if number >= 0 else None for number in batch.color_names[row]]
    return {name: batch[name][row].astype(float) for name in GEOMETRY} | {"nouns": nouns, "colors": colors}


def misread(task, batch):
    """The captions whose words do not lead to slots 0 and 1."""
    nouns, captions = vocabulary()["noun"], task.captions(batch)
    return [
        caption
        for row, caption in enumerate(captions)
        if reader.named_slots(scene_of(batch, row), reader.parse(caption, nouns)) != (0, 1)
    ]
