"""From files of references and predictions to a report."""

import dataclasses
from pathlib import Path

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.episode_folder import EpisodeFolder
from svibjax.formats.pictures import read_picture
from svibjax.formats.predicted_images import PredictedImages, find_predicted_images
from svibjax.formats.predictions import read_predictions
from svibjax.formats.references import References, read_references
from svibjax.metrics.accuracy import Report
from svibjax.metrics.caption_report import report_captions
from svibjax.metrics.imagination import ImaginationScores, score_imagination
from svibjax.metrics.motion_report import report_motion
from svibjax.tasks.svib.episodes import Episodes

_BATCH_SIZE = 64


@dataclasses.dataclass(frozen=True)
class Sources:
    """What was read and how, so that a user can see a wrong split or column."""

    references: str
    predictions: str
    reply_field: str
    matched_by: str


def _read_training_rows(path: Path, references: References) -> References:
    train = read_references(path / "train.jsonl" if (path / "train.jsonl").is_file() else path)
    if train.benchmark != references.benchmark:
        raise SvibjaxError(
            f"--train {path} holds {train.benchmark} and the references hold {references.benchmark}; "
            "name the same benchmark's training split."
        )
    return train


def score_replies(references: Path, predictions: Path, train: Path | None = None) -> tuple[Report, Sources]:
    truth = read_references(references)
    read = read_predictions(predictions, truth.names, truth.fields)
    seen = _read_training_rows(train, truth) if train else None
    if truth.captions:
        report = report_captions(truth.captions, read.replies, seen.captions if seen else ())
    else:
        report = report_motion(truth.questions, read.replies, seen.questions if seen else ())
    return report, Sources(str(truth.path), str(predictions), read.reply_field, read.matched_by)


def score_images(
    folder: EpisodeFolder, predictions: Path, count: int | None = None, lpips: Path | None = None
) -> tuple[ImaginationScores, PredictedImages]:
    task = folder.task
    if "target" not in task.frames:
        raise SvibjaxError(f"The episodes in {folder.path} have no target; name a split of a task with a rule.")
    batches = folder.batches(task, _BATCH_SIZE, count=count)
    found = find_predicted_images(predictions, folder.names, count, task.options["image_size"])
    unread = iter(found.paths)

    def read_next(batch: Episodes) -> np.ndarray:
        images = np.zeros_like(batch.source)
        images[batch.present] = [read_picture(next(unread)) for _ in range(batch.present.sum())]
        return images

    return score_imagination(read_next, task, batches=batches, lpips=lpips), found
