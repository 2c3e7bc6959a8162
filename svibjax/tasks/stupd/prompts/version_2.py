"""The spatial questions of version 2 of the tasks. Exports of that version are still asked and scored with them."""

import numpy as np

from svibjax.tasks.catalogue_scenes.wording import seen_offset
from svibjax.tasks.stupd.prompts.wording import HOW, WHERE, Wording
from svibjax.tasks.stupd.records import Clips
from svibjax.tasks.stupd.vocabulary import SUBJECT

SPATIAL_WORDINGS = (
    Wording(
        WHERE,
        {
            "above": "above it",
            "below": "below it",
            "behind": "on the ground behind it",
            "in_front_of": "on the ground in front of it",
            "beside": "on the ground to its left or right",
        },
    ),
    Wording(
        "There are several copies of either the {subject} or the {object}. Where is the {subject}?",
        {
            "between": "between two copies of the other object",
            "among": "among five or more copies of the other object",
            "around_static": "in a ring of its own copies, around the other object",
        },
    ),
    Wording(WHERE, {"on": "standing or lying on it", "against_leaning": "on the ground, leaning against it"}),
    Wording(WHERE, {"inside": "inside it", "outside": "outside it"}),
    Wording(
        "How are the copies of the {subject} laid out?",
        {"along_position": "in a line along a track", "all_over": "scattered all over the scene"},
    ),
    Wording(HOW, {"with": "along with it, in the same direction", "against": "in the opposite direction, passing it"}),
    Wording(HOW, {"onto": "onto it", "off": "off it"}),
    Wording(HOW, {"into": "into it", "out_of": "out of it"}),
    Wording("Which way does the {subject} move?", {"up": "up", "down": "down"}),
    Wording(
        HOW,
        {
            "towards": "towards it the whole time, without reaching it",
            "from": "away from it the whole time",
            "by": "past it in a straight line, on the ground",
            "around": "around it in a circle",
            "over": "over it, through the air",
            "into_crash": "it crashes into it",
        },
    ),
    Wording("Where does the {subject} go?", {"along": "along a track", "through": "through a tunnel"}),
)


def rationale(record: Clips, names: dict[str, str]) -> str:
    """Explain a spatial answer by the counts of the objects, or their offsets in the first, middle and last frame.

    `names` has the two nouns. Version 1 has the same rationales.
    """
    ends = record.positions[[0, len(record.positions) // 2, -1]] / record.sizes[0].max()
    lead, rotation = f"In lengths of the {names['subject']},", record.camera_rotation[0]
    own, others = np.count_nonzero(record.roles == SUBJECT), np.count_nonzero(record.roles > SUBJECT)
    if own > 1 or others > 1:
        spread = np.ptp(ends[0, record.roles == SUBJECT], axis=0).max() + 1
        counted = f"{own} of the {names['subject']}" + f" and {others} of the {names['object']}" * bool(others)
        return f"There are {counted}." + f" {lead} its copies spread over {spread:.1f}." * bool(own > 1)
    if not others:
        return f"{lead} it ends {seen_offset(ends[-1, 0] - ends[0, 0], rotation)}."
    first, middle, last = (seen_offset(frame[0] - frame[1], rotation) for frame in ends)
    moved = f"The {names['object']} moves {np.linalg.norm(ends[-1, 1] - ends[0, 1]):.1f}."
    lead += f" from the centre of the {names['object']},"
    return (
        f"{lead} it starts {first}; midway it is {middle}; it ends {last}. {moved}"
        if record.dynamic
        else f"{lead} it is {first}."
    )
