"""Put a motion question as a model sees it: in English, and with its frames and targets labelled in the images.

A *target* is an object that the question is about. An `example` is one row of a batch, as NumPy arrays.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from svibjax.core.errors import SvibjaxError
from svibjax.io.sheets import side_by_side
from svibjax.objects.paints import COLOR_NAMES as PAINT_NAMES
from svibjax.tasks.abilities import Prompts, Texts, Tile
from svibjax.tasks.catalogue_scenes.image_boxes import cut_to_picture, object_boxes
from svibjax.tasks.catalogue_scenes.references import Way, refer
from svibjax.tasks.catalogue_scenes.task import SceneryTask
from svibjax.tasks.catalogue_scenes.wording import amounts
from svibjax.tasks.motion.labels.trajectories import shown_cameras
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.render import COLOR_NAMES, COLORS, marks_of, outlined_targets
from svibjax.tasks.motion.templates import TEMPLATES
from svibjax.tasks.motion.vocabulary import (
    ACTORS,
    ANCHORED_WAYS,
    CUES,
    GROUPS,
    HARD,
    MEASURED_FRAMES,
    OPTIONS,
    PAIR,
    QUESTIONS,
    RANGE,
    SHIFT,
    SLIDE,
    STRICT,
    STRIDE,
    TRAVEL,
    TURN,
)
from svibjax.tasks.questions import Evidence, Fact, NamedBox, Question

_OPENING = "These nine pictures, F0 to F8, are frames of one clip, in order and evenly spaced in time."
_WAYS = (("left", "right"), ("up", "down"), ("backward", "forward"))
_CAMERA = "the camera"
_RELATIONS = {  # of a target to the others of its noun, in the window's first frame
    Way.NEAREST: "is the {} nearest to",
    Way.FARTHEST: "is the {} farthest from",
    Way.LEFTMOST: "is the leftmost {}",
    Way.RIGHTMOST: "is the rightmost {}",
    Way.FOREMOST: "is the {} nearest to the camera",
    Way.HINDMOST: "is the {} farthest from the camera",
}
_CHANGES = {
    "closer": "ends up closer to",
    "farther": "ends up farther from",
    "decreased": "ends up closer to",
    "increased": "ends up farther from",
}


class Wording(NamedTuple):
    """One question in words.

    Attributes:
        question: The question alone.
        options: The options, in the order of their letters.
        answer: The right option.
        prompt: All the text that a model gets: an opening, the question, the lettered options and how to reply.
    """

    question: str
    options: tuple[str, ...]
    answer: str
    prompt: str


def _noun_and_color(task: SceneryTask, example: Questions, slot: int) -> tuple[str, str | None]:
    color = example.color_names[slot] if "color_names" in example else -1
    return task.catalogue.categories[example.categories[slot]].noun, PAINT_NAMES[color] if color >= 0 else None


def _name(task: SceneryTask, example: Questions, slot: int) -> str:
    """An object's noun, with its colour if that has a name, as in "the red car"."""
    noun, color = _noun_and_color(task, example, slot)
    return refer(Way.COLOR if color else Way.NOUN, noun, color)


def _description(task: SceneryTask, example: Questions, slot: int) -> str:
    """The words that pick out a target."""
    start = f"F{example.window[0]}"
    if outlined_targets(example)[slot]:
        return f"{_name(task, example, slot)} outlined in {COLOR_NAMES[slot]}" + f" in {start}" * (task.level == HARD)
    way, anchor = int(example.references[slot]), _name(task, example, 1 - slot)
    phrase = refer(way, *_noun_and_color(task, example, slot), anchor, int(example.wording))
    return phrase if way == Way.COLOR else f"{phrase} at {start}"


def target_descriptions(task: SceneryTask, example: Questions) -> dict[str, str]:
    """Describe each object that the question is about, by its letter, as in {"A": "the red car outlined in orange"}."""
    return {ACTORS[slot]: _description(task, example, slot) for slot in np.flatnonzero(example.targets).tolist()}


