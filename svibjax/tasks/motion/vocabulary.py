"""The names behind the motion tasks' integer fields, and the thresholds of the rules that decide the answers."""

import numpy as np

from svibjax.objects.catalogue import FLYERS, THINGS, Catalogue
from svibjax.tasks.catalogue_scenes.references import Way

CATALOGUE = Catalogue(THINGS, added=FLYERS)

STRICT = "motion/strict"

QUESTIONS = (
    "camera_translation_direction",
    "camera_view_direction_change",
    "object_world_motion_direction",
    "camera_object_distance_change",
    "object_pair_distance_change",
    "object_travel_distance_comparison",
)
SLIDE, TURN, SHIFT, RANGE, PAIR, TRAVEL = range(len(QUESTIONS))  # short names for the types, in the order above

# Counted from a question's first option, number 2k is the negative way along axis k, and 2k + 1 the positive way.
OPTIONS = (
    "left",
    "right",
    "up",
    "down",
    "backward",
    "forward",
    "closer",
    "farther",
    "decreased",
    "increased",
    "A",
    "B",
)
FIRST_OPTION = np.array([0, 0, 0, 6, 8, 10], np.int32)  # for each type, where its options start in `OPTIONS`
MOST_OPTIONS = 6

# A *form* is a type of question together with the options that it offers. Each type has one, with the type's number,
# but an object's direction has two: `SHIFT` is asked of an object on the ground, and `FLIGHT` of one in the air.
FLIGHT = len(QUESTIONS)
QUESTION_OF_FORM = np.array([*range(len(QUESTIONS)), SHIFT], np.int32)
_OFFERS = (range(6), range(4), (0, 1, 4, 5), (6, 7), (8, 9), (10, 11), range(6))
OPTION_COUNTS = np.array([len(each) for each in _OFFERS], np.int32)
OFFERED = np.array([[*each, *[-1] * (MOST_OPTIONS - len(each))] for each in _OFFERS], np.int32)  # indices of `OPTIONS`
FORMS_IN_AIR = np.array([PAIR, FLIGHT], np.int32)  # in the other forms, both moving objects keep to the ground
FLIGHT_SHARE = 1 / 3  # of the questions on an object's direction

# How many wordings of each type a split draws from. So the last two occur only in `test`.
WORDINGS = {"train": 3, "val": 3, "test": 5}

# A group's three letters say whether the camera's path, the camera's rotation and the objects' motion in the image (the
# scene's dynamics) are low or high. They are the bits of the group's number.
GROUPS = ("LLL", "LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH")
GROUP_BITS = np.array([4, 2, 1], np.int32)
# A cohort's two letters say whether the camera moves much in either way, and whether the objects do.
COHORTS = {"LL": ("LLL",), "LH": ("LLH",), "HL": ("HLL", "LHL", "HHL"), "HH": ("HLH", "LHH", "HHH")}
# An object's direction is asked only if the camera's path is long. If it were short, the object's change of size in the
# image would give its direction away.
GROUPS_OF_QUESTION = dict.fromkeys(QUESTIONS, GROUPS) | {QUESTIONS[SHIFT]: GROUPS[4:]}

# The cue says whether a target's motion in the image suggests the right answer or a wrong one.
CUES = ("consistent", "conflict")
NO_CUE, CONSISTENT, CONFLICT = -1, 0, 1
# A question on range (an object's distance from the camera) never has the cue "conflict": an object whose range changes
# by a quarter grows or shrinks to match, unless it crosses to the very corner of the image.
QUESTIONS_WITH_CUE = {"consistent": (SHIFT, RANGE, PAIR, TRAVEL), "conflict": (SHIFT, PAIR, TRAVEL)}

TRAPS = ("image_motion", "turn_or_slide", "roll", "tilt", "range", "path", "letter")

ACTORS = ("A", "B")
# A question picks out a target by an outline, or by words alone in one of the ways that `Way` lists.
OUTLINE = -1
REFERENCES = tuple(way.name.lower() for way in Way)
ANCHORED_WAYS = (Way.NEAREST, Way.FARTHEST)  # these relate the target to the other moving object

# A clip has 33 frames. Every fourth is measured, which gives the nine frames F0 to F8 and eight steps between them.
CONTEXT_FRAMES, STRIDE, STEPS = 33, 4, 8
MEASURED_FRAMES = tuple(range(0, CONTEXT_FRAMES, STRIDE))
WINDOWS = np.array([(start, end) for start in range(STEPS) for end in range(start + 2, STEPS + 1)], np.int32)

# SuperDyn's thresholds, under its names. The unit of length is the background depth: the ground's median depth in view.
THRESHOLDS = {
    "camera_translation": 0.10,
    "object_translation": 0.10,
    "direction_dominance": 2.0,
    "direction_gap": 0.05,
    "camera_turn_deg": 15.0,
    "camera_turn_gap_deg": 8.0,
    "camera_object_range_abs": 0.10,
    "camera_object_range_relative": 0.20,
    "pair_range_abs": 0.10,
    "pair_range_relative": 0.20,
    "pair_initial_separation": 0.08,
    "travel_gap": 0.10,
    "travel_ratio": 1.5,
    "travel_max_min": 0.20,
}
# On each level, a question is asked only if its evidence passes this multiple of every threshold.
MULTIPLES = (1.25, 1.125, 1.0)
EASY, MEDIUM, HARD = range(len(MULTIPLES))
GROUP_THRESHOLDS = np.array([0.20, 40.0, 0.12], np.float32)  # background depths, degrees, image diagonals
GROUP_CLEARANCE = 0.10  # the share by which a group's measure must be above or below its threshold
