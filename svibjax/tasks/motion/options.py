"""The options of the motion tasks."""

import dataclasses
from collections.abc import Iterable
from typing import Self

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.tasks.catalogue_scenes.task import DifficultyOptions, SceneryOptions
from svibjax.tasks.flags import FRAME_NUMBERS, NAMES
from svibjax.tasks.motion.vocabulary import (
    COHORTS,
    CONTEXT_FRAMES,
    CUES,
    GROUPS,
    GROUPS_OF_QUESTION,
    MEASURED_FRAMES,
    QUESTIONS,
    QUESTIONS_WITH_CUE,
)
from svibjax.tasks.options import Names, check_frames, choose_names, option


def _check_groups(names: Names) -> tuple[str, ...]:
    """Check the option `groups`, and expand each cohort (a name for several groups, such as "HH") into them."""
    chosen = {
        group for name in choose_names("group", names, (*GROUPS, *COHORTS)) for group in COHORTS.get(name, (name,))
    }
    return tuple(group for group in GROUPS if group in chosen)


def _check_questions(names: Names, cue: str | None, groups: Names) -> tuple[str, ...]:
    """Check the option `questions`. By default it is every type that can have the `cue`, in one of the `groups`."""
    possible = QUESTIONS if cue is None else tuple(QUESTIONS[number] for number in QUESTIONS_WITH_CUE[cue])
    if names is None:
        return tuple(name for name in possible if set(GROUPS_OF_QUESTION[name]) & set(_check_groups(groups)))
    chosen = choose_names("question", names, QUESTIONS)
    if impossible := [name for name in chosen if name not in possible]:
        raise SvibjaxError(
            f"{impossible[0]!r} never has the cue {cue!r}; leave cue out, or choose from: {', '.join(possible)}."
        )
    return chosen


@dataclasses.dataclass(frozen=True, kw_only=True)
class StrictOptions(DifficultyOptions, SceneryOptions):
    """The options of `motion/strict`. It has no `cue`, because the two rows of a pair may have different cues."""

    questions: Names = option(None, "Ask only these types of question. The default is all that can be.", syntax=NAMES)
    groups: Names = option(
        None,
        "Draw only these groups, LLL to HHH (low or high camera path, camera rotation and object motion), "
        "or the cohorts LL, LH, HL and HH.",
        syntax=NAMES,
    )
    frames: int | Iterable[int] | None = option(
        None, "Render only these of a clip's frames 0 to 32. The default is every fourth.", syntax=FRAME_NUMBERS
    )

    def checked(self, task_id: str) -> Self:
        frames = MEASURED_FRAMES if self.frames is None else check_frames(self.frames, CONTEXT_FRAMES)
        return dataclasses.replace(
            super().checked(task_id),
            questions=_check_questions(self.questions, None, self.groups),
            groups=_check_groups(self.groups),
            frames=frames,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class MotionOptions(StrictOptions):
    """The options of `motion/qa`."""

    cue: str | None = option(
        None, "Only clips whose image motion suggests the right answer (consistent), or a wrong one (conflict)."
    )

    def checked(self, task_id: str) -> Self:
        cue = None if self.cue is None else match_name("cue", self.cue, CUES)
        questions = _check_questions(self.questions, cue, self.groups)
        return dataclasses.replace(super().checked(task_id), questions=questions, cue=cue)
