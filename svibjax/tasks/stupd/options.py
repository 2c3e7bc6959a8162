"""The options of the STUPD tasks."""

import dataclasses
from collections.abc import Iterable
from typing import Self

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.tasks.catalogue_scenes.task import DifficultyOptions, SceneryOptions
from svibjax.tasks.flags import FRAME_NUMBERS, NAMES
from svibjax.tasks.options import HoldOutOptions, Names, check_frames, choose_names, option
from svibjax.tasks.stupd.labels.intervals import LONGEST, RULES, TEMPORAL
from svibjax.tasks.stupd.vocabulary import CATALOGUE, DYNAMIC, FRAMES, SPATIAL, STATIC

RELATIONS_OF = {"stupd/static": STATIC, "stupd/dynamic": DYNAMIC, "stupd/spatial": SPATIAL, "stupd/temporal": TEMPORAL}
CLIP_LENGTHS = {"stupd/static": 1, "stupd/dynamic": FRAMES, "stupd/spatial": FRAMES, "stupd/temporal": LONGEST}


@dataclasses.dataclass(frozen=True, kw_only=True)
class StupdOptions(DifficultyOptions, SceneryOptions, HoldOutOptions):
    """The options of all four STUPD tasks."""

    relations: Names = option(None, "Draw only these relations. The default is all of the task's.", syntax=NAMES)
    categories: Names = option(
        None, "Use only subjects and objects of these categories. The default is all.", syntax=NAMES
    )
    frames: int | Iterable[int] | None = option(
        None, "Render only these frames of each clip, counted from 0. The default is all.", syntax=FRAME_NUMBERS
    )

    def checked(self, task_id: str) -> Self:
        frames = check_frames(self.frames, CLIP_LENGTHS[task_id])
        if task_id == "stupd/temporal" and frames[0]:
            raise SvibjaxError(f"frames is {self.frames!r}, and a time point has frame 0 alone; add 0.")
        checked = super().checked(task_id)
        return dataclasses.replace(
            checked,
            relations=choose_names("relation", self.relations, RELATIONS_OF[task_id]),
            categories=choose_names("category", self.categories, CATALOGUE.with_own(checked.catalogue).names),  # type: ignore[arg-type]
            frames=frames,
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class SpatialOptions(StupdOptions):
    """The options of `stupd/static`, `stupd/dynamic` and `stupd/spatial`."""

    everyday: bool = option(
        False, "In the spatial tasks, use looser senses (a rider is above a horse) and more varied cameras."
    )

    def checked(self, task_id: str) -> Self:
        if not isinstance(self.everyday, bool):
            raise SvibjaxError(f"everyday is {self.everyday!r}; use True or False.")
        return super().checked(task_id)


@dataclasses.dataclass(frozen=True, kw_only=True)
class TemporalOptions(StupdOptions):
    """The options of `stupd/temporal`."""

    rules: str = option(
        "clean", "How stupd/temporal defines its relations: clean, or published for the original's rules."
    )

    def checked(self, task_id: str) -> Self:
        return dataclasses.replace(super().checked(task_id), rules=match_name("rules", self.rules, RULES))
