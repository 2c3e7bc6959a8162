"""Find the objects that a caption names, from its words and the scene's geometry. It shares no code with the sampler.

Each step asserts that its words pick out one object, by the least margin that docs/captions.md promises.
"""

import re

import numpy as np

from svibjax.objects.paints import COLOR_NAMES

CAPTION = (
    r"the (?:(?P<color>{colors}) )?(?P<noun>{nouns})"
    r"(?: that is further (?P<way>left|right) in the picture"
    r"|(?: that is (?P<comparison>nearer to|farther from) the (?P<mark>{nouns}))?"
    r"(?: on the (?P<observer>{nouns})'s own (?P<side>left|right))?) "
    r"(?P<predicate>.+?) the (?:(?P<object_color>{colors}) )?(?P<object>{nouns})"
    r"(?P<closest> (?:closest|nearest) to (?:it|them))?"
    r"(?:, (?:as seen )?from (?:the|that) (?P<owner>[^']+)'s [a-z ]+)?\."
)


def parse(caption, nouns):
    longest_first = "|".join(sorted(nouns, key=len, reverse=True))
    return re.fullmatch(CAPTION.format(colors="|".join(COLOR_NAMES), nouns=longest_first), caption.lower())


def _only(slots):
    (slot,) = slots
    return slot


def _with_noun(scene, noun, color=None):
    slots = [slot for slot, each in enumerate(scene["nouns"]) if each == noun]
    assert not color or all(scene["colors"][slot] for slot in slots)
    return [slot for slot in slots if not color or scene["colors"][slot] == color]


def _by_distance(scene, slots, origin, ratio):
    """The nearer and the farther of two slots."""
    distances = np.linalg.norm(scene["positions"][slots] - scene["positions"][origin], axis=1)
    assert len(slots) == 2 and distances.max() > ratio * distances.min()
    return [slots[rank] for rank in distances.argsort()]


def _on_side(scene, slots, observer, side):
    offsets, front = (
        (scene["positions"][slots] - scene["positions"][observer])[:, :2],
        scene["rotations"][observer].T[0],
    )
    sines = (front[0] * offsets[:, 1] - front[1] * offsets[:, 0]) / np.linalg.norm(offsets, axis=1)
    assert len(slots) == 2 and abs(sines).min() > np.sin(np.radians(25))
    return _only([slot for slot, sine in zip(slots, sines, strict=True) if (sine > 0) == (side == "left")])


def named_slots(scene, words):
    """The slots of the subject and of the object. `words` is the result of `parse`."""
    subjects = _with_noun(scene, words["noun"], words["color"])
    observer = words["observer"] and _only(_with_noun(scene, words["observer"]))
    if words["way"]:
        seen = (scene["positions"][subjects] - scene["camera_position"]) @ scene["camera_rotation"].T
        subject = subjects[np.argsort(seen[:, 0] / seen[:, 2])[int(words["way"] == "right")]]
    elif words["mark"]:
        marks = _with_noun(scene, words["mark"])
        mark = _on_side(scene, marks, observer, words["side"]) if words["side"] else _only(marks)
        subject = _by_distance(scene, subjects, mark, 1.249)[words["comparison"] == "farther from"]
    else:
        subject = _on_side(scene, subjects, observer, words["side"]) if words["side"] else _only(subjects)
    objects = _with_noun(scene, words["object"], words["object_color"])
    return subject, _by_distance(scene, objects, subject, 1.399)[0] if words["closest"] else _only(objects)
