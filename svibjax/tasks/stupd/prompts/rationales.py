"""Explain a spatial answer by the quantities that decide it, so that the answer follows from the explanation alone."""

from collections.abc import Mapping
from typing import SupportsFloat

import numpy as np

from svibjax.tasks.catalogue_scenes.wording import amounts
from svibjax.tasks.stupd.records import Clips, relation_of
from svibjax.tasks.stupd.vocabulary import CHOICE_SET_OF, OBJECT, SUBJECT

_DIRECTIONS = (("more to the left", "more to the right"), ("nearer", "farther"))


def _metres(length: SupportsFloat) -> str:
    return f"{abs(float(length)):.2f} m"


def _of_still(still: Clips, first_sense: str) -> str:
    """The rationale of a still whose choice set begins with `first_sense`, with {subject} and so on for the nouns."""
    centers, turns = still.positions[0], still.rotations[0]
    offset, subjects = centers[0] - centers[1], centers[still.roles == SUBJECT]
    match first_sense:
        case "above":
            own, theirs = map(_metres, centers[:2, 2])
            return f"The centre of the {{subject}} is {own} high, and that of the {{object}} is {theirs} high."
        case "behind":
            ahead = (centers[1] - still.camera_position[0])[:2]
            ahead = ahead / np.linalg.norm(ahead)
            seen = amounts(np.array([[ahead[1], -ahead[0]], ahead]) @ offset[:2], _DIRECTIONS, " m", 2)
            return f"Seen from the camera, the {{subject}} is {seen} than the {{object}}. The larger offset decides."
        case "on":
            upright = np.abs(turns[0, 2])
            raised, tilt = centers[0, 2] - upright @ still.sizes[0] / 2, np.degrees(np.arccos(min(upright.max(), 1)))
            # The corner of a tilted object's box may reach below the ground that the object itself stands on.
            return f"The {{subject}} is {_metres(max(raised, 0))} off the ground, and is tilted by {tilt:.0f}°."
        case "inside":
            local = np.abs(offset @ turns[1] - still.cavity[0])[:2]
            own, wall = (_metres(each[(local / still.cavity[1, :2]).argmax()]) for each in (local, still.cavity[1] / 2))
            return f"From the middle of the {{object}}, its wall is {wall} away, and the {{subject}} is {own} away."
        case "between":
            count = max(len(subjects), int(np.count_nonzero(still.roles == OBJECT)))
            group, middle = ("{subjects}", "{object}") if len(subjects) > 1 else ("{objects}", "{subject}")
            return f"There are {count} {group}, with one {middle} in their middle."
    spread = subjects[:, :2] - subjects[:, :2].mean(axis=0)
    length, width = map(_metres, np.ptp(spread @ np.linalg.svd(spread)[2].T, axis=0))
    return f"The centres of the {len(subjects)} {{subjects}} cover a strip that is {length} long and {width} wide."


def _of_clip(positions: np.ndarray, first_sense: str) -> str:
    """The rationale of a clip, from the centres [pictures, 2, 3] of the subject and the object in the order of time."""
    own, theirs = positions.swapaxes(0, 1)
    match first_sense:
        case "towards":
            first, last = map(_metres, np.linalg.norm(own - theirs, axis=1)[[0, -1]])
            return f"The distance from the {{subject}} to the {{object}} goes from {first} to {last}."
        case "with":
            ways = [(path[-1] - path[0]) / np.linalg.norm(path[-1] - path[0]) for path in (own, theirs)]
            angle = np.degrees(np.arccos(np.clip(ways[0] @ ways[1], -1, 1)))
            return f"The {{subject}} and the {{object}} both move, in directions that are {angle:.0f}° apart."
        case "onto" | "into" | "up":
            return (
                f"The height of the centre of the {{subject}} goes from {_metres(own[0, 2])} to {_metres(own[-1, 2])}."
            )
        case "into_crash":
            first, second = (f"{step:.3f} m" for step in np.linalg.norm(positions[1] - positions[0], axis=1))
            return f"In the clip's first step, the {{subject}} moves {first} and the {{object}} {second}."
        case "around":
            bearings = np.degrees(np.unwrap(np.arctan2(*(own - theirs)[:, 1::-1].T)))
            most, last = np.ptp(bearings), abs(bearings[-1] - bearings[0])
            return f"The {{subject}} gets as far as {most:.0f}° around the {{object}}, and ends {last:.0f}° around it."
    most, last = (
        _metres(each) for each in (np.linalg.norm(own - own[0], axis=1).max(), np.linalg.norm(own[-1] - own[0]))
    )
    return f"The {{subject}} gets as far as {most} from its start, and ends {last} from it."


def rationale(example: Clips, nouns: Mapping[str, str], frames: np.ndarray) -> str:
    """Explain an example's answer. `frames` are those of a clip that its question shows, in the order of time."""
    first_sense = CHOICE_SET_OF[relation_of(example)][0]
    positions = np.asarray(example.positions)[frames, :2]
    text = _of_clip(positions, first_sense) if example.dynamic else _of_still(example, first_sense)
    return text.format(**nouns)
