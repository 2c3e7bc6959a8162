"""The ways in which a caption says each relation, and names a frame of reference.

Each has `WORDINGS` of them, and the last occurs only in the split `test`. That one is made of words that the others
use, so that a model with a vocabulary of its own has met them all. The first is VSR's, wherever that reads naturally.
"""

WORDINGS = 4

# What stands between the subject and the object.
_PREDICATES = {
    "above": "is above | is directly above | is positioned above | is located directly above",
    "across": "lies across | is lying across | is laid crosswise on | is lying crosswise on",
    "across from": "is across the way from | is across the path from | is on the other side of the path from"
    " | is located across the path from",
    "adjacent to": "is adjacent to | is placed adjacent to | is directly adjacent to | is located adjacent to",
    "after": "comes after | is following after | is next in line after | is in line after",
    "against": "is against | is right up against | is pushed up against | is placed right against",
    "ahead of": "is ahead of | is out ahead of | is positioned ahead of | is located ahead of",
    "along": "is lined up along | extends along the side of | is placed along the side of"
    " | is lined up along the side of",
    "alongside": "is alongside | is right alongside | is lined up alongside | is placed alongside",
    "among": "is among | is in among | is placed among | is located in among",
    "around": "goes around | runs all around | extends around | goes all the way around",
    "at": "is at | has stopped at | has arrived at | is right at",
    "at the back of": "is at the back of | is close behind | is just at the back of | is placed at the back of",
    "at the edge of": "is at the edge of | is right at the edge of | is on the very edge of | is at the very edge of",
    "at the left side of": "is at the left side of | is to the left side of | is off to the left side of"
    " | is placed at the left side of",
    "at the right side of": "is at the right side of | is to the right side of | is off to the right side of"
    " | is placed at the right side of",
    "at the side of": "is at the side of | is just to one side of | is close by the side of | is just at the side of",
    "attached to": "is attached to | is fixed to | is mounted on | is fixed to the side of",
    "away from": "is well away from | is some way away from | is at a distance from | is some distance away from",
    "behind": "is behind | is positioned behind | is somewhere behind | is located behind",
    "below": "is below | is directly below | is located below | is positioned directly below",
    "beneath": "is beneath | is directly beneath | is placed beneath | is located beneath",
    "beside": "is beside | is close beside | is placed beside | is just beside",
    "between": "is between | is in between | is placed between | is located in between",
    "beyond": "is beyond | is some way beyond | is located beyond | is somewhere beyond",
    "by": "is by | is right by | is close by | is just by",
    "close to": "is close to | is quite close to | is placed close to | is located close to",
    "connected to": "is connected to | is joined to | is linked to | is directly joined to",
    "consists of": "consists of pieces shaped like | is built of blocks shaped like"
    " | is made of pieces of the same shape as | is made of blocks shaped like",
    "contains": "contains | holds | is holding | has inside it",
    "deep down": "is deep down in | is deep inside | is down at the bottom of | is deep down inside",
    "detached from": "is detached from | is disconnected from | is not connected to | is not joined to",
    "down": "is down in | is down inside | has been put down in | is placed down inside",
    "down from": "is one level down from | is lower down than | is at a lower level than | is one level lower than",
    "enclosed by": "is enclosed by | is closed in by | is surrounded on all sides by | is closed in on all sides by",
    "facing": "is facing | faces | is turned to face | is directly facing",
    "facing away from": "is facing away from | faces away from | is turned to face away from"
    " | is facing directly away from",
    "far away from": "is far away from | is a long way away from | is placed far away from | is located far away from",
    "far from": "is far from | is a long way from | is nowhere near | is positioned far from",
    "from": "is coming from | is heading away from | is setting off from | is just heading off from",
    "has as a part": "has, as one of its parts, | includes, as a part, | is fitted with | has, as a part,",
    "in": "is in | is placed in | is located in | is positioned in",
    "in front of": "is in front of | is positioned in front of | is somewhere in front of | is located in front of",
    "in the middle of": "is in the middle of | is at the centre of | is right in the middle of"
    " | is in the very centre of",
    "inside": "is inside | is placed inside | is completely inside | is located inside",
    "into": "has gone into | has been put into | has ended up in | has been placed in",
    "left of": "is left of | is to the left of | is positioned to the left of | is somewhere to the left of",
    "near": "is near | is quite near | is placed near | is located near",
    "next to": "is next to | is right next to | is positioned next to | is placed next to",
    "off": "is off | is not on | is clear of | is completely off",
    "on": "is on | is resting on | is placed on | rests on",
    "on top of": "is on top of | rests on top of | is up on top of | is resting on top of",
    "opposite to": "is opposite and facing | is face to face with | is positioned face to face with"
    " | is directly opposite and facing",
    "out of": "is out of | is completely out of | is not in | is not inside",
    "outside": "is outside | is completely outside | is located outside | is somewhere outside",
    "over": "is over | is directly over | is positioned over | is located directly over",
    "parallel to": "is parallel to | is oriented parallel to | is lined up parallel to | is placed parallel to",
    "part of": "is part of | is fitted as part of | forms part of | forms a part of",
    "past": "has gone past | has already passed | is already past | has already gone past",
    "perpendicular to": "is perpendicular to | is at right angles to | is oriented perpendicular to"
    " | is placed at right angles to",
    "right of": "is right of | is to the right of | is positioned to the right of | is somewhere to the right of",
    "surrounding": "is surrounding | surrounds | encircles | completely surrounds",
    "through": "is halfway through | is partway through | is passing through | is just passing through",
    "to": "is coming up to | is heading to | is on the way to | is heading up to",
    "touching": "is touching | touches | is in contact with | is directly touching",
    "toward": "is heading toward | is turned toward | is pointed toward | is facing toward",
    "under": "is under | is directly under | is underneath | is located underneath",
    "up": "is high up on | is at the top of | is up at the top of | is right at the top of",
    "with": "is together with | is grouped with | is close together with | is placed together with",
    "within": "is within | is completely within | is placed within | is located within",
}
PREDICATES = {relation: tuple(wordings.split(" | ")) for relation, wordings in _PREDICATES.items()}

PERSPECTIVES = (
    ", from {owner}'s perspective",
    ", from {owner}'s point of view",
    ", as seen from {owner}'s viewpoint",
    ", as seen from {owner}'s point of view",
)
"""The ends of a caption that names a frame of reference."""

REQUESTS = (
    "Is this statement about the image true or false?",
    "Look at the image. Is the following statement true or false?",
    "Decide whether this caption is true or false of the picture.",
    "Here is a claim about the scene. Is it true or false?",
)
"""The sentences that put a caption as a question."""
