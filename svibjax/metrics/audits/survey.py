"""Sample and render the first examples of each split, and keep what the checks read."""

import dataclasses
import hashlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

import jax
import numpy as np

from svibjax.core.records import Record
from svibjax.core.task import Task
from svibjax.metrics.audits.checks import Check

SIDE = 128  # every family states its limits on visibility at this size
_SAMPLED_AT_ONCE, _FRAMES_AT_ONCE = 256, 256
_GEOMETRY = ("positions", "sizes", "camera", "camera_position")
_MOST_KEPT = 256  # numbers an example; larger fields hold geometry, which the digest stands for


@dataclasses.dataclass(frozen=True)
class Survey:
    """By split: the task, and the small fields of its examples in NumPy, with a `digest` of their geometry.

    `pictures` has those fields for the rendered examples of all splits, and what the family's `look` counted.
    """

    tasks: dict[str, Any]
    examples: dict[str, Record]
    pictures: Record | None

    @property
    def task(self) -> Any:
        """The training split."""
        return self.tasks["train"]

    def each(self, read: Callable[[Record], np.ndarray]) -> dict[str, np.ndarray]:
        return {split: read(examples) for split, examples in self.examples.items()}

    def joined(self, read: Callable[[Record], np.ndarray]) -> np.ndarray:
        return np.concatenate(list(self.each(read).values()))


class FamilyAudit(Protocol):
    """A module."""

    def frames(self, task: Any) -> int:
        """How many frames of an example `look` renders."""

    def look(self, task: Any, scenes: Any) -> dict[str, np.ndarray]:
        """Render the scenes, and count what shows."""

    def check(self, survey: Survey) -> Iterable[Check]:
        """The checks that are the family's own."""


def pixels_of(masks: Any, objects: int) -> np.ndarray:
    """[..., objects]: how many pixels each object has in masks [..., H, W]."""
    masks = np.asarray(masks)
    return np.stack([np.count_nonzero(masks == slot + 1, axis=(-2, -1)) for slot in range(objects)], axis=-1)


def _summary(scenes: Record) -> Record:
    columns = [scenes[name].reshape(len(scenes.valid), -1) for name in _GEOMETRY if name in scenes]
    digests = b"".join(hashlib.blake2b(row.tobytes(), digest_size=16).digest() for row in np.hstack(columns))
    small = {name: field for name, field in scenes.items() if field.dtype.kind != "f" or field[0].size <= _MOST_KEPT}
    return Record(small, digest=np.frombuffer(digests, np.int64).reshape(-1, 2))


def _join(records: list[Record]) -> Record:
    return Record({name: np.concatenate([record[name] for record in records]) for name in records[0]})


def _scenes(task: Task, count: int) -> Iterator[Record]:
    for start in range(0, count, _SAMPLED_AT_ONCE):
        # Unlike sample(), this reports an invalid example without raising.
        scenes = jax.device_get(task._sample(start + np.arange(_SAMPLED_AT_ONCE), None))
        yield scenes.select(slice(count - start))


def _sightings(family: FamilyAudit, task: Task, scenes: Record) -> Iterator[Record]:
    size = max(1, min(_FRAMES_AT_ONCE // family.frames(task), 32) // task.mesh.size) * task.mesh.size
    for start in range(0, len(scenes.valid), size):
        rows = np.arange(start, min(start + size, len(scenes.valid)))
        padded = scenes.select(np.resize(rows, size))
        yield _summary(padded).replace(**family.look(task, padded)).select(slice(len(rows)))


def take_survey(
    family: FamilyAudit,
    tasks: dict[str, Task],
    counts: dict[str, int],
    pictures: dict[str, int],
    advance: Callable[[int], object] = int,
) -> Survey:
    """`advance` is told of each batch of examples that is sampled or rendered."""
    examples, sightings = {}, []
    for split, task in tasks.items():
        summaries, wanted = [], pictures[split]
        for scenes in _scenes(task, counts[split]):
            summaries.append(_summary(scenes))
            advance(len(scenes.valid))
            for sighting in _sightings(family, task, scenes.select(slice(wanted))):
                sightings.append(sighting)
                wanted -= len(sighting.valid)
                advance(len(sighting.valid))
        examples[split] = _join(summaries)
    return Survey(tasks, examples, _join(sightings) if sightings else None)
