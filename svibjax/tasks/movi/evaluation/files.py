"""Score a folder of predicted masks or point tracks against an export, for the command `score`."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.records import Record
from svibjax.core.stream import MAX_POOL
from svibjax.evaluation.metrics.video_scores import ClipScores, merged
from svibjax.evaluation.reports.video_report import format_video
from svibjax.evaluation.scorers import Reader, ScoreRequest, provenance_of
from svibjax.files.stores import names_in
from svibjax.files.tensors import read_tensors
from svibjax.io.dataset import Dataset
from svibjax.io.manifest import is_export, read_export
from svibjax.tasks.abilities import FileScoring
from svibjax.tasks.movi.evaluation.clips import Batches, Tables, clip_scores
from svibjax.tasks.movi.evaluation.segmentation import mask_tables
from svibjax.tasks.movi.evaluation.tracking import TRACK_OUTPUTS, track_tables
from svibjax.tasks.movi.io.folders import TRACKS_FILE, clip_folder
from svibjax.tasks.movi.recipes import RECIPES

_LARGEST_FILE = 2**31
_FORM = "Save each clip's `masks`, or its `target_points` and `occluded`, as <clip number>.npz."


@dataclasses.dataclass(frozen=True)
class ClipSources:
    """The folders that were scored, which the report shows so that a wrong one is noticed."""

    references: str
    predictions: str


@dataclasses.dataclass(frozen=True)
class ScoredClips(ClipScores):
    """The scores of a folder of predictions, with the folders that were read."""

    sources: ClipSources

    def __str__(self) -> str:
        return f"References: {self.sources.references}\nPredictions: {self.sources.predictions}\n\n{format_video(self)}"


def _prediction_files(folder: Path, count: int) -> list[Path]:
    """The file of each of the first `count` clips."""
    found: dict[int, Path] = {}
    for name in names_in(folder):
        match = re.fullmatch(r"([0-9]{1,18})\.(npz|safetensors)", name)
        if match and (other := found.setdefault(int(match[1]), folder / name)).name != name:
            raise SvibjaxError(f"{other} and {name} are both of clip {int(match[1])}; remove one.")
    if missing := [index for index in range(count) if index not in found]:
        raise SvibjaxError(
            f"{folder} lacks {len(missing):,} of {count:,} clips, from clip {missing[0]} on. {_FORM} To score only the "
            "first clips, give --count."
        )
    return [found[index] for index in range(count)]


@dataclasses.dataclass(frozen=True)
class ClipReferences:
    """An export of MOVi clips, against which folders of predictions are scored."""

    path: Path

    def _measure(self, export: Dataset, index: int, predicted: dict[str, np.ndarray], kind: str) -> Tables:
        """The scores of one clip's "masks" or "tracks"."""
        if kind == "masks":
            return mask_tables(export[index].select(None), Record(predicted).select(None))
        if export.manifest["recipe"]["layout"] != "native":
            raise SvibjaxError(f"{self.path} holds no point tracks; export the split in the native format.")
        truth = read_tensors(self.path / clip_folder(index) / TRACKS_FILE, _LARGEST_FILE, "Verify the export.")
        size = export.task.options["image_size"]
        return track_tables(Record(truth).select(None), Record(predicted).select(None), size, "strided")

    def score(self, predictions: Path, request: ScoreRequest, read: Reader) -> ScoredClips:
        unused = ("train", "plot", "lpips", "against", "prediction_field", "id_field")
        request.refuse(unused, f"images or replies, and {self.path} holds videos")
        export = Dataset(self.path)
        count = min(
            len(export), check_integer("count", len(export) if request.count is None else request.count, 1, MAX_POOL)
        )
        files = _prediction_files(predictions, count)
        names = read_tensors(files[0], _LARGEST_FILE, _FORM).keys()
        kinds = ["masks"] * ("masks" in names) + ["tracks"] * (not names.isdisjoint(TRACK_OUTPUTS))
        if not kinds:
            raise SvibjaxError(f"{files[0]} holds {list(names)}. {_FORM}")

        def scores_of(kind: str) -> ClipScores:
            def measure(clip: Record) -> Tables:
                predicted = read_tensors(path := files[clip.number], _LARGEST_FILE, _FORM)
                try:
                    return self._measure(export, clip.number, predicted, kind)
                except SvibjaxError as error:
                    raise SvibjaxError(f"{path}, as a batch of one clip: {error}") from None

            tables = Batches(lambda indices: Record(number=int(indices[0])), count, 1).measured(measure)
            return clip_scores(tables, provenance_of(export.task, predictions.resolve().name))

        scores = merged(list(map(scores_of, kinds)))
        return ScoredClips(**vars(scores), sources=ClipSources(str(self.path), str(predictions)))


def read_references(path: Path) -> ClipReferences | None:
    """The references in an export of one of MOVi's five sets, or None if `path` is anything else."""
    return ClipReferences(path) if is_export(path) and read_export(path).task_id in RECIPES else None


SCORING = FileScoring(read_references)
