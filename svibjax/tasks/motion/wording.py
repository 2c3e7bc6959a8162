"""A question in English. An example is one row of a batch, in NumPy."""

import string
from typing import NamedTuple

from svibjax.tasks.motion.casting import CATALOGUE
from svibjax.tasks.motion.marks import COLOR_NAMES
from svibjax.tasks.motion.records import Questions
from svibjax.tasks.motion.vocabulary import ACTORS, OPTIONS

_AXES = (
    "Use the camera's own axes as they were at {start}: right and down as in that picture, "
    "and forward along its line of sight."
)
_TEMPLATES = (
    "From {start} to {end}, which way did the camera itself mainly travel, whatever way it turned? " + _AXES,
    "From {start} to {end}, which way did the camera's line of sight mainly turn, wherever it travelled? " + _AXES,
    "From {start} to {end}, which way did {0} mainly move through the scene, apart from any motion of the camera? "
    + _AXES,
    "At {end}, is {0} closer to the camera or farther from it than at {start}, in a straight line? "
    "Both may have moved.",
    "From {start} to {end}, has the real distance between {0} and {1} increased or decreased?",
    "From {start} to {end}, which covered more distance through the scene, counting its whole path: {0} or {1}?",
)
_OPENING = "These nine pictures, F0 to F8, are frames of one clip, in order and evenly spaced in time."
_CLOSING = "Reply with the letter of one option and nothing else."


class Wording(NamedTuple):
    """`options` are in the order of their letters, and `prompt` is all that a model is told."""

    question: str
    options: tuple[str, ...]
    answer: str
    prompt: str


def target_descriptions(example: Questions) -> dict[str, str]:
    """Of the objects that are asked about, by their letters."""
    return {
        name: f"the {CATALOGUE.categories[example.categories[slot]].noun} outlined in {COLOR_NAMES[slot]}"
        for slot, name in enumerate(ACTORS)
        if example.targets[slot]
    }


def word(example: Questions) -> Wording:
    targets = [f"Object {name} ({description})" for name, description in target_descriptions(example).items()]
    start, end = (f"F{frame}" for frame in example.window)
    question = _TEMPLATES[example.question].format(*targets, start=start, end=end)
    options = tuple(OPTIONS[option] for option in example.options if option >= 0)
    shown = [f"Object {option}" if option in ACTORS else option for option in options]
    lines = [f"{letter}. {option}" for letter, option in zip(string.ascii_uppercase, shown, strict=False)]
    return Wording(question, options, OPTIONS[example.answer], "\n".join([_OPENING, question, *lines, _CLOSING]))
