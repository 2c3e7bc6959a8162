"""Score a file of predictions for an export: a vision-language model's replies, or a video predictor's surprises."""

import dataclasses
import math
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.metrics.accuracy import paired_difference
from svibjax.evaluation.predictions import read_predictions
from svibjax.evaluation.predictions.files import read_prediction_rows
from svibjax.evaluation.questioning import make_questioning
from svibjax.evaluation.reports.accuracy_plots import check_plot_path, write_plot
from svibjax.evaluation.scorers import Comparison, Reader, ReplyReferences, ScoredReplies, ScoreRequest, Sources
from svibjax.files.text_rows import Row, field_name
from svibjax.tasks.movi.violations import prompts
from svibjax.tasks.movi.violations.surprise import SurpriseKey
from svibjax.tasks.movi.violations.vocabulary import CLIPS_PER_SCENE

_SURPRISE = "surprise"  # the column that marks a file of surprises
_ASKING = make_questioning(
    prompts.question, prompts.pictures, topics=prompts.topics, benchmark="violations of expectation"
)


def _number(text: str | None) -> float:
    try:
        return float(text or "")
    except ValueError:
        return math.nan


@dataclasses.dataclass(frozen=True)
class _References(ReplyReferences):
    """The references of an export. They score a file with the column "surprise" by pairs, and any other as replies."""

    def _surprises(self, path: Path, request: ScoreRequest) -> tuple[np.ndarray, Sources]:
        """Read one surprise for each clip."""
        names = [key.names for key in self.keys]
        read = read_predictions(path, names, prediction_field=_SURPRISE, id_field=request.id_field)
        values = np.array([*map(_number, read.replies)])
        if (lacking := np.flatnonzero(~np.isfinite(values))).size:
            raise SvibjaxError(
                f"{path} has no finite surprise for {lacking.size:,} of the {len(values):,} clips, such as clip "
                f"{lacking[0]}; give one number for each clip."
            )
        return values, Sources(str(self.path), str(path), read.reply_field, read.matched_by)

    def _score_surprises(self, predictions: Path, request: ScoreRequest) -> ScoredReplies:
        request.refuse(("lpips", "count", "train"), f"other predictions than the surprises in {predictions}")
        if len(self.keys) % CLIPS_PER_SCENE or not all(key.pair_id for key in self.keys):
            raise SvibjaxError(
                f"{self.path} does not hold whole scenes of possible and impossible clips; export the split val or "
                f"test, with a count that is a multiple of {CLIPS_PER_SCENE}."
            )
        if request.plot:
            check_plot_path(request.plot)
        key = SurpriseKey(
            [each.answer == prompts.CLASSES.index("possible") for each in self.keys],
            [each.pair_id for each in self.keys],
            *([row.text(topic) for row in self.rows] for topic in ("principle", "difference")),
        )
        (surprises, sources), against = self._surprises(predictions, request), None
        report = dataclasses.replace(key.report(surprises), provenance=self._provenance(predictions.name))
        if request.against:
            others, their_sources = self._surprises(request.against, request)
            difference = paired_difference(key.outcomes(surprises), key.outcomes(others))
            against = Comparison(**vars(difference), sources=their_sources)
        if request.plot:
            write_plot(request.plot, report)
        return ScoredReplies(**vars(report), sources=sources, against=against)

    def score(self, predictions: Path, request: ScoreRequest, read: Reader) -> ScoredReplies:
        headings = [name for name in (_SURPRISE, request.prediction_field, request.id_field) if name]
        rows = read_prediction_rows(predictions, {key.names["id"] for key in self.keys}, headings)
        if rows and _SURPRISE in rows[0].fields and field_name(request.prediction_field or _SURPRISE) == _SURPRISE:
            return self._score_surprises(predictions, request)
        return super().score(predictions, request, read)


def _references_of(rows: list[Row], path: Path) -> _References:
    return _References(**vars(_ASKING.references_of(rows, path)))


QUESTIONING = dataclasses.replace(_ASKING, references_of=_references_of)
