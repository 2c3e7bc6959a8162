"""The questions of exports of versions 1 and 2, in the words that they had. Their examples hold no quantities."""

import numpy as np

from svibjax.core.types import Tensor
from svibjax.tasks.catalogue_scenes.wording import amounts, seen_offset
from svibjax.tasks.vsr.records import Captions
from svibjax.tasks.vsr.task import CaptionTask
from svibjax.tasks.vsr.vocabulary.grammar import DIRECTIONS, FRAME_OF, OBJECT, RELATIONS, VIEWER

# The captions of version 1 name no frame of reference, so its questions on directions end with one of these notes.
_VERSION_1_NOTES = {
    "either": "A direction counts if it holds for the viewer or, if the {} has a front, from its own point of view.",
    "viewer": "Directions are the viewer's.",
    "object": "Directions are those of the {}, from its own point of view.",
}
# The relations whose rationale also gives the subject's heading, or the angle between the two long sides.
_BY_HEADING = ("facing", "facing away from", "toward", "to", "from", "at", "away from", "opposite to", "past")
_BY_CROSSING = ("parallel to", "perpendicular to", "across", "along", "alongside")


def _degrees(first: Tensor, second: Tensor) -> int:
    """The angle between two vectors as seen from above, in whole degrees."""
    return round(abs(np.angle(complex(*first[:2]) * complex(*second[:2]).conjugate(), deg=True)))


def rationale(task: CaptionTask, example: Captions) -> str:
    """Explain a label by the geometry: where the subject is, and any heading or angle that the relation depends on."""
    nouns = task.vocabulary["noun"]
    subject, other, relation = nouns[example.subject], nouns[example.object], RELATIONS[example.relation]
    if relation == "consists of":
        is_alike = example.part_kinds[0, 0] == example.part_kinds[1, 0]
        return f"The parts of the {subject} {'have' if is_alike else 'do not have'} the shape of the {other}."
    offset, front = (example.positions[0] - example.positions[1]) / example.sizes[1].max(), example.facing[1]
    seen = seen_offset(offset, example.camera_rotation)
    said = f"From the centre of the {other}, in its lengths, the {subject} is {seen}."
    if example.true_in == OBJECT or (task.version == 1 and front.any() and FRAME_OF.get(relation, VIEWER) != VIEWER):
        own = np.array([offset @ front, offset[1] * front[0] - offset[0] * front[1]])
        return (
            f"{said} For the {other}, that is {amounts(own, (('behind', 'ahead'), ('to its right', 'to its left')))}."
        )
    if example.facing[0].any() and relation in _BY_HEADING:
        return f"{said} It faces {_degrees(example.facing[0], -offset)} degrees away from the line to the {other}."
    if relation in _BY_CROSSING:
        angle = _degrees(*(example.rotations[slot, :, example.sizes[slot, :2].argmax()] for slot in range(2)))
        return f"{said} Their long sides differ by {min(angle, 180 - angle)} degrees."
    return said


def note(task: CaptionTask, example: Captions) -> str:
    """What follows the caption in the question, with a leading space; or nothing."""
    if task.version > 1 or RELATIONS[example.relation] not in DIRECTIONS:
        return ""
    return " " + _VERSION_1_NOTES[task.options["reference_frame"]].format(task.vocabulary["noun"][example.object])
