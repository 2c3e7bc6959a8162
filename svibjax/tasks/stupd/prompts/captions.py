"""The text columns of an export, and the captioned tiles of a preview."""

import numpy as np

from svibjax.tasks.abilities import Texts, Tile
from svibjax.tasks.stupd.labels.intervals import TEMPORAL, WINDOW
from svibjax.tasks.stupd.prompts.evidence import names_of
from svibjax.tasks.stupd.records import Clips, streams_of
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import SPATIAL

_PUBLISHED_ORDER = ("after", "beyond", "before", "by", "between", "during", "while", "around", "at", "since")


def temporal_labels(example: Clips) -> list[str]:
    """The names of the temporal relations that hold of one example, in the order in which STUPD's files list them."""
    return [name for name in _PUBLISHED_ORDER if example.labels[TEMPORAL.index(name)]]


def _phrase(task: StupdTask, episode: Clips) -> str:
    """Describe one still or clip, as in "cat ON table"."""
    names = task.vocabulary["category"]
    other = f" {names[episode.object]}" if episode.object >= 0 else ""
    named = names_of(task, episode, phrasing=1)
    subject = named.subject.removeprefix("the ") if named.has_look_alikes else names[episode.subject]
    return f"{subject} {SPATIAL[episode.relation].upper()}{other}"


def texts(task: StupdTask, example: Clips) -> Texts:
    """An example's labels in words, by the name of their column."""
    if "intervals" in example:
        return {
            "labels": temporal_labels(example),
            "events": [_phrase(task, stream) for stream in streams_of(example).values()],
        }
    names = (*task.vocabulary["category"], "")
    return {"subject": names[example.subject], "relation": SPATIAL[example.relation], "object": names[example.object]}


def tiles(task: StupdTask, example: Clips) -> list[Tile]:
    """An example's tile in a preview. A temporal example shows its streams side by side, over the whole window."""
    if "intervals" not in example:
        return [Tile(_phrase(task, example), np.asarray(example.images[example.frame_valid]))]
    streams, window = streams_of(example), np.arange(0, WINDOW, 2)
    videos, texts, middles = [], [], []
    for name, stream in streams.items():
        start, end = stream.intervals.tolist()
        # One step of the preview covers two frames. A stream shows if it is on in either, so no time point is lost.
        latest = np.searchsorted(stream.frame_numbers, np.minimum(window + 1, end - 1) - start, "right") - 1
        is_shown = (window + 1 >= start) & (window < end) & (latest >= 0)
        videos.append(stream.images[latest] * is_shown[:, None, None, None])
        texts.append(f"{name} [{start}, {end}): {_phrase(task, stream)}")
        middles.append(min((start + end - 1) // 4, len(window) - 1))
    caption = f"A {', '.join(temporal_labels(example)).upper()} {' and '.join(list(streams)[1:])}. {'; '.join(texts)}"
    stills = np.hstack([video[middle] for video, middle in zip(videos, middles, strict=True)])
    return [Tile(caption, np.concatenate(videos, axis=2), stills)]
