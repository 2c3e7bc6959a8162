"""Score a model's predictions from files: the entry point of `svibjax score`.

The "references" are what the predictions are scored against: a benchmark's true answers or true images.
"""

import dataclasses
from pathlib import Path

from svibjax.core.errors import SvibjaxError, warning_once
from svibjax.core.types import PathLike
from svibjax.evaluation.metrics.accuracy import Report
from svibjax.evaluation.metrics.image_scores import ImaginationScores
from svibjax.evaluation.metrics.video_scores import ClipScores
from svibjax.evaluation.predictions.origins import Digests
from svibjax.evaluation.question_sets import QuestionSet, reply_files
from svibjax.evaluation.reports.mix_table import MixScores
from svibjax.evaluation.scorers import References, ReplyReferences, ScoredReplies, ScoreRequest
from svibjax.files.stores import local_path
from svibjax.io.manifest import is_export, read_export
from svibjax.registry import families, find_family, stored_task
from svibjax.tasks.abilities import FileScoring, Questioning


def _read_references(path: Path) -> References:
    """Read the references in an export or in a benchmark's published files, by asking each family in turn.

    One family's error is raised only if no other family can read the files.
    """
    if path.suffix == ".parquet" and path.is_file():
        raise SvibjaxError(f"{path} is one file of an export; name the export's folder, which holds data/.")
    export, refusals = read_export(path) if is_export(path) else None, []
    if export and (owner := find_family(export.task_id)) and owner.find(Questioning):
        scoring = owner.find(FileScoring) if export.layout == "native" else None
        from_files = scoring.read_references(path) if scoring else None
        return from_files or QuestionSet(path).references()
    for family in families():
        try:
            if (scoring := family.find(FileScoring)) and (references := scoring.read_references(path)):
                return references
        except SvibjaxError as refusal:
            refusals.append(refusal)
    if refusals:
        raise refusals[-1]
    raise SvibjaxError(
        f"{path} has neither 'caption' nor 'qa_id', so this is no file of references; "
        "name the references first and the predictions second."
    )


def _with_export(references: References, path: Path) -> References:
    """If `path` is an export or a file inside one, add that export's task and digests to the references.

    An example of such a file is a motion export's `eval/reference_answers.jsonl`.
    """
    if not isinstance(references, ReplyReferences):
        return references
    if (folder := next(filter(is_export, [path, *path.resolve().parents[:2]]), None)) is None:
        return references
    export = read_export(folder)
    task = stored_task(export.task_id, export.task_version, export.options)
    return dataclasses.replace(references, task=task, digests=Digests.of(export.document["recipe"]))


def _score(references: Path, predictions: Path, request: ScoreRequest) -> Report | ImaginationScores | ClipScores:
    return _with_export(_read_references(references), references).score(predictions, request, _read_references)


def _score_mix(mix: Path, files: dict[Path, Path], request: ScoreRequest) -> MixScores:
    """Score each part of a mix. `files` has the replies to each part."""
    request.refuse(("train", "plot"), f"one export, and {mix} is a mix of several")
    others, reports = reply_files(mix, request.against) if request.against else {}, {}
    for part, replies in files.items():
        report = _score(part, replies, dataclasses.replace(request, against=others.get(part)))
        assert isinstance(report, ScoredReplies)
        reports[part.name] = report
    return MixScores(reports)


@warning_once()
def score(
    references: PathLike,
    predictions: PathLike,
    *,
    train: PathLike | None = None,
    plot: PathLike | None = None,
    lpips: PathLike | None = None,
    count: int | None = None,
    against: PathLike | None = None,
    prediction_field: str | None = None,
    id_field: str | None = None,
) -> Report | ImaginationScores | ClipScores | MixScores:
    """Score a model's predicted SVIB images, its masks or tracks of MOVi's clips, or its replies to questions.

    Replies may be free text. One in which no answer can be found counts as wrong. If a reply is missing or was cut off
    by the token limit, `overall.accuracy` is None, and `answered` has the score on the other rows.

    Args:
        references: The true answers or images: the folder of an export, a mix or a published SVIB split, or a file of
            VSR's captions or of SuperDyn's answers to motion questions.
        predictions: For SVIB, a folder of images named `<episode>.png` or `<episode>/target.png`. For MOVi, a folder
            of files named `<clip>.npz`, as docs/video-scores.md describes. Otherwise a file of replies: JSON, JSONL,
            CSV, Excel, Parquet, or text with one reply per line. For a mix, the folder that `ask` wrote.
        train: For replies: the training split, from which the blind baselines, which see no images, learn.
        plot: For replies: a PNG or PDF file in which to plot the report. An existing file is replaced only if it is an
            earlier plot.
        lpips: For images: a file of LPIPS weights. Without it, LPIPS is not computed.
        count: For images and clips: score only the first `count` examples.
        against: Another model's predictions. The result's `against` then has the paired difference from them.
        prediction_field: The column that holds the replies, or the part of the image names that marks the predictions.
            By default it is detected.
        id_field: For replies: the column that holds the ids, or "order" if the rows are in the order of the references.
            By default it is detected.

    Returns:
        A report of accuracies for replies, image scores for SVIB, or scores of clips for MOVi. Each prints as a table.
            Its `provenance` names the task and the model, and its `sources` say which files and columns were read. The
            result for a mix has such a report for each of its `parts`.

    Raises:
        SvibjaxError: If it is unclear which column holds the predictions or which reference a row answers, or if the
            replies were made for another export.

    Examples:
        >>> import json
        >>> from pathlib import Path
        >>> from svibjax import metrics
        >>> replies = ["True.", "No, it is on the right.", "The answer is true.", "yes"]
        >>> _ = Path("replies.json").write_text(json.dumps(replies))
        >>> report = metrics.score("captions", "replies.json")
        >>> report.overall.accuracy, report.sources.matched_by
        (0.75, 'order')
    """
    train, plot, lpips, against = (None if path is None else local_path(path) for path in (train, plot, lpips, against))
    request = ScoreRequest(train, plot, lpips, count, against, prediction_field, id_field)
    references, predictions = local_path(references), local_path(predictions)
    if files := reply_files(references, predictions):
        return _score_mix(references, files, request)
    return _score(references, predictions, request)
