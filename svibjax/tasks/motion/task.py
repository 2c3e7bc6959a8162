"""The motion question task."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh

from svibjax.core.compiling import compiled
from svibjax.core.errors import ImageSize, SvibjaxError, match_name, match_names
from svibjax.core.keys import root_key
from svibjax.core.mapping import WHOLE_SHARD, map_examples
from svibjax.core.task import Task
from svibjax.objects.backgrounds import background_names
from svibjax.renderers.settings import OUTPUTS_3D
from svibjax.tasks.motion.casting import CATALOGUE
from svibjax.tasks.motion.marks import outlined
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.sampler import Menu, MotionSampler, Source
from svibjax.tasks.motion.search import ROUNDS
from svibjax.tasks.motion.vocabulary import (
    COHORTS,
    CONTEXT_FRAMES,
    CUES,
    GROUPS,
    MEASURED_FRAMES,
    NO_CUE,
    OPTIONS,
    QUESTIONS,
    QUESTIONS_WITH_CUE,
    TRAPS,
)
from svibjax.tasks.motion.wording import Wording, word
from svibjax.tasks.options import Names, check_frames, choose_names, common_options
from svibjax.tasks.scenery.filming import PIXEL_FIELDS, choose_frames, film
from svibjax.tasks.scenery.staging import FRAME_FIELDS, SCENE_FIELDS

_OUTPUTS = (*(name for name in OUTPUTS_3D if name != "flow"), "context")
_RENDERED = (*PIXEL_FIELDS, "context_images", "context_masks")
_WORDED = ("question", "window", "targets", "categories", "options", "answer")


def _check_groups(names: Names) -> tuple[str, ...]:
    chosen = {
        group for name in choose_names("group", names, (*GROUPS, *COHORTS)) for group in COHORTS.get(name, (name,))
    }
    return tuple(group for group in GROUPS if group in chosen)


def _check_questions(names: Names, cue: str | None) -> tuple[str, ...]:
    possible = QUESTIONS if cue is None else tuple(QUESTIONS[number] for number in QUESTIONS_WITH_CUE[cue])
    chosen = possible if names is None else choose_names("question", names, QUESTIONS)
    if impossible := [name for name in chosen if name not in possible]:
        raise SvibjaxError(
            f"{impossible[0]!r} never has the cue {cue!r}; leave cue out, or choose from: {', '.join(possible)}."
        )
    return chosen


def _mark(_: None, clips: tuple[Array, Array, Array]) -> Array:
    return jax.vmap(outlined)(*clips)


@compiled
def _columns(fields: dict[str, Any], numbers: tuple[int, ...]) -> dict[str, Any]:
    return {name: field[:, np.array(numbers)] for name, field in fields.items()}


class MotionTask(Task[Questions]):
    """Clips with one multiple-choice question each. Made by `svibjax.make`."""

    version = 1
    frames = ("images",)

    def __init__(
        self,
        task_id: str,
        *,
        split: str = "train",
        seed: int = 0,
        questions: Names = None,
        groups: Names = None,
        cue: str | None = None,
        frames: int | Iterable[int] | None = None,
        image_size: ImageSize = 128,
        quality: str = "default",
        mesh: Mesh | None = None,
    ) -> None:
        self.split_sizes = {"train": 20_000, "val": 1_200, "test": 2_400}
        options = common_options(self.split_sizes, split, seed, image_size, quality)
        cue = None if cue is None else match_name("cue", cue, CUES)
        options |= {"questions": _check_questions(questions, cue), "groups": _check_groups(groups), "cue": cue}
        options["frames"] = MEASURED_FRAMES if frames is None else check_frames(frames, CONTEXT_FRAMES)
        super().__init__(task_id, options, mesh)

    @property
    def frames_per_example(self) -> int:
        return len(self.options["frames"])

    @property
    def identity(self) -> dict[str, Any]:
        return {name: self.options[name] for name in ("split", "seed", "questions", "groups", "cue")}

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        """The names behind the integer fields."""
        return {
            "question": QUESTIONS,
            "option": OPTIONS,
            "group": GROUPS,
            "cue": CUES,
            "trap": TRAPS,
            "category": CATALOGUE.names,
            "variant": CATALOGUE.variant_names,
            "background": background_names(),
        }

    def _sampler(self, alpha: Any) -> tuple[MotionSampler, Source]:
        if alpha is not None:
            raise SvibjaxError(f"{self.id} holds no combinations out, so it takes no alpha; leave it out.")
        options = self.options
        return MotionSampler(), Source(
            root=root_key(self.id, self.version, options["split"], options["seed"]),
            questions=Menu.of(options["questions"], QUESTIONS),
            groups=Menu.of(options["groups"], GROUPS),
            cue=np.int32(NO_CUE if options["cue"] is None else CUES.index(options["cue"])),
            rounds=np.int32(ROUNDS),
        )

    def _own(self, scenes: Any, needed: Iterable[str]) -> Questions:
        if not isinstance(scenes, dict) or any(name not in scenes for name in needed):
            raise SvibjaxError(f"These are no scenes of {self.id}; pass what its sample() returned.")
        return Questions({name: field for name, field in scenes.items() if name not in _RENDERED})

    def texts(self, batch: Questions) -> list[Wording]:
        """The `question`, `options`, `answer` and whole `prompt` of each example, as strings. Not traceable."""
        scenes = self._own(batch, _WORDED)
        if isinstance(scenes.question, jax.core.Tracer):
            raise SvibjaxError("texts() makes strings, which jit cannot hold; call it on the batch that jit returns.")
        rows = Questions({name: np.asarray(scenes[name]) for name in _WORDED})
        rows = rows.select(None) if rows.question.ndim == 0 else rows
        return [word(rows.select(row)) for row in range(len(rows.question))]

    def render(  # type: ignore[override]
        self,
        scenes: Questions,
        *,
        frames: int | Iterable[int] | None = None,
        outputs: Iterable[str] = (),
        image_size: ImageSize | None = None,
        quality: str | None = None,
        dtype: Any = "uint8",
        softness: Any = 0.0,
    ) -> Questions:
        """`scenes` with masks, and images in which the targets are outlined. Traceable, and reads only `scenes`.

        Args:
            frames: Which of the 33 frames to draw, in place of the task's. The others cost nothing.
            outputs: Any of "boxes_2d", "depth", "normals", "amodal_masks", "boxes_3d" and "camera_matrices";
                and "context", which adds all 33 frames without outlines as `context_images` and `context_masks`.
            image_size, quality: Replace the task's.
            dtype: "float32" gives images from 0 to 1.
            softness: Pixels by which edges are widened.
        """
        scenes = self._own(scenes, (*SCENE_FIELDS, *FRAME_FIELDS, "targets"))
        settings = self._pixel_options(image_size, quality) | {"dtype": dtype, "softness": softness}
        if scenes.focal.ndim == 0:
            return self.render(scenes.select(None), frames=frames, outputs=outputs, **settings).select(0)
        outputs = match_names("output", outputs, _OUTPUTS)
        numbers = tuple(self.options["frames"] if frames is None else check_frames(frames, CONTEXT_FRAMES))
        chosen, frame_numbers = choose_frames({name: scenes[name] for name in FRAME_FIELDS}, numbers)
        if "context" in outputs:
            whole = film(CATALOGUE, self.mesh, scenes, outputs=set(outputs) - {"context"}, **settings)
            pixels = _columns(whole, numbers) | {f"context_{name}": whole[name] for name in ("images", "masks")}
        else:
            pixels = film(CATALOGUE, self.mesh, scenes | chosen, outputs=outputs, **settings)
        marked = map_examples(_mark, self.mesh, WHOLE_SHARD, None, (pixels["images"], pixels["masks"], scenes.targets))
        return scenes.replace(frame_numbers=frame_numbers, **pixels | {"images": marked})


TASKS = {"motion/qa": MotionTask}
