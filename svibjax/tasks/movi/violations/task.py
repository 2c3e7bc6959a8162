"""The task `movi/violations`, and its options."""

import dataclasses
from typing import Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.compiling import compiled
from svibjax.core.errors import match_names
from svibjax.core.types import Alpha, Document
from svibjax.objects.backgrounds import background_names
from svibjax.tasks.flags import NAMES
from svibjax.tasks.movi.annotations import OUTPUTS
from svibjax.tasks.movi.base import ClipOptions, ClipTask
from svibjax.tasks.movi.violations.records import ViolationClips
from svibjax.tasks.movi.violations.sampler.clips import ROUND, Source, ViolationSampler
from svibjax.tasks.movi.violations.stage import STAGE_FIELDS, scene_at, violation_scene
from svibjax.tasks.movi.violations.vocabulary import COLORS, DIFFERENCES, LENGTH, PRINCIPLES, SHAPES, TEXTURES, VARIANTS
from svibjax.tasks.options import Names, choose_names, option
from svibjax.tasks.rendering import RenderRequest, render_clips
from svibjax.tasks.task import Codes, ExampleSampler

_OF_HIDDEN_OBJECTS = ("amodal_masks", "boxes_3d")  # the outputs that describe concealed objects too


@dataclasses.dataclass(frozen=True, kw_only=True)
class ViolationOptions(ClipOptions):
    """The options of `movi/violations`."""

    principles: Names = option(
        None, "Test only these of permanence, immutability, continuity and solidity. The default is all.", syntax=NAMES
    )

    @property
    def clip_length(self) -> int:
        return LENGTH

    def checked(self, task_id: str) -> Self:
        principles = choose_names("principle", self.principles, PRINCIPLES)
        return dataclasses.replace(super().checked(task_id), principles=principles)


@compiled
def _of_subjects(masks: Array) -> Array:
    """[B, H, W]: 1 where the masks [B, 1, H, W] show a subject, and else 0."""
    return ((masks[:, 0] == 1) | (masks[:, 0] == 2)).astype(jnp.uint8)


@compiled
def _none_of(flags: Array) -> Array:
    return flags & False


class ViolationTask(ClipTask[ViolationClips]):
    """The task `movi/violations`: tell clips that are physically possible from clips that are not.

    In `val` and `test`, rows 4k to 4k + 3 are two possible and two impossible clips of one scene, in a random order,
    and both classes are made of the same frames. In `train`, each row is a possible clip of a scene of its own. Make
    the task with `svibjax.make`. Its batches are `ViolationClips`, and docs/violations.md lists its options.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("movi/violations", split="test", principles="solidity")
        >>> len(task), task.options["principles"]
        (4800, ('solidity',))
    """

    version = 1
    split_sizes = {"train": 24_000, "val": 480, "test": 4_800}  # noqa: RUF012
    record_type = ViolationClips
    options_type = ViolationOptions
    quantities = (*ClipTask.quantities, "worlds", "swap_frame", "violation_frame", "violation_mask")
    scene_fields = (*STAGE_FIELDS, "index", "object_present", "possible", "violation_frame")
    stage = staticmethod(scene_at)

    @property
    def has_twins(self) -> bool:
        """Whether the split has four clips of each scene. The training split has one, which is possible."""
        return bool(self.options["split"] != "train")

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        """The values of the factors `shape` and `color`, in the order of the last axis of `factors`."""
        return {"shape": SHAPES, "color": tuple(COLORS)}

    @property
    def codes(self) -> Codes:
        looks = {"variants": VARIANTS, "textures": TEXTURES, "background": background_names()}
        return {"principle": PRINCIPLES, "difference": DIFFERENCES, "factors": dict(self.vocabulary), **looks}

    @property
    def identity(self) -> Document:
        return {name: value for name, value in super().identity.items() if name != "frames"}

    def sampler(self, alpha: Alpha) -> tuple[ExampleSampler, Source]:
        principles = np.resize(np.array([*map(PRINCIPLES.index, self.options["principles"])], np.int32), ROUND)
        return ViolationSampler(), Source(self.root_key, principles, np.array(self.has_twins))

    def is_rendered(self, field: str) -> bool:
        return field == "violation_mask" or super().is_rendered(field)

    def draw(self, scenes: ViolationClips, request: RenderRequest) -> dict[str, Array]:
        outputs = match_names("output", request.outputs, OUTPUTS)
        hidden = [name for name in outputs if name in _OF_HIDDEN_OBJECTS]
        fields = super().draw(scenes, request._replace(outputs=[name for name in outputs if name not in hidden]))
        if hidden:  # the frames leave concealed objects out, so these outputs need a pass of their own
            whole = scenes.replace(concealed=_none_of(scenes.concealed))
            fields = super().draw(whole, request._replace(outputs=hidden)) | fields
        masks = render_clips(violation_scene, 1, self.mesh, scenes, RenderRequest(image_size=request.image_size))
        return fields | {"violation_mask": _of_subjects(masks["masks"])}
