"""`svibjax score`."""

import dataclasses
from json import dumps
from pathlib import Path

import svibjax


def score(
    references: Path,
    predictions: Path,
    /,
    *,
    train: Path | None = None,
    plot: Path | None = None,
    lpips: Path | None = None,
    count: int | None = None,
    against: Path | None = None,
    prediction_field: str | None = None,
    id_field: str | None = None,
    json: bool = False,
) -> None:
    """Score a model's predicted SVIB images, or its replies to captions, motion questions or STUPD questions.

    Args:
        references: An export's folder, a published SVIB split's, or a file of VSR's or SuperDyn's.
        predictions: A folder of images, as <episode>.png or <episode>/target.png; or one reply a line, JSON,
            CSV, Excel or Parquet. Replies may be free text.
        train: For replies: the training split, for the blind baselines that learn from it.
        plot: For replies: a PNG file to draw the report in: a new one, or an earlier plot.
        lpips: For images: a file of LPIPS weights. Without one there is no LPIPS.
        count: For images: score only the first so many episodes.
        against: Another model's predictions, for the paired difference and its interval.
        prediction_field: The column of the replies, or the part of the images' names that marks the model's.
        id_field: For replies: the column of the ids, or `order` if the rows are in that of the references.
        json: Print JSON.
    """
    result = svibjax.metrics.score(
        references,
        predictions,
        train=train,
        plot=plot,
        lpips=lpips,
        count=count,
        against=against,
        prediction_field=prediction_field,
        id_field=id_field,
    )
    print(dumps(dataclasses.asdict(result), indent=2) if json else result)
