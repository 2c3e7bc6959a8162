"""The names behind the integer fields of `movi/violations`, the slots of its objects, and the timing of a clip.

A *scene* has two *worlds*, 0 and 1, which are both possible and differ in one thing. The *subject* is the object that
the difference is about, and a *bystander* is an object that is the same in both worlds.
"""

import numpy as np

TASK_ID = "movi/violations"
PRINCIPLES = ("permanence", "immutability", "continuity", "solidity")
DIFFERENCES = ("presence", "shape", "color", "size", "place", "wall")
PRESENCE, SHAPE, COLOR, SIZE, PLACE, WALL = range(len(DIFFERENCES))
# For each principle, three differences to draw from.
DIFFERENCES_OF = np.array([[PRESENCE] * 3, [SHAPE, COLOR, SIZE], [PLACE] * 3, [WALL] * 3], np.int32)
CLIPS_PER_SCENE = 4

SHAPES = ("sphere", "cube", "cylinder", "cone", "torus", "teapot")
VARIANTS = (*SHAPES, "wall", "screen")
SPHERE, WALL_VARIANT, SCREEN_VARIANT = map(VARIANTS.index, ("sphere", "wall", "screen"))
# As a screen shows them. No two can be mistaken for each other, in the sun or in the shade.
COLORS = {
    "red": "#d42a22",
    "yellow": "#f2d21f",
    "green": "#22a52e",
    "cyan": "#25d2dc",
    "blue": "#2444dc",
    "magenta": "#d42fc4",
    "white": "#f2f2f2",
}
TEXTURES = ("plain", "wood", "painted_brick")

# Slot 0 has the subject of world 0, and slot 1 that of world 1. The wall is in world 0 alone.
WALL_SLOT, BYSTANDERS, SCREENS = 2, 4, 2
BODIES = WALL_SLOT + 1 + BYSTANDERS  # the slots that are simulated; the screens follow them
SLOTS = BODIES + SCREENS

LENGTH = 36
# All four clips of a scene have the same pictures in at least these frames, counted from the swap.
SHARED_FRAMES = range(-2, 2)
SHOWN_FRAMES = tuple(range(0, LENGTH, 3))  # those that a vision-language model is sent
