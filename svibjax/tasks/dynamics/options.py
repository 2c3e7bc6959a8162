"""The options of the dynamics tasks."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Self

from svibjax.core.errors import check_integer, match_name
from svibjax.core.holdouts import HOLDOUT_HELP
from svibjax.core.splits import check_alpha
from svibjax.tasks.dynamics.sampler.goals import GOAL_STEPS
from svibjax.tasks.dynamics.sampler.policies import Policy, is_own
from svibjax.tasks.dynamics.vocabulary import MAX_OBJECTS, MAX_OCCLUDERS, MAX_STEPS
from svibjax.tasks.factor_worlds.counts import COUNTS, Counts, check_counts
from svibjax.tasks.factor_worlds.values import check_number
from svibjax.tasks.flags import FRAME_NUMBERS
from svibjax.tasks.options import Options, check_frames, check_seed, option

GOALS = ("place", "pose", "places")
# At their defaults these options change no example, so they are left out of a task's identity.
NEUTRAL_AT_DEFAULT = ("holdout", "policy_noise", "goal", "goal_objects", "look", "camera")
_POLICIES = ("push", "random", "none", "expert")
_MOST_NOISE = 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class DynamicsOptions(Options):
    """The options of a dynamics task. docs/dynamics.md describes them."""

    alpha: float = option(0.6, "The share of binds (combinations) that training sees, from 0 to 0.8; 0.6 by default.")
    split_seed: int | None = option(
        None, "The seed that chooses the held-out binds. Its splits are nested across alpha."
    )
    holdout: str | None = option(None, HOLDOUT_HELP)
    # The flag has another name because `svibjax train` has a --steps of its own.
    steps: int = option(
        32,
        f"The number of actions in an episode, up to {MAX_STEPS:,}; 32 by default, or for the expert {GOAL_STEPS} for "
        "each object that has a goal.",
        flag="rollout_steps",
    )
    objects: Counts = option(
        None, "The number of objects, or several numbers to draw from; 3 by default.", syntax=COUNTS
    )
    test_objects: Counts = option(None, "Numbers of objects that only the test split has.", syntax=COUNTS)
    policy: str | Policy = option("push", "The policy that chooses the recorded actions: push, expert, random or none.")
    policy_noise: float = option(0.0, "The share of each recorded action that is smooth noise, from 0 to 1.")
    goal: str = option("place", "The kind of goal: the place of one object, its pose, or the places of several.")
    goal_objects: int = option(2, "The number of objects that have a goal, if the goal is places; 2 by default.")
    look: str = option("studio", "How a 3D table looks: studio, or natural, in daylight on a floor that varies.")
    camera: str = option("fixed", "The camera of a 3D table: fixed, or varied, with another view in each episode.")
    noise: float = option(
        0.0, f"The standard deviation of a random kick to each object's velocity in each step, up to {_MOST_NOISE}."
    )
    occluders: int = option(0, f"The number of plates that hide part of the table, up to {MAX_OCCLUDERS}.")
    frames: int | Iterable[int] | None = option(None, "Only these frames of each clip.", syntax=FRAME_NUMBERS)
    definition: Mapping[str, object] | None = option(
        None, "The world and rules of a task dynamics/own/NAME.", flag=False
    )

    @property
    def seeks_goal(self) -> bool:
        """Whether the recorded policy is given a goal."""
        return self.policy == "expert" or is_own(self.policy)

    @property
    def moved_objects(self) -> int:
        """The number of objects that have a goal."""
        return self.goal_objects if self.goal == "places" else 1

    def checked(self, task_id: str) -> Self:
        steps = check_integer("steps", self.steps, 1, MAX_STEPS)
        frames = None if self.frames is None else check_frames(self.frames, steps + 1)
        return dataclasses.replace(
            super().checked(task_id),
            alpha=check_alpha(self.alpha),
            split_seed=check_seed("split_seed", 0 if self.split_seed is None else self.split_seed),
            steps=steps,
            objects=None if self.objects is None else check_counts("objects", self.objects, MAX_OBJECTS),
            test_objects=None
            if self.test_objects is None
            else check_counts("test_objects", self.test_objects, MAX_OBJECTS),
            policy=self.policy if is_own(self.policy) else match_name("policy", self.policy, _POLICIES),
            policy_noise=check_number("policy_noise", self.policy_noise, 0, 1),
            goal=match_name("goal", self.goal, GOALS),
            goal_objects=check_integer("goal_objects", self.goal_objects, 2, MAX_OBJECTS),
            look=match_name("look", self.look, ("studio", "natural")),
            camera=match_name("camera", self.camera, ("fixed", "varied")),
            noise=check_number("noise", self.noise, 0, _MOST_NOISE),
            occluders=check_integer("occluders", self.occluders, 0, MAX_OCCLUDERS),
            frames=None if frames is None or len(frames) > steps else frames,
        )
