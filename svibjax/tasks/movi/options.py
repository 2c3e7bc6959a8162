"""The options of the tasks `movi/a` to `movi/e`."""

import dataclasses
from collections.abc import Mapping
from typing import Self

from svibjax.core.errors import SvibjaxError, check_integer, check_integers, match_name
from svibjax.core.holdouts import HOLDOUT_HELP
from svibjax.core.types import Document, PathLike
from svibjax.tasks.catalogue_scenes.own_objects import check_catalogue
from svibjax.tasks.factor_worlds.counts import COUNTS, Counts, check_counts, check_counts_apart
from svibjax.tasks.movi.backgrounds import check_backgrounds
from svibjax.tasks.movi.base import ClipOptions
from svibjax.tasks.movi.recipes import RECIPES
from svibjax.tasks.movi.vocabulary import LENGTH, MAX_LENGTH, MAX_OBJECTS
from svibjax.tasks.options import HoldOutOptions, option

CAMERAS = ("clevr", "still", "linear", "panning")


@dataclasses.dataclass(frozen=True, kw_only=True)
class MoviOptions(ClipOptions, HoldOutOptions):
    """The options of a MOVi task. docs/movi.md describes them."""

    length: int = option(LENGTH, f"The frames in a clip, from 2 to {MAX_LENGTH:,}, at 12 a second; 24 by default.")
    objects: Counts = option(None, "The number of tossed objects, or several numbers to draw from.", syntax=COUNTS)
    test_objects: Counts = option(None, "Numbers of tossed objects that only the test split has.", syntax=COUNTS)
    resting: Counts = option(
        None, "The number of objects that start at rest, or several numbers to draw from.", syntax=COUNTS
    )
    holdout: str | None = option(None, HOLDOUT_HELP)
    rule: str | Mapping[str, str] | None = option(
        None, "A hidden rule from looks to mass, bounce and friction, such as 'mass = color; bounce = shape'."
    )
    camera: str | None = option(None, "The camera: clevr, still, linear, or panning, whose aim moves too.")
    catalogue: str | PathLike | Document | None = option(
        None, "A folder of your own meshes to use as objects, listed in its catalogue.toml."
    )
    backgrounds: str | PathLike | Document | None = option(
        None, "A folder of your own panoramas to use as the floor and the backdrop."
    )

    @property
    def clip_length(self) -> int:
        return check_integer("length", self.length, 2, MAX_LENGTH)

    def checked(self, task_id: str) -> Self:
        recipe = RECIPES[task_id]
        for name in ("catalogue", "backgrounds"):
            if recipe.shapes and getattr(self, name) is not None:
                raise SvibjaxError(f"{task_id} is set in a studio, so it takes no {name}; use movi/c, d or e.")
        counts = {
            "objects": check_counts("objects", recipe.tossed if self.objects is None else self.objects, MAX_OBJECTS),
            "test_objects": None,
            "resting": _check_resting((recipe.resting or 0) if self.resting is None else self.resting),
        }
        if self.test_objects is not None:
            counts["test_objects"] = check_counts("test_objects", self.test_objects, MAX_OBJECTS)
        _check_room(counts)
        return dataclasses.replace(
            super().checked(task_id),
            length=self.clip_length,
            objects=counts["objects"],
            test_objects=counts["test_objects"],
            resting=counts["resting"],
            camera=match_name("camera", recipe.camera if self.camera is None else self.camera, CAMERAS),
            catalogue=check_catalogue(self.catalogue),
            backgrounds=check_backgrounds(self.backgrounds),
        )


def _check_resting(counts: object) -> tuple[int, ...]:
    if not (listed := check_integers("resting", counts, 0, MAX_OBJECTS - 1)):
        raise SvibjaxError(f"resting is empty; give a count from 0 to {MAX_OBJECTS - 1}, or a list of them.")
    return tuple(sorted(set(listed)))


def _check_room(counts: Document) -> None:
    """Refuse counts of objects that add up to more than a scene holds, or a held-out count that training has."""
    check_counts_apart(counts["objects"], counts["test_objects"] or ())
    for name in ("objects", "test_objects"):
        tossed, resting = max(counts[name] or [0]), max(counts["resting"])
        if tossed + resting > MAX_OBJECTS:
            raise SvibjaxError(
                f"{name} has {tossed} and resting has {resting}, and a scene holds {MAX_OBJECTS} objects in all; "
                f"lower {name} or resting."
            )
