"""The constants of Kubric's MOVi: time, the floor, the camera, the lights, and the values of the factors.

Lengths are in Kubric's units, in which gravity is 10, and time is in seconds.
"""

from typing import NamedTuple

FRAME_RATE, GRAVITY = 12, 10.0
LENGTH, MAX_LENGTH = 24, 1024  # frames in a clip
MAX_OBJECTS = 24
FLOOR_FRICTION, FLOOR_RESTITUTION = 0.3, 0.5

FOCAL = 35 / 32
CLEVR_CAMERA = (7.48113, -6.50764, 5.34367)
# The key, back and fill lamps and the sun, before each is shifted by up to 1 along each axis. All face the origin.
LIGHTS = (
    (6.44671, -2.90517, 4.2584),
    (-1.1685, 2.64602, 5.81574),
    (-4.67112, -4.0136, 3.01122),
    (11.6608, -6.62799, 25.8232),
)

CLEVR_SHAPES = ("cube", "cylinder", "sphere")
SHAPES = (*CLEVR_SHAPES, "cone", "torus", "gear", "knot", "sponge", "cow", "teapot", "monkey")
# Kubric hands these to Blender as linear colours, after dividing them by 255.
CLEVR_COLORS = {
    "blue": (42, 75, 215),
    "brown": (129, 74, 25),
    "cyan": (41, 208, 208),
    "gray": (87, 87, 87),
    "green": (29, 105, 20),
    "purple": (129, 38, 192),
    "red": (173, 35, 35),
    "yellow": (255, 238, 5),
}
# Hues, 30 degrees apart.
HUES = ("red", "orange", "yellow", "lime", "green", "mint", "cyan", "azure", "blue", "violet", "magenta", "rose")


class Substance(NamedTuple):
    """What an object's mass and contacts follow from."""

    density: float
    friction: float
    restitution: float


MATERIALS = {"metal": Substance(2.7, 0.4, 0.3), "rubber": Substance(1.1, 0.8, 0.7)}
HOUSEHOLD = Substance(1.0, 0.5, 0.5)  # of every object in the sets C to E

# The properties that a hidden rule may assign, each with the values among which the rule picks.
PROPERTY_LEVELS = {"mass": (0.5, 1.0, 2.0, 4.0), "bounce": (0.1, 0.4, 0.7, 0.95), "friction": (0.1, 0.3, 0.6, 1.0)}
