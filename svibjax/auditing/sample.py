"""The sample that an audit's checks read: the first examples of each split, and measurements of their images."""

import dataclasses
from collections.abc import Callable
from typing import Generic

import numpy as np

from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.tasks.task import SomeTask

SIDE = 128  # the image size, in pixels, at which every family states its limits on visibility


@dataclasses.dataclass(frozen=True)
class AuditSample(Generic[SomeTask]):
    """A sample of every split of a task, which `AuditChecks.check` is given.

    Attributes:
        tasks: The task on each split.
        examples: The sampled examples of each split, in NumPy and without images. Large float fields are replaced by a
            `digest` of the scene's geometry.
        pictures: The rendered examples of all splits together, with the same fields and the ones that the family's
            `measure_pixels` adds. None if no example was rendered.

    Examples:
        >>> import numpy as np
        >>> from svibjax.plugins import AuditSample
        >>> from svibjax.tasks import Record
        >>> examples = {"train": Record(dots=np.array([1, 2])), "test": Record(dots=np.array([3]))}
        >>> AuditSample({}, examples, None).joined(lambda each: each.dots > 1).tolist()
        [False, True, True]
    """

    tasks: dict[str, SomeTask]
    examples: dict[str, Record]
    pictures: Record | None

    @property
    def task(self) -> SomeTask:
        """The task on the training split."""
        return self.tasks["train"]

    def each(self, read: Callable[[Record], np.ndarray]) -> dict[str, np.ndarray]:
        """Apply a function to the examples of each split.

        Args:
            read: Takes one split's examples, and returns an array.

        Returns:
            The arrays, by the name of their split.
        """
        return {split: read(examples) for split, examples in self.examples.items()}

    def joined(self, read: Callable[[Record], np.ndarray]) -> np.ndarray:
        """Apply a function to the examples of each split, and join the results.

        Args:
            read: Takes one split's examples, and returns an array.

        Returns:
            The arrays, concatenated along their first axis.
        """
        return np.concatenate(list(self.each(read).values()))


def pixels_of(masks: Tensor, objects: int) -> np.ndarray:
    """Count the pixels of each object in masks [..., H, W], and return [..., objects]."""
    masks = np.asarray(masks)
    return np.stack([np.count_nonzero(masks == slot + 1, axis=(-2, -1)) for slot in range(objects)], axis=-1)
