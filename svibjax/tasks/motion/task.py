"""The motion question tasks."""

import functools
import string

import jax
import numpy as np
from jax import Array

from svibjax.core.compiling import is_traced
from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Alpha, Document
from svibjax.objects.catalogue import Catalogue
from svibjax.tasks.catalogue_scenes.scene import FRAME_FIELDS, SCENE_FIELDS
from svibjax.tasks.catalogue_scenes.task import SceneryTask
from svibjax.tasks.motion.options import MotionOptions, StrictOptions
from svibjax.tasks.motion.prompts import Wording, word
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.render import render_outlined
from svibjax.tasks.motion.sampler.casts import all_casts, category_pools
from svibjax.tasks.motion.sampler.questions import Choices, MotionSampler, Source
from svibjax.tasks.motion.sampler.recipes import ranges_of
from svibjax.tasks.motion.sampler.search import ROUNDS, Demands
from svibjax.tasks.motion.vocabulary import (
    CATALOGUE,
    CONTEXT_FRAMES,
    CUES,
    GROUPS,
    GROUPS_OF_QUESTION,
    MOST_OPTIONS,
    MULTIPLES,
    NO_CUE,
    OPTIONS,
    QUESTIONS,
    REFERENCES,
    STRICT,
    TRAPS,
    WORDINGS,
)
from svibjax.tasks.options import check_frames
from svibjax.tasks.rendering import RenderRequest
from svibjax.tasks.task import Codes, ExampleSampler

SPLIT_SIZES = {"train": 20_000, "val": 1_200, "test": 2_400}
_WORDED = ("question", "window", "targets", "categories", "options", "answer")  # the fields that `texts` needs


