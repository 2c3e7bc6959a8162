"""The records that hold a model's scores on videos: for whole clips, and for each step of a prediction.

A floor is the score of a simple method that a model should beat. docs/video-scores.md defines the metrics.
"""

import dataclasses
from collections.abc import Sequence

from svibjax.evaluation.metrics.dynamics_scores import Curves
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.evaluation.metrics.image_scores import Attributed


@dataclasses.dataclass(frozen=True)
class ClipScores(Attributed):
    """The result of `score_segmentation` or `score_tracking`: a model's scores on one split, as means over clips.

    Attributes:
        count: The number of clips scored.
        model: The model's score in each metric, such as "fg_ari" or "average_jaccard". A metric that no clip has is
            left out.
        floors: The scores of each simple method that a model should beat, by the method's name.
    """

    count: int
    model: dict[str, Estimate]
    floors: dict[str, dict[str, Estimate]]


@dataclasses.dataclass(frozen=True)
class ClipReport(Attributed):
    """A model's scores on both test splits of a task that holds objects or combinations of factors out of training.

    Attributes:
        in_distribution: The scores on `test_id`.
        out_of_distribution: The scores on `test`.
    """

    in_distribution: ClipScores
    out_of_distribution: ClipScores


@dataclasses.dataclass(frozen=True)
class HorizonScores(Attributed):
    """The result of `score_prediction`: a model's scores on one split, at each step ahead.

    Attributes:
        count: The number of clips scored.
        context: The number of frames that the model was shown.
        model: For each metric, the model's score at each step, or None at a step where no clip has one.
        floors: The same curves for repeating the `last_frame`, and for `ballistic` flight without collisions.
    """

    count: int
    context: int
    model: Curves
    floors: dict[str, Curves]

    @property
    def last_step(self) -> ClipScores:
        """The scores at the last step ahead, with "last_" before the name of each metric."""

        def last(curves: Curves) -> dict[str, Estimate]:
            return {f"last_{metric}": curve[-1] for metric, curve in curves.items() if curve[-1]}

        floors = {name: last(curves) for name, curves in self.floors.items()}
        return ClipScores(self.count, last(self.model), floors, provenance=self.provenance)


def merged(parts: Sequence[ClipScores]) -> ClipScores:
    """Join one model's scores on the same clips in different metrics, each of which has floors of its own."""
    return dataclasses.replace(
        parts[0],
        model={metric: score for part in parts for metric, score in part.model.items()},
        floors={name: scores for part in parts for name, scores in part.floors.items()},
    )
