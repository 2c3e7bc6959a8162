"""The options of the SVIB tasks."""

import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.holdouts import HOLDOUT_HELP
from svibjax.core.splits import check_alpha
from svibjax.tasks.factor_worlds.counts import COUNTS, Counts, check_counts
from svibjax.tasks.factor_worlds.worlds import MAX_OBJECTS
from svibjax.tasks.options import Options, check_seed, option

MAX_STEPS = 256


@dataclasses.dataclass(frozen=True, kw_only=True)
class SvibOptions(Options):
    """The options of an SVIB task. docs/svib.md describes them."""

    alpha: float = option(0.6, "The share of binds (combinations) that training sees, from 0 to 0.8; 0.6 by default.")
    split_seed: int | None = option(
        None, "The seed that chooses the held-out binds. Its splits are nested across alpha."
    )
    steps: int | None = option(None, "Apply the rule this many times, and keep every frame.", flag="rollout_steps")
    strict: bool = option(
        True, "Keep held-out binds out of training targets too, which is the default. The paper uses --no-strict."
    )
    holdout: str | None = option(None, HOLDOUT_HELP)
    objects: Counts = option(
        None, "The number of objects, or several numbers to draw from; 2 by default.", syntax=COUNTS
    )
    test_objects: Counts = option(None, "Numbers of objects that only the test split has.", syntax=COUNTS)
    definition: Mapping[str, object] | None = option(None, "The world and rule of a task svib/own/NAME.", flag=False)

    def checked(self, task_id: str) -> Self:
        if not isinstance(self.strict, bool | np.bool_):
            raise SvibjaxError(f"strict is {self.strict!r}; use True or False.")
        return dataclasses.replace(
            super().checked(task_id),
            alpha=check_alpha(self.alpha),
            split_seed=None if self.split_seed is None else check_seed("split_seed", self.split_seed),
            steps=None if self.steps is None else check_integer("steps", self.steps, 1, MAX_STEPS),
            strict=bool(self.strict),
            objects=None if self.objects is None else check_counts("objects", self.objects, MAX_OBJECTS),
            test_objects=(
                None if self.test_objects is None else check_counts("test_objects", self.test_objects, MAX_OBJECTS)
            ),
        )
