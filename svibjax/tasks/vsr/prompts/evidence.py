"""The objects that a caption names, their boxes in the picture, and the relations between them."""

import numpy as np

from svibjax.objects.catalogue import Catalogue
from svibjax.objects.paints import COLOR_NAMES
from svibjax.tasks.catalogue_scenes.cameras import Pinhole
from svibjax.tasks.catalogue_scenes.image_boxes import cut_to_picture, object_boxes
from svibjax.tasks.questions import Evidence, Fact, NamedBox
from svibjax.tasks.vsr.records import MARK, OBSERVER, TWIN, Captions
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.cues import COMPARISONS, OBJECTS, SIDES, SUBJECTS, Cue, closest, pronoun
from svibjax.tasks.vsr.vocabulary.grammar import RELATIONS, TRUE_IN
from svibjax.tasks.vsr.vocabulary.nouns import nouns
from svibjax.tasks.vsr.vocabulary.wordings import PREDICATES


def image_boxes(task: CaptionTask, scenes: Captions, size: tuple[int, int] = (1, 1)) -> np.ndarray:
    """[..., O, 4]: each slot's 2D box, as shares of a picture of this height and width, or NaN for an empty slot."""
    camera = Pinhole(scenes.camera_position, scenes.camera_rotation, scenes.focal)
    boxes = object_boxes(task.catalogue, scenes.variants, scenes.sizes, scenes.positions, scenes.rotations, camera)
    return cut_to_picture(boxes, size)


def couple_number(example: Captions) -> int:
    """0 if the caption is about its picture's first couple, and 1 if it is about the second."""
    return int(example.pair[1]) & 1


def names_of(catalogue: Catalogue, example: Captions) -> dict[int, str]:
    """By slot, the shortest names that tell apart the objects on which the answer depends, once they are found."""
    words, colors = nouns(catalogue), np.asarray(example.color_names).tolist()
    categories, names = np.asarray(example.categories).tolist(), {}
    for slot in (0, 1, MARK, OBSERVER):
        if categories[slot] >= 0:
            names[slot] = f"the {COLOR_NAMES[colors[slot]] + ' ' if colors[slot] >= 0 else ''}{words[categories[slot]]}"
    for slot, twin in ((0, TWIN), (1, TWIN + 1), (MARK, MARK + 1)):
        if slot in names and categories[slot] == categories[twin] and colors[slot] < 0:
            names[twin] = f"the other {words[categories[slot]]}"
    return names


def _phrases(catalogue: Catalogue, example: Captions) -> dict[int, str]:
    """By slot, the caption's own phrases for the objects that it tells from others of their noun."""
    words, cue, couple = nouns(catalogue), Cue(int(example.cue)), couple_number(example)
    subject, other, mark, observer = (words[example.categories[slot]] for slot in (0, 1, MARK, OBSERVER))
    fields = {"subject": subject, "object": other, "mark": mark, "observer": observer, "side": SIDES[couple]}
    if cue in (Cue.NOUN, Cue.COLOR):
        phrases = {}
    else:
        phrases = {0: SUBJECTS[cue].format(**fields, comparison=COMPARISONS[couple])}
    if cue != Cue.NOUN and example.color_names[1] < 0:
        predicate = PREDICATES[RELATIONS[example.relation]][example.wording]
        phrases[1] = OBJECTS[2].format(**fields, closest=closest(predicate), pronoun=pronoun(subject))
    if cue == Cue.CHAIN:
        phrases[MARK] = SUBJECTS[Cue.SIDE].format(**fields | {"subject": mark})
    return phrases


def evidence(task: CaptionTask, names: dict[int, str], example: Captions) -> Evidence:
    """The boxes of the objects in `names`, the relations that pick the named ones out, and the one that is asked."""
    cue, couple = example.cue, couple_number(example)
    names = names | _phrases(task.catalogue, example)
    boxes = np.nan_to_num(image_boxes(task, example, task.options["image_size"])).astype(float)
    facts: list[Fact] = []

    def contrast(slot: int, twin: int, relation: str, other: int) -> None:
        facts.extend(Fact(names[each], relation, names[other], each == slot) for each in (slot, twin))

    if OBSERVER in names:
        told = (MARK, MARK + 1) if cue == Cue.CHAIN else (0, TWIN)
        contrast(*told, f"on the own {SIDES[couple]} of", OBSERVER)
    if MARK in names:
        contrast(0, TWIN, COMPARISONS[couple * (cue == Cue.DISTANCE)], MARK)
    if cue == Cue.PICTURE:
        facts.append(Fact(names[0], f"further {SIDES[couple]} in the picture than", names[TWIN], holds=True))
    if TWIN + 1 in names:
        contrast(1, TWIN + 1, "closest to", 0)
    frame = f", in the {TRUE_IN[example.true_in]}'s frame" if example.true_in else ""
    facts.append(Fact(names[0], RELATIONS[example.relation] + frame, names[1], bool(example.label)))
    objects = (NamedBox(name, (tuple(boxes[slot].round(4).tolist()),)) for slot, name in names.items())
    return Evidence(tuple(objects), tuple(facts))