def word(task: SceneryTask, example: Questions) -> Wording:
    """Put one example's question into words. Examples of versions 1 and 2 have the first wording of their type."""
    targets = [f"Object {name} ({description})" for name, description in target_descriptions(task, example).items()]
    start, end = (f"F{frame}" for frame in example.window)
    question = TEMPLATES[example.question][example.get("wording", 0)].format(*targets, start=start, end=end)
    options = tuple(OPTIONS[option] for option in example.options if option >= 0)
    return Wording(question, options, OPTIONS[example.answer], Question("", *_shown(question, options), 0).prompt())


def _shown(question: str, options: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """The question and the options as a model is shown them: after the opening, and with "Object A" for "A"."""
    return f"{_OPENING}\n{question}", tuple(f"Object {option}" if option in ACTORS else option for option in options)


def video_name(task: SceneryTask, index: int) -> str:
    return f"{task.options['split']}_{index:08d}"


def pair_name(task: SceneryTask, index: int) -> str:
    """The name that the two rows of a pair share, or "" if the task has no pairs."""
    return f"{task.options['split']}-pair-{index // 2:08d}" if task.id == STRICT else ""


def _rationale(example: Questions) -> str:
    """Explain an answer by the measurements that decide it. Only a scene that has a place is measured in metres."""
    unit, scale = ("In metres", example.background_depth) if "place" in example else ("In background depths", 1)
    target, kind = f"Object {ACTORS[int(np.argmax(example.targets))]}", int(example.question)
    if kind == TURN:
        return f"The line of sight turns {amounts(example.camera_turn, _WAYS, ' degrees', 0)}."
    if kind in (SLIDE, SHIFT):
        mover, shift = (_CAMERA, example.camera_shift) if kind == SLIDE else (target, example.object_shift)
        return f"{unit}, {mover} travels {amounts(shift * scale, _WAYS, digits=2)}."
    reason, lengths = {
        RANGE: (target + " is {:.2f} from the camera at the start and {:.2f} at the end", example.ranges),
        PAIR: ("the two are {:.2f} apart at the start and {:.2f} at the end", example.separations),
        TRAVEL: ("Object A covers {:.2f} and Object B {:.2f}", example.travels),
    }[kind]
    return f"{unit}, {reason.format(*lengths * scale)}."


def _tracks(task: SceneryTask, example: Questions, slots: list[int]) -> np.ndarray:
    """[slots, 9, 4]: the 2D boxes of some objects in the nine pictures, with zeros where they are out of view."""
    if not slots:
        return np.zeros((0, len(MEASURED_FRAMES), 4))
    poses = example.positions[::STRIDE, slots], example.rotations[::STRIDE, slots]
    boxes = object_boxes(task.catalogue, example.variants[slots], example.sizes[slots], *poses, shown_cameras(example))
    return np.nan_to_num(cut_to_picture(boxes, task.options["image_size"])).swapaxes(0, 1)


def _evidence(task: SceneryTask, example: Questions, words: Wording) -> Evidence:
    """The boxes of the targets and their anchors, the relations that pick the targets out, and each option's claim."""
    names = {slot: f"Object {ACTORS[slot]}" for slot in np.flatnonzero(example.targets).tolist()}
    subject, other, *_ = (*names.values(), _CAMERA, _CAMERA)
    picking = []
    for slot, way in enumerate(example.get("references", ())):
        if way in _RELATIONS:
            anchor = names.setdefault(1 - slot, _name(task, example, 1 - slot)) if way in ANCHORED_WAYS else ""
            relation = _RELATIONS[way].format(_noun_and_color(task, example, slot)[0])
            picking.append(Fact(names[slot], relation, anchor, holds=True))
    boxes = _tracks(task, example, list(names)).round(3).tolist()

    def claim(option: str) -> tuple[str, str, str]:
        if option in ACTORS:
            return f"Object {option}", "travels further than", names[1 - ACTORS.index(option)]
        if option in _CHANGES:
            return subject, _CHANGES[option], other
        return subject, f"{'turns' if example.question == TURN else 'travels'} {option}", ""

    return Evidence(
        tuple(NamedBox(name, tuple(map(tuple, track))) for name, track in zip(names.values(), boxes, strict=True)),
        (*picking, *(Fact(*claim(option), option == words.answer) for option in words.options)),
    )


def question(task: SceneryTask, index: int, record: Questions) -> Question:
    words, name = word(task, record), f"{video_name(task, index)}__{QUESTIONS[record.question]}__00"
    text, options = _shown(words.question, words.options)
    rationale, evidence = _rationale(record), _evidence(task, record, words)
    return Question(name, text, options, int(record.answer_index), rationale, pair_name(task, index), evidence)


def _labelled_frames(task: SceneryTask, example: Questions) -> list[np.ndarray]:
    """An example's rendered frames, with their tags."""
    numbers = np.asarray(example.frame_numbers)
    marks = marks_of(np.asarray(outlined_targets(example)), np.asarray(example.window), numbers, task.level)
    return list(map(labelled, example.images, np.asarray(example.masks), marks, numbers.tolist()))


def pictures(task: SceneryTask, example: Questions) -> list[np.ndarray]:
    """The nine labelled frames that go with a question."""
    numbers = example.frame_numbers.tolist()
    if not set(numbers).issuperset(MEASURED_FRAMES):
        raise SvibjaxError("A motion question shows frames 0, 4, ... 32, and some are left out; leave --frames out.")
    frames = _labelled_frames(task, example)
    return [frames[numbers.index(number)] for number in MEASURED_FRAMES]


def texts(task: SceneryTask, example: Questions) -> Texts:
    words = word(task, example)
    return {"question": words.question, "options": list(words.options), "answer": words.answer, "prompt": words.prompt}


def tiles(task: SceneryTask, example: Questions) -> list[Tile]:
    """An example's tile in a preview: its labelled frames, captioned with the question's type and its answer."""
    numbers, (start, end), frames = example.frame_numbers, example.window, np.stack(_labelled_frames(task, example))
    # A contact sheet shows up to four frames of the window, since the answer depends on nothing outside it.
    nearest = np.abs(numbers - STRIDE * np.linspace(start, end, 4).round()[:, None]).argmin(axis=1)
    notes = [GROUPS[example.group], *([CUES[example.cue]] if example.cue >= 0 else [])]
    subject = " ".join([QUESTIONS[example.question].replace("_", " "), *target_descriptions(task, example)])
    caption = f"{subject}, F{start} to F{end}: {word(task, example).answer.upper()} ({', '.join(notes)})"
    return [Tile(caption, frames, side_by_side(frames[np.unique(nearest)]))]


def labelled(outlined: ArrayLike, mask: np.ndarray, marks: ArrayLike, frame: int) -> np.ndarray:
    """Add tags to an outlined image: a letter over each outlined target, and the frame's name in the corner.

    `marks` [2] says whether A and B are outlined. `frame` is a number from 0 to 32, and only every fourth has a name.
    """
    image, height = Image.fromarray(np.asarray(outlined)), max(9, min(mask.shape) // 28)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(height)

    def tag(text: str, left: int, top: int, paper: tuple[int, int, int], ink: str) -> None:
        width = round(pen.textlength(text, font)) + 4
        left, top = min(max(left - width // 2, 0), image.width - width), max(top, 0)
        pen.rectangle((left, top, left + width - 1, top + height), paper)
        pen.text((left + 2, top - 1), text, ink, font)

    for slot in np.flatnonzero(marks):
        rows, columns = np.nonzero(mask == slot + 1)
        if len(rows):
            tag(ACTORS[slot], int(np.median(columns)), int(rows[0]) - height - height // 4, COLORS[slot], "black")
    if frame % STRIDE == 0:
        tag(f"F{frame // STRIDE}", 0, 0, (0, 0, 0), "white")
    return np.asarray(image)


PROMPTS = Prompts(texts, tiles)
