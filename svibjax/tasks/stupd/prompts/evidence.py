"""Say which of several look-alikes a spatial question means, and list the boxes and relations behind its answer."""

from typing import NamedTuple

import numpy as np

from svibjax.objects.paints import COLOR_NAMES
from svibjax.tasks.catalogue_scenes.image_boxes import cut_to_picture
from svibjax.tasks.catalogue_scenes.references import Way, refer
from svibjax.tasks.questions import Evidence, Fact, NamedBox
from svibjax.tasks.stupd.prompts.wording import plural
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.task import StupdTask
from svibjax.tasks.stupd.vocabulary import LANDMARK, OBJECT, SUBJECT


class Names(NamedTuple):
    """The words for an example's objects.

    Attributes:
        nouns: The nouns under "subject" and "object", and their plurals under "subjects" and "objects".
        subject: The phrase that picks out the subject, such as "the red mug".
        object: The phrase that picks out the object, or "" if there is none.
        landmark: The phrase that picks out the subject's landmark, or "" if there is none.
        has_look_alikes: Whether the nouns alone leave open which objects are meant.
    """

    nouns: dict[str, str]
    subject: str
    object: str
    landmark: str
    has_look_alikes: bool

    @property
    def introduction(self) -> str:
        """The sentence that says which objects the question's nouns stand for, or "" if there is no doubt."""
        if not self.has_look_alikes:
            return ""
        own, theirs = self.nouns["subject"], self.nouns["object"]
        also = f', and "the {theirs}" means {self.object}' * bool(self.object)
        return f'There are several {plural(own)}. Here "the {own}" means {self.subject}{also}.'


def names_of(task: StupdTask, example: Clips, phrasing: int = 0) -> Names:
    """The words for a still's or a clip's objects. Examples of earlier versions have no look-alikes."""
    nouns = [*(category.noun for category in task.catalogue.categories), ""]
    own, theirs, anchor = (nouns[example.get(field, -1)] for field in ("subject", "object", "landmark"))
    words = {"subject": own, "object": theirs, "subjects": plural(own), "objects": plural(theirs)}
    if example.get("named_color", -1) < 0:
        return Names(words, refer(Way.NOUN, own), theirs and refer(Way.NOUN, theirs), "", False)
    colored = refer(Way.COLOR, anchor or own, COLOR_NAMES[example.named_color])
    subject = refer(Way.NEAREST, own, anchor=colored, wording=phrasing) if anchor else colored
    other = theirs and refer(Way.NEAREST, theirs, anchor=f"that {own}", wording=phrasing + 1)
    return Names(words, subject, other, anchor and colored, True)


def _boxes(task: StupdTask, example: Clips, slots: np.ndarray, frames: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """The box round the objects in `slots`, in each of the `frames`, as shares of the picture's width and height."""
    boxes = example.projected_boxes[frames][:, slots].astype(float) - 0.5
    joined = np.hstack([boxes[..., :2].min(axis=1), boxes[..., 2:].max(axis=1)])
    shares = np.nan_to_num(cut_to_picture(joined, task.options["image_size"]))
    return tuple(map(tuple, shares.round(4).tolist()))


def evidence(task: StupdTask, example: Clips, names: Names, frames: np.ndarray, holds: dict[str, bool]) -> Evidence:
    """The evidence of a question whose pictures show `frames`. `holds` says which of its senses are true of them."""
    own, theirs = (f"the {names.nouns[side]}" * bool(names.nouns[side]) for side in ("subject", "object"))
    slots = {own: np.flatnonzero(example.roles == SUBJECT), theirs: np.flatnonzero(example.roles == OBJECT)}
    slots[names.landmark] = np.flatnonzero(example.roles == LANDMARK)[:1]
    facts = []
    if names.landmark:
        facts.append(Fact(own, "is the nearest of its kind to", names.landmark, True))
    elif names.has_look_alikes:
        facts.append(Fact(own, f"is {COLOR_NAMES[example.named_color]}", "", True))
    if names.has_look_alikes and theirs:
        facts.append(Fact(theirs, "is the nearest of its kind to", own, True))
    facts += [Fact(own, sense, theirs, is_true) for sense, is_true in holds.items()]
    boxes = (NamedBox(name, _boxes(task, example, rows, frames)) for name, rows in slots.items() if name)
    return Evidence(tuple(boxes), tuple(facts))
