"""What all tasks of the family share: examples that are clips, and the step from them to pixels."""

import dataclasses
from collections.abc import Iterable
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.compiling import compiled
from svibjax.tasks.flags import FRAME_NUMBERS
from svibjax.tasks.movi.annotations import SceneAt, render_annotated
from svibjax.tasks.movi.records import TRACK_FIELDS, is_rendered
from svibjax.tasks.movi.vocabulary import LENGTH
from svibjax.tasks.options import Options, check_frames, option
from svibjax.tasks.rendering import RenderRequest, pixel_field
from svibjax.tasks.task import Examples, Task

_SINGULARS = {"images": "image", "masks": "mask"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ClipOptions(Options):
    """The options of a task whose examples are clips."""

    frames: int | Iterable[int] | None = option(None, "Only these frames of each clip.", syntax=FRAME_NUMBERS)

    @property
    def clip_length(self) -> int:
        """The number of frames in a whole clip."""
        return LENGTH

    def checked(self, task_id: str) -> Self:
        frames = check_frames(self.frames, self.clip_length)
        return dataclasses.replace(super().checked(task_id), frames=None if len(frames) == self.clip_length else frames)


@compiled
def _frame_numbers(positions: Array, numbers: tuple[int, ...]) -> Array:
    """The N `numbers` for each of B clips, as [B, N]. Deriving them from a field shards them as the batch is."""
    return jnp.zeros_like(positions[:, :1, 0, 0], jnp.int32) + np.array(numbers, np.int32)


class ClipTask(Task[Examples]):
    """A task whose examples are clips with `positions` [T, O, 3].

    Attributes:
        stage: `stage(example, time)` builds the renderer's scene of one example at a frame number from −1 to T, which
            may be traced. It compares by value, so that equal tasks share a compiled program.
    """

    frames = ("frames",)
    options_type: type[ClipOptions] = ClipOptions
    quantities: tuple[str, ...] = ("frame_numbers",)
    scene_fields: tuple[str, ...] = ("positions", "index")
    scene_field_rank = 3
    stage: SceneAt

    @property
    def length(self) -> int:
        """The number of frames in a whole clip."""
        return self.options_type(**self.options).clip_length

    @property
    def holds_out(self) -> bool:
        """Whether the split `test` shows something that training does not, so that it differs from `test_id`."""
        return False

    @property
    def frames_per_example(self) -> int:
        return len(self.options["frames"] or range(self.length))

    def is_rendered(self, field: str) -> bool:
        return is_rendered(field)

    def draw(self, scenes: Examples, request: RenderRequest) -> dict[str, Array]:
        length = scenes.positions.shape[1]
        is_whole = request.frames is None and length == self.length
        numbers = check_frames(self.options["frames"] if is_whole else request.frames, length)
        drawn = render_annotated(self.stage, length, self.mesh, scenes, request._replace(frames=numbers))
        return {"frame_numbers": _frame_numbers(scenes.positions, numbers)} | {
            name if name in TRACK_FIELDS else pixel_field("frames", _SINGULARS.get(name, name)): field
            for name, field in drawn.items()
        }
