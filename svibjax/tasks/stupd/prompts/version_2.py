"""The questions on clips in version 2 of the tasks. Exports of that version are still asked and scored with them."""

from svibjax.tasks.stupd.prompts import wording
from svibjax.tasks.stupd.prompts.wording import HOW, Wording

# `wording_of` takes the first wording that has the relation, so these two sets replace today's.
SPATIAL_WORDINGS = (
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
    *wording.SPATIAL_WORDINGS,
)
