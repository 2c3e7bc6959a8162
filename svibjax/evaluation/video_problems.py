"""The kind of training problem whose models watch whole clips."""

import abc
from collections.abc import Callable
from typing import Any

from jax import Array

from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.video_scores import ClipReport, ClipScores
from svibjax.evaluation.problem import Problem, Rows, Trial


class VideoProblem(Problem):
    """A problem whose models get a clip's frames as the input `source`, and which scores them in its own way.

    Attributes:
        scores_masks: Whether a model is scored on its masks. Otherwise it is scored on its output.
    """

    given = ("source",)
    has_pixels = True
    scores_masks: bool

    @abc.abstractmethod
    def score(self, answer: Callable[[Rows], Array], trial: Trial) -> ClipScores | ClipReport | Report:
        """Score `answer`, which maps the problem's inputs to a model's masks or output."""

    @abc.abstractmethod
    def score_fitted(self, fitted: Any, trial: Trial) -> ClipScores | ClipReport | Report:
        """Score what a user's `fit` returned."""
