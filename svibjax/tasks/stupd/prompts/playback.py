"""Choose the frames that a question on a clip shows, in an order that leaves no single picture with the answer.

In a clip's own order, the last frame tells `into` from `out_of`. So a sense that has a rival with the same frames in
another order is shown as a *loop*, which begins at a random frame. A sense that has no such rival is offered with a
*foil*: half of its clips are altered, so that they no longer show it. A crash is reversed, and then shown as a loop,
and a path such as `through` turns back halfway. Whichever option is right, each picture then has the same distribution.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import host_integers
from svibjax.tasks.stupd.records import Clips, relation_of
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, FRAMES

PICTURES = 8  # the most frames of a clip that a question shows
_LONGEST_STEP = 8  # in frames. With longer steps between pictures, a circle could not be told from a turn back


class Playback(NamedTuple):
    """How a question shows a clip.

    Attributes:
        frames: The numbers of the frames that it shows, from the start of the motion that it asks about to the end.
        is_foil: Whether those frames are ordered so that they no longer show the clip's sense.
        loop_start: If they are shown as a loop, the place of the first of them among the pictures. Otherwise None.
    """

    frames: np.ndarray
    is_foil: bool = False
    loop_start: int | None = None

    @property
    def shown(self) -> np.ndarray:
        """The frame number of each of the question's pictures."""
        return np.roll(self.frames, self.loop_start or 0)


def _pictured(rendered: Sequence[int] | np.ndarray) -> np.ndarray:
    """The numbers of up to eight frames that are spread evenly over the `rendered` ones."""
    return np.asarray(rendered)[np.unique(np.linspace(0, len(rendered) - 1, PICTURES).round().astype(int))]


def keeps_order(task: StupdTask) -> bool:
    """Whether the task's questions show every clip from its start to its end, as those of earlier versions did."""
    return task.version < 3


def check_rendered(task: StupdTask, rendered: np.ndarray) -> None:
    """Raise unless a clip's `rendered` frames are enough to answer its question."""
    frames = _pictured(rendered)
    is_dense = len(frames) > 2 if keeps_order(task) else np.diff(frames).max(initial=0) <= _LONGEST_STEP
    if not is_dense or frames[0] > 0 or frames[-1] < FRAMES - 1:
        raise SvibjaxError(
            f"A question on a clip needs five or more evenly spaced frames from 0 to {FRAMES - 1}; "
            "export with --frames 0,7,14,22,29, or leave --frames out."
        )


def playback(task: StupdTask, clip: Clips, rendered: Sequence[int] | np.ndarray) -> Playback:
    """How to show one clip, given its `rendered` frames. The draws depend only on the split, the seed and its index."""
    frames, relation = _pictured(rendered), relation_of(clip)
    if keeps_order(task):
        return Playback(frames)
    names = task.options["split"], task.options["seed"], *clip.index.tolist()
    start, *coins = host_integers(2 * len(frames), (3,), "playback", *names).tolist()
    start, (is_foil, is_reversed) = start % len(frames), (coin % 2 == 1 for coin in coins)
    if len(CHOICE_SET_OF[relation]) > 1:
        return Playback(frames, loop_start=start)
    if relation == "into_crash":
        return Playback(frames[::-1] if is_foil else frames, is_foil, start)
    # A path runs either way, or the way that the subject faces would tell the path's end from its start.
    frames, places = frames[::-1] if is_reversed else frames, np.arange(len(frames))
    return Playback(frames[np.minimum(places, places[::-1])] if is_foil else frames, is_foil)
