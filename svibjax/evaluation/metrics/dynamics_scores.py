"""The records that hold a world model's scores, for open-loop prediction and for planning.

A floor is the score of a simple method that a model should beat, and the ceiling is the score of the true simulator.
"""

import dataclasses

from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.provenance import Provenance

Curves = dict[str, list[Estimate | None]]
"""For each metric, its value at each step ahead, or None at a step where no episode gives a finite value.

docs/world-models.md defines the metrics.
"""


@dataclasses.dataclass(frozen=True)
class DynamicsScores:
    """A world model's prediction errors on one split, beside two floors and a ceiling.

    Attributes:
        count: The number of episodes scored.
        model: The model's curves.
        last_frame: A floor: the curves of repeating the last frame that the model was shown.
        mean_properties: A floor: the curves of the true simulator, if it ignores the hidden rule, and sets each
            object's properties, such as its mass, to their means.
        simulator: The ceiling: the curves of the true simulator with the true rule.
        beats_floors: For each metric that has a gap, whether the model is better than both floors at the last step,
            with 95% confidence. If it is not so in distribution, the gap says nothing about the rule.
        provenance: The task, split and model that were scored.
    """

    count: int
    model: Curves
    last_frame: Curves
    mean_properties: Curves
    simulator: Curves
    beats_floors: dict[str, bool] = dataclasses.field(default_factory=dict, kw_only=True)
    provenance: Provenance | None = dataclasses.field(default=None, kw_only=True)


@dataclasses.dataclass(frozen=True)
class DynamicsReport:
    """The result of `score_dynamics` on both test splits.

    Attributes:
        task: The task's id.
        context: The number of frames that the model was shown.
        horizon: The number of steps that it predicted.
        in_distribution: The scores on `test_id`.
        out_of_distribution: The scores on `test`.
        gap: For each of the model's errors, ln(out of distribution / in distribution) at the last step. For FG-ARI and
            mBO, the error is 1 minus the score. Trust a gap only where `in_distribution.beats_floors` is true.
        provenance: The task, splits and model that were scored.
    """

    task: str
    context: int
    horizon: int
    in_distribution: DynamicsScores
    out_of_distribution: DynamicsScores
    gap: dict[str, Estimate | None]
    provenance: Provenance | None = dataclasses.field(default=None, kw_only=True)


@dataclasses.dataclass(frozen=True)
class Success:
    """How well one planner reached its goals, which say where objects must be pushed.

    Attributes:
        rate: The share of episodes in which the goal was reached.
        interval: Wilson's 95% interval of that share.
        distance: The mean distance that was left to the goal, in table widths.
    """

    rate: float
    interval: tuple[float, float]
    distance: Estimate


@dataclasses.dataclass(frozen=True)
class PlanningScores:
    """The results of planning on one split.

    Attributes:
        count: The number of episodes scored.
        model: The result of planning inside the model.
        random: The floor: the result of random actions.
        simulator: The ceiling: the result of the same planner inside the true simulator.
        provenance: The task, split and model that were scored.
    """

    count: int
    model: Success
    random: Success
    simulator: Success
    provenance: Provenance | None = dataclasses.field(default=None, kw_only=True)


@dataclasses.dataclass(frozen=True)
class PlanningReport:
    """The result of `score_planning` on both test splits.

    Attributes:
        task: The task's id.
        steps: The number of actions allowed in each episode.
        in_distribution: The scores on `test_id`.
        out_of_distribution: The scores on `test`, whose goals are all held out.
        provenance: The task, splits and model that were scored.
    """

    task: str
    steps: int
    in_distribution: PlanningScores
    out_of_distribution: PlanningScores
    provenance: Provenance | None = dataclasses.field(default=None, kw_only=True)
