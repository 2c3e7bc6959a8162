"""The names behind the integer fields, and the thresholds of the rules."""

import numpy as np

from svibjax.objects.catalogue import THINGS, Catalogue

CATALOGUE = Catalogue(THINGS)

STRICT = "motion/strict"

QUESTIONS = (
    "camera_translation_direction",
    "camera_view_direction_change",
    "object_world_motion_direction",
    "camera_object_distance_change",
    "object_pair_distance_change",
    "object_travel_distance_comparison",
)
SLIDE, TURN, SHIFT, RANGE, PAIR, TRAVEL = range(len(QUESTIONS))

# Within a question's options, number 2k is the negative way along axis k and 2k + 1 the positive way.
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
FIRST_OPTION = np.array([0, 0, 0, 6, 8, 10], np.int32)
OPTION_COUNTS = np.array([6, 4, 6, 2, 2, 2], np.int32)
MOST_OPTIONS = 6

# The letters are the bits of a group's number: the camera's path, its rotation, and the scene's dynamics.
GROUPS = ("LLL", "LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH")
GROUP_BITS = np.array([4, 2, 1], np.int32)
COHORTS = {"LL": ("LLL",), "LH": ("LLH",), "HL": ("HLL", "LHL", "HHL"), "HH": ("HLH", "LHH", "HHH")}

CUES = ("consistent", "conflict")
NO_CUE, CONSISTENT, CONFLICT = -1, 0, 1
# An object whose range changes by a quarter grows or shrinks to match, unless it crosses to the image's very corner.
QUESTIONS_WITH_CUE = {"consistent": (SHIFT, RANGE, PAIR, TRAVEL), "conflict": (SHIFT, PAIR, TRAVEL)}

TRAPS = ("image_motion", "turn_or_slide", "roll", "tilt", "range", "path", "letter")

ACTORS = ("A", "B")
CONTEXT_FRAMES, STRIDE, STEPS = 33, 4, 8
MEASURED_FRAMES = tuple(range(0, CONTEXT_FRAMES, STRIDE))
WINDOWS = np.array([(start, end) for start in range(STEPS) for end in range(start + 2, STEPS + 1)], np.int32)

# SuperDyn's thresholds, under its names. Lengths are in background depths.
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
MARGIN = 1.25  # a question is asked only at this multiple of every threshold
GROUP_THRESHOLDS = np.array([0.20, 40.0, 0.12], np.float32)  # background depths, degrees, image diagonals
GROUP_CLEARANCE = 0.10
