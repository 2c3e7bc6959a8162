"""The options of the caption tasks."""

import dataclasses
from typing import Self

from svibjax.core.errors import SvibjaxError, match_name
from svibjax.tasks.catalogue_scenes.task import DifficultyOptions, SceneryOptions
from svibjax.tasks.flags import NAMES
from svibjax.tasks.options import HoldOutOptions, Names, choose_names, option
from svibjax.tasks.vsr.vocabulary.grammar import MEASURED_ROWS, PLAIN_RELATIONS, REFERENCE_FRAMES, RELATIONS

PLAIN = "vsr/plain"
_MIXES = ("uniform", "measured")


def _chosen_relations(names: Names, mix: str, offered: tuple[str, ...]) -> tuple[str, ...]:
    """Check the option `relations`. With `mix="measured"`, a chosen relation must occur in VSR."""
    chosen = choose_names("relation", names, offered)
    unseen = [name for name in chosen if not MEASURED_ROWS[name]]
    if mix == "measured" and unseen and chosen != offered:
        raise SvibjaxError(
            f"{unseen[0]!r} has no rows in VSR, so the measured mix never draws it; leave it out, or use mix='uniform'."
        )
    return chosen


@dataclasses.dataclass(frozen=True, kw_only=True)
class CaptionOptions(DifficultyOptions, SceneryOptions, HoldOutOptions):
    """The options of `vsr/random`, `vsr/zeroshot` and `vsr/plain`."""

    relations: Names = option(None, "Draw only these relations. The default is all of the task's.", syntax=NAMES)
    reference_frame: str = option(
        "either", "Whose left, right, front and back a caption means: viewer, object, or either at random."
    )
    mix: str = option("uniform", "How often each relation is drawn: uniform, or measured to follow VSR's counts.")
    image_format: str = option("jpg", "The format of a native export's images: jpg, which VSR's loader needs, or png.")

    def checked(self, task_id: str) -> Self:
        mix = match_name("mix", self.mix, _MIXES)
        return dataclasses.replace(
            super().checked(task_id),
            relations=_chosen_relations(self.relations, mix, PLAIN_RELATIONS if task_id == PLAIN else RELATIONS),
            reference_frame=match_name("reference_frame", self.reference_frame, REFERENCE_FRAMES),
            mix=mix,
            image_format=match_name("image_format", self.image_format, ("png", "jpg")),
        )