class MotionTask(SceneryTask[Questions]):
    """The task `motion/qa`: answer a multiple-choice question about how the camera or an object moves in a clip.

    Each example is a clip of its own, with one question of six types. Make the task with `svibjax.make`. Its batches
    are `Questions`, and docs/motion.md lists its options.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("motion/qa", split="test", groups="HH")
        >>> len(task), task.options["groups"]
        (2400, ('LHH', 'HLH', 'HHH'))
        >>> task.vocabulary["question"][0]
        'camera_translation_direction'
    """

    version = 3
    frames = ("images",)
    split_sizes = SPLIT_SIZES
    record_type = Questions
    options_type: type[StrictOptions] = MotionOptions
    quantities = ("wording", "window", "frame_numbers")
    scene_fields, scene_field_rank = ("focal", "targets", "window", *SCENE_FIELDS, *FRAME_FIELDS), 0
    _built_in = CATALOGUE

    def __init__(self, task_id: str, **options: object) -> None:
        super().__init__(task_id, **options)
        self.pools = category_pools(self.catalogue, only_own=(self.options["catalogue"] or {}).get("replace", False))

    @functools.cached_property
    def catalogue(self) -> Catalogue:
        """The objects that the sampler draws from: the built-in ones and the user's.

        The built-in ones stay even if the user's catalogue sets `replace`, because they are needed as props: objects
        that stand still, whose parallax shows how the camera moves.
        """
        own = self.options.get("catalogue")
        return CATALOGUE.with_own(own and own | {"replace": False})

    @property
    def frames_per_example(self) -> int:
        return len(self.options["frames"])

    @property
    def identity(self) -> Document:
        names = ["split", "seed", "questions", "groups", "cue"]
        if (self.id, self.version) == (STRICT, 1):  # stored tasks of that version have no `groups`
            names.remove("groups")
        return {name: self.options[name] for name in names if name in self.options} | self._scenery_identity

    @property
    def vocabulary(self) -> dict[str, tuple[str, ...]]:
        """The names behind the integer fields.

        The keys are `question`, `option`, `group`, `cue`, `trap`, `reference`, `category`, `variant`, `background`,
        `place`, `furniture` and `color_name`.
        """
        return {
            "question": QUESTIONS,
            "option": OPTIONS,
            "group": GROUPS,
            "cue": CUES,
            "trap": TRAPS,
            "reference": REFERENCES,
            "category": self.catalogue.names,
            **self._scenery_names,
        }

    @property
    def codes(self) -> Codes:
        letters = dict.fromkeys(("answer_index", "image_motion_index"), tuple(string.ascii_uppercase[:MOST_OPTIONS]))
        objects = {"categories": self.catalogue.names, "variants": self.catalogue.variant_names}
        references = {"references": REFERENCES} if self._is_levelled else {}
        return {**super().codes, **letters, **objects, **references, "options": OPTIONS, "answer": OPTIONS}

    def groups_of(self, question: str) -> tuple[str, ...]:
        """The groups that the task draws for one type of question.

        Args:
            question: The type's name, from `vocabulary["question"]`.

        Returns:
            Those of the option `groups` in which that type is asked.
        """
        return tuple(group for group in self.options["groups"] if group in GROUPS_OF_QUESTION[question])

    def sampler(self, alpha: Alpha) -> tuple[ExampleSampler, Source]:
        options = self.options
        # Earlier versions asked every type in every group, so their stored options must get past `make`.
        for name in (name for name in options["questions"] if not self.groups_of(name)):
            raise SvibjaxError(
                f"{name!r} is asked only in the groups {', '.join(GROUPS_OF_QUESTION[name])}; "
                "add one of them to groups, or leave that question out."
            )
        groups = (Choices.of(self.groups_of(name) or GROUPS, GROUPS) for name in QUESTIONS)
        return MotionSampler(self.catalogue), Source(
            root=self.root_key,
            questions=Choices.of(options["questions"], QUESTIONS),
            groups=jax.tree.map(lambda *rows: np.stack(rows), *groups),
            casts=all_casts(self.catalogue, self.pools, self.level),
            level=np.array(self.level, np.int32),
            wordings=np.int32(WORDINGS[options["split"]]),
            is_paired=np.bool(self.id == STRICT),
            demands=Demands(
                ranges=ranges_of(self.level),
                multiple=np.float32(MULTIPLES[self.level]),
                cue=np.int32(NO_CUE if options.get("cue") is None else CUES.index(options["cue"])),
                rounds=np.int32(ROUNDS),
            ),
        )

    def texts(self, batch: Questions) -> list[Wording]:
        """Put the questions of a batch into words. It runs on the host, and cannot be traced.

        Args:
            batch: A batch or a single example, with or without pixels.

        Returns:
            For each example, a named tuple of its `question`, its `options`, the right `answer` and the whole `prompt`
            for a model, all as strings.

        Raises:
            SvibjaxError: If the batch is not from a motion task, or if this is called inside `jit`.
        """
        self._check_fields(batch, _WORDED)
        if is_traced(batch["question"]):
            raise SvibjaxError("texts() makes strings, which jit cannot hold; call it on the batch that jit returns.")
        rows = Questions(
            {
                name: np.asarray(batch[name])
                for name in (*_WORDED, "wording", "color_names", "references")
                if name in batch
            }
        )
        rows = rows.select(None) if rows.question.ndim == 0 else rows
        return [word(self, rows.select(row)) for row in range(len(rows.question))]

    def draw(self, scenes: Questions, request: RenderRequest) -> dict[str, Array]:
        numbers = self.options["frames"] if request.frames is None else check_frames(request.frames, CONTEXT_FRAMES)
        return render_outlined(self._rendered_catalogue, self.mesh, scenes, numbers, self.level, request)


class StrictTask(MotionTask):
    """The task `motion/strict`: the questions of `motion/qa`, in pairs with opposite answers.

    Rows 2k and 2k + 1 have the same wording and the same objects, and differ in the motion. A model that gives one
    answer to one wording therefore gets no whole pair right.

    Examples:
        >>> import svibjax
        >>> task = svibjax.make("motion/strict", split="val")
        >>> len(task), "cue" in task.options
        (1200, False)
    """

    options_type = StrictOptions


TASKS = {"motion/qa": MotionTask, STRICT: StrictTask}
