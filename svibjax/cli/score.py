"""`svibjax score`."""

import dataclasses
import sys
from json import dumps
from pathlib import Path

from svibjax.core.errors import SvibjaxError
from svibjax.episode_folder import EpisodeFolder, holds_episodes
from svibjax.formats.predicted_images import some_of
from svibjax.metrics.imagination import format_imagination
from svibjax.metrics.plot import check_plot_path, write_plot
from svibjax.metrics.scoring import score_images, score_replies
from svibjax.metrics.table import format_table, printable


def score(
    references: Path,
    predictions: Path,
    /,
    *,
    train: Path | None = None,
    plot: Path | None = None,
    lpips: Path | None = None,
    count: int | None = None,
    json: bool = False,
) -> None:
    """Score a model's predicted SVIB images, or its replies to spatial captions or motion questions.

    Args:
        references: An export's folder, a published SVIB split's, or a file of VSR's or SuperDyn's.
        predictions: A folder of images, as <episode>.png or <episode>/target.png; or one reply a line, JSONL or
            CSV. Replies may be free text.
        train: For replies: the training split, for the blind baselines that learn from it.
        plot: For replies: a PNG file to draw the report in: a new one, or an earlier plot.
        lpips: For images: a file of LPIPS weights. Without one there is no LPIPS.
        count: For images: score only the first so many episodes.
        json: Print JSON.
    """
    references, predictions = references.expanduser(), predictions.expanduser()
    if holds_episodes(references):
        _refuse({"--train": train, "--plot": plot}, f"replies, and {references} holds SVIB episodes")
        _print_image_scores(references, predictions, count, lpips, json)
    else:
        _refuse({"--lpips": lpips, "--count": count}, f"SVIB images, and {references} holds no SVIB episodes")
        _print_reply_scores(references, predictions, train and train.expanduser(), plot and plot.expanduser(), json)


def _refuse(flags: dict[str, object], purpose: str) -> None:
    for flag, value in flags.items():
        if value is not None:
            raise SvibjaxError(f"{flag} is for {purpose}; leave it out, or check the path.")


def _print_image_scores(references: Path, predictions: Path, count: int | None, lpips: Path | None, json: bool) -> None:
    folder = EpisodeFolder(references)
    scores, found = score_images(folder, predictions, count, lpips)
    if not folder.is_export and "/clevrtex/" in folder.task.id:
        print("svibjax: published CLEVRTex has other textures than ours, so ignore factor accuracy.", file=sys.stderr)
    first = found.paths[0].relative_to(predictions).as_posix()
    if json:
        sources = {"references": str(references), "predictions": str(predictions), "first": first, "extra": found.extra}
        print(dumps(dataclasses.asdict(scores) | {"sources": sources}, indent=2))
        return
    print(f"References: {references}\nPredictions: {predictions}, from {printable(first)} on\n")
    print(format_imagination(scores))
    if found.extra:
        print(f"\nImages of no episode, left out: {len(found.extra):,} ({some_of(found.extra)})")


def _print_reply_scores(references: Path, predictions: Path, train: Path | None, plot: Path | None, json: bool) -> None:
    if plot:
        check_plot_path(plot)
    report, sources = score_replies(references, predictions, train)
    if plot:
        write_plot(plot, report, f"{predictions.name}: {report.overall.accuracy:.1%} on {report.benchmark}")
    if json:
        print(dumps(dataclasses.asdict(report) | {"sources": dataclasses.asdict(sources)}, indent=2))
        return
    print(f"References: {sources.references}")
    print(f"Predictions: {sources.predictions}, read from {sources.reply_field!r}, matched by {sources.matched_by!r}\n")
    print(format_table(report))
