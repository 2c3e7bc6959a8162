"""Put a clip of `movi/violations` into words: as a question, as the reason for its answer, and as a caption.

A `clip` is one row of a batch, as NumPy arrays.
"""

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.io.sheets import side_by_side
from svibjax.tasks.abilities import Prompts, Texts, Tile
from svibjax.tasks.movi.violations.records import ViolationClips
from svibjax.tasks.movi.violations.task import ViolationTask
from svibjax.tasks.movi.violations.vocabulary import (
    CLIPS_PER_SCENE,
    COLORS,
    DIFFERENCES,
    PRINCIPLES,
    SHAPES,
    SHOWN_FRAMES,
    SIZE,
    WALL_SLOT,
)
from svibjax.tasks.movi.vocabulary import FRAME_RATE
from svibjax.tasks.questions import Evidence, Fact, NamedBox, Question

CLASSES = ("possible", "impossible")
_QUESTION = (
    f"These {len(SHOWN_FRAMES)} pictures are frames of one clip, in order and a quarter of a second apart. Motors "
    "raise and lower the flat screens, which are hinged to the ground, and a brick wall is fixed to the ground. "
    "Nothing else is driven or held, and the ground is slippery. Is the clip physically possible or impossible?"
)
# For each difference, what happens in a clip that begins in the world of the row and ends in that of the column.
_EVENTS = {
    "presence": (
        ("{first} is there before the screen rises, and after it falls", "{first} is gone when the screen falls"),
        ("{last} comes from nowhere behind the screen", "nothing is just behind the screen before it rises, or after"),
    ),
    "place": (
        ("{first} goes on from where the left screen hid it", "{first} jumps from the left screen to the right one"),
        ("{first} jumps from the right screen to the left one", "{first} goes on from where the right screen hid it"),
    ),
    "wall": (
        ("{first} bounces back from the wall behind the screen", "{first} passes through the wall behind the screen"),
        ("{first} bounces back from behind the screen, where no wall is", "{first} goes on, as no wall is in its way"),
    ),
}
_KEPT, _CHANGED = "{first} is the same after the screen has hidden it", "{first} becomes {last} behind the screen"


def _name(clip: ViolationClips, slot: int) -> str:
    """The subject in a slot, as "the red cube"; or "" if the slot is empty."""
    shape, color = clip.factors[slot]
    size = ("small ", "large ")[slot] if clip.difference == SIZE else ""
    return f"the {size}{list(COLORS)[color]} {SHAPES[shape]}" if shape >= 0 else ""


def event(clip: ViolationClips) -> str:
    """What happens to the clip's subject, as a sentence without its capital and its full stop."""
    first, last = clip.worlds
    wordings = _EVENTS.get(DIFFERENCES[clip.difference], ((_KEPT, _CHANGED), (_CHANGED, _KEPT)))
    return wordings[first][last].format(first=_name(clip, first), last=_name(clip, last))


def _evidence(clip: ViolationClips) -> Evidence:
    """The boxes of the subjects and the wall in the shown frames, and whether the subject does what it should."""
    names = {slot: "the wall" if slot == WALL_SLOT else _name(clip, slot) for slot in range(WALL_SLOT + 1)}
    boxes: dict[str, np.ndarray] = {}
    for slot in np.flatnonzero(clip.object_present[: WALL_SLOT + 1]).tolist():
        # Subjects that look alike are one object to a viewer, and never exist at the same time.
        own = np.asarray(clip.projected_boxes, float)[SHOWN_FRAMES, slot]
        boxes[names[slot]] = boxes.get(names[slot], 0) + own
    objects = tuple(NamedBox(name, tuple(map(tuple, each.round(4).tolist()))) for name, each in boxes.items())
    facts = [Fact(each.name, "obeys " + PRINCIPLES[clip.principle], "", bool(clip.possible)) for each in objects[:1]]
    return Evidence(objects, tuple(facts))


def _in_picture(clip: ViolationClips, size: tuple[int, int]) -> ViolationClips:
    """The clip with its `projected_boxes` in a picture of this height and width, and not in a square one."""
    (height, width), boxes = size, np.array(clip.projected_boxes)
    boxes[..., 1::2] = np.clip(0.5 + (boxes[..., 1::2] - 0.5) * width / height, 0, 1) * boxes.any(-1, keepdims=True)
    return clip.replace(projected_boxes=boxes)


def question(task: ViolationTask, index: int, clip: ViolationClips) -> Question:
    """Ask whether a clip is possible. Its pair is the other clip of its scene that begins alike."""
    pair = f"{index // CLIPS_PER_SCENE}-{clip.worlds[0]}" if task.has_twins else ""
    evidence = _evidence(_in_picture(clip, task.options["image_size"]))
    return Question(
        str(index), _QUESTION, CLASSES, int(not clip.possible), f"{event(clip).capitalize()}.", pair, evidence
    )


def pictures(task: ViolationTask, clip: ViolationClips) -> list[np.ndarray]:
    """The frames that go with a question."""
    if not task.has_twins:
        raise SvibjaxError(
            "Every clip of the split train is possible, so its questions all have one answer; ask about val or test. "
            "To tune a model, take val with another seed."
        )
    numbers = clip.frame_numbers.tolist()
    if not set(numbers).issuperset(SHOWN_FRAMES):
        raise SvibjaxError("The question shows frames 0, 3, ... 33, and some are left out; leave --frames out.")
    return [np.asarray(clip.frames[numbers.index(number)]) for number in SHOWN_FRAMES]


def topics(task: ViolationTask, clip: ViolationClips) -> dict[str, str]:
    """The names of the clip's principle, difference and class."""
    principle, difference = PRINCIPLES[clip.principle], DIFFERENCES[clip.difference]
    return {"principle": principle, "difference": difference, "class": CLASSES[not clip.possible]}


def texts(task: ViolationTask, clip: ViolationClips) -> Texts:
    return {**topics(task, clip), "event": event(clip)}


def tiles(task: ViolationTask, clip: ViolationClips) -> list[Tile]:
    """A clip's tile in a preview. A sheet shows its first frame, its swap, a frame soon after that, and its last."""
    moments = np.array([0, clip.swap_frame, (clip.swap_frame + SHOWN_FRAMES[-1]) // 2, SHOWN_FRAMES[-1]])
    nearest = np.unique(np.abs(clip.frame_numbers - moments[:, None]).argmin(axis=1))
    caption = f"{PRINCIPLES[clip.principle]}, {CLASSES[not clip.possible].upper()}: {event(clip)}"
    frames = np.asarray(clip.frames)
    return [Tile(caption, frames, side_by_side(frames[nearest]), round(1000 / FRAME_RATE))]


PROMPTS = Prompts(texts, tiles)
