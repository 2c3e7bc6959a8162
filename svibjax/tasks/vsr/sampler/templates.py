"""The templates: for each relation, the arrangement that stages it and the ranges that the arrangement draws from.

An arrangement is a function that places a *figure* (the object that is located) in relation to a *ground* object. It
also makes a *foil* of that scene, by changing one thing so that the label flips. Angles are in degrees, anticlockwise
from above. A bearing of 0 is the viewer's right, and 90 leads away.
"""

import enum
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from jax import Array

Span = tuple[float, float, float]
"""A range to draw from: the safe value that late attempts tend to, then the least and the greatest value."""

FREE: Span = (0, -180, 180)
UNCHANGED: Span = (0, 0, 0)


class Capacity(enum.IntEnum):
    """The part of the ground that limits the figure's size. `BACK` is the length of a beam that the figure lies on."""

    NONE, SEAT, CAVITY, OPENING, SIDE, BACK = range(6)


class Foil(enum.IntEnum):
    """Where the arrangement `inset` puts the figure in the foil."""

    OUTSIDE, EDGE, LOWEST_STEP = range(3)


class Template(NamedTuple):
    """One way to stage a relation. Inside the sampler, the numeric fields are arrays.

    Attributes:
        arrangement: The name of a function in `apart.py` or `contact.py`.
        figure: The role, a key of `roles`, that the figure's noun must have.
        ground: The role of the ground's noun. "oriented" stands for the role "headed" (its front shows from any side)
            if all captions use the object's frame of reference, and otherwise for "thing".
        prop: The category of an unnamed third object that the relation needs, or "" for none.
        swapped: Whether the figure is the caption's object, and not its subject.
        negated: Whether the relation holds in the foil, and not in the scene.
        width: The width of scene and foil together is about `width[0]` figure lengths plus `width[1]` ground lengths.
        elevation: How far the camera looks down.
        bearing: The figure's direction from the ground. It is mirrored left to right half of the time. In `orient`, it
            is measured from the direction that the caption names, and so is `foil_swing`.
        gap: The distance between the two. Its unit is their mean length in `stand` and `orient`, and otherwise the
            length of the smaller one.
        figure_yaw: The figure's yaw, from the bearing.
        ground_yaw: The ground's yaw: from the bearing in `stand`, and from world x in `inset`.
        lengthwise: Whether the yaws are those of the long sides, with the figure's measured from the ground's.
        axis: For a direction such as "left of": its bearing in the viewer's frame, and its angle from the ground's
            front.
        foil_gap: The gap in the foil.
        foil_swing: The angle by which the figure swings round the ground in the foil.
        foil_turn: The angle by which the figure turns on the spot in the foil.
        foil: Where `inset` puts the figure in the foil.
        capacity: The part of the ground that the figure must fit.
        fit: The greatest share of that part's length and width that the figure may take.
        height: The greatest ratio of the figure's height to that part's.
        deepen: A factor that stretches the ground upwards.
        play: How far the figure may stand off that part's centre, as a share of the distance that it could slide.
        to_scale: Whether both objects have exactly their real sizes.
        raised: Whether `orient` stands the figure on a stool, so that it is the higher one in the picture.
        hangs: Whether `abut` lifts the figure off the floor.
        diagonal: Whether `shelve` puts the two in different bays.
        shows_gap: Whether the camera must see a gap between the two in the foil.
        stride: The greatest share of the picture's side that the moving object should cross.
    """

    arrangement: str
    figure: str = "thing"
    ground: str = "thing"
    prop: str = ""
    swapped: Array | bool = False
    negated: Array | bool = False
    width: Array | tuple[float, float] = (1.3, 1.3)
    elevation: Array | Span = (32, 20, 34)
    bearing: Array | Span = (15, -45, 45)
    gap: Array | Span = (0.4, 0.2, 0.7)
    figure_yaw: Array | Span = FREE
    ground_yaw: Array | Span = FREE
    lengthwise: Array | bool = False
    axis: Array | tuple[float, float] = (0, 0)
    foil_gap: Array | Span = UNCHANGED
    foil_swing: Array | Span = UNCHANGED
    foil_turn: Array | Span = UNCHANGED
    foil: Array | Foil = Foil.OUTSIDE
    capacity: Array | Capacity = Capacity.NONE
    fit: Array | float = 0.95
    height: Array | float = 0.95
    deepen: Array | float = 1.0
    play: Array | float = 0.8
    to_scale: Array | bool = False
    raised: Array | bool = False
    hangs: Array | bool = False
    diagonal: Array | bool = False
    shows_gap: Array | bool = False
    stride: Array | float = 1.0


def _about(middle: float, spread: float) -> Span:
    return (middle, middle - spread, middle + spread)


_CLOSE, _DISTANT, _REMOTE = (0.16, 0.1, 0.32), (1.55, 1.52, 1.9), (2.53, 2.51, 2.7)
_CLOSER = (0.04, 0.1, 0.32)  # a head reaches beyond the legs, so the parts are further apart than the boxes
_TOWARD, _AWAY = _about(180, 15), _about(0, 15)
_FROM_ABOVE = (48, 34, 52)
# In a relation such as "left of", the direction of the move depends on the label. Keeping the move short makes the
# object's places in true and false pictures overlap, so that its place alone says little.
SHORT_STRIDE = 0.27

_DIRECTION = Template("orient", ground="oriented", width=(1.8, 1.8), elevation=(50, 26, 42), gap=(0.3, 0.15, 0.4))
_DIRECTION = _DIRECTION._replace(bearing=(18, 0, 22))
_WAY = _DIRECTION._replace(stride=SHORT_STRIDE, foil_swing=(155, 145, 180))
_IN_FRONT = _WAY._replace(axis=(-90, 0))
_BEHIND = _WAY._replace(axis=(90, 180))
_NEAR = Template("stand", width=(1.8, 1.8), gap=_CLOSE, foil_gap=_DISTANT)
_BEYOND = _BEHIND._replace(ground="thing", gap=(0.6, 0.55, 0.8), elevation=(36, 20, 32))
_WITH = _NEAR._replace(width=(2.2, 2.2), bearing=(30, -45, 45), foil_gap=_REMOTE)
_QUEUE = Template(
    "stand", "mover", "mover", width=(1.7, 1.7), gap=(0.2, 0.12, 0.3), foil_swing=_TOWARD, stride=SHORT_STRIDE
)
_FACING = Template("stand", "headed", bearing=(15, -90, 90), figure_yaw=_TOWARD, foil_turn=(165, 105, 180))
_HEADING = _FACING._replace(
    figure="mover", width=(1.9, 1.9), bearing=(15, -45, 45), gap=_CLOSER, foil_turn=_about(180, 8)
)
_ABREAST = Template("stand", "long", "long", lengthwise=True, elevation=_FROM_ABOVE, bearing=(45, -90, 90))
_PARALLEL = _ABREAST._replace(ground_yaw=_about(90, 20), figure_yaw=_about(0, 4), foil_turn=(90, 65, 90))
_PERCH = Template("inset", "footed", "support", capacity=Capacity.SEAT, width=(1.5, 1.3), shows_gap=True)._replace(
    fit=0.75, elevation=(34, 26, 42), ground_yaw=(-70, -90, -20), gap=(0.65, 0.35, 0.7)
)
_ON_TOP = _PERCH._replace(ground="topped")
_MIDDLE = _ON_TOP._replace(ground="flat topped", fit=0.45, play=0.12, foil=Foil.EDGE, shows_gap=False)._replace(
    width=(0.3, 1.25), elevation=(42, 32, 52)
)
_STEPS = _PERCH._replace(ground="steps", foil=Foil.LOWEST_STEP, width=(0.4, 1.25), shows_gap=False)
_SHELF = Template("shelve", "shelved", "shelved", "scaffold", width=(2.1, 2.1))._replace(
    elevation=(13, 11, 17), stride=SHORT_STRIDE
)
_ABUT = Template("abut", "bulky", "walled", capacity=Capacity.SIDE, fit=0.85, height=0.9, shows_gap=True)._replace(
    width=(1.5, 1.1), elevation=(20, 14, 30), gap=(0.6, 0.45, 0.85)
)
_INSIDE = Template(
    "inset", ground="container", capacity=Capacity.CAVITY, width=(1.4, 1.15), elevation=(58, 44, 60)
)._replace(deepen=1.15, play=0.5, gap=(0.25, 0.2, 0.5), ground_yaw=(-80, -90, 90))
_IN = _INSIDE._replace(height=1.45, deepen=1.0, elevation=(52, 36, 54))
_RINGED = _INSIDE._replace(ground="enclosure", deepen=1.0, gap=(0.45, 0.35, 0.7), elevation=(48, 32, 46))
_AROUND = _RINGED._replace(swapped=True, height=1.5)
_CROSS = Template("cross", "beam", "beam", capacity=Capacity.BACK, fit=0.52, width=(0.1, 0.9), elevation=(34, 28, 48))
_THREAD = Template("thread", "long", "arch", capacity=Capacity.OPENING, fit=0.8, height=0.85, width=(0.9, 0.85))
_LINK = Template("link", "lifeless", "lifeless", "rod", width=(1.8, 1.5), bearing=(5, -20, 20), gap=(0.5, 0.45, 0.7))
_SLOT = Template("inset", "piece", "whole", capacity=Capacity.CAVITY, to_scale=True, play=0.0, shows_gap=True)._replace(
    ground_yaw=_about(0, 25), elevation=(28, 22, 34), gap=(0.6, 0.35, 0.7)
)

_TEMPLATES: dict[tuple[str, ...], list[Template]] = {
    ("left of", "at the left side of"): [_WAY._replace(axis=(180, 90))],
    ("right of", "at the right side of"): [_WAY._replace(axis=(0, -90))],
    ("in front of",): [_IN_FRONT],
    ("behind",): [_BEHIND],
    ("at the back of",): [_BEHIND._replace(gap=(0.33, 0.1, 0.42))],
    ("beside", "at the side of"): [_DIRECTION._replace(axis=(0, -90), gap=_CLOSE, foil_gap=_DISTANT)],
    ("beyond",): [_BEYOND],
    ("ahead of",): [_QUEUE._replace(figure_yaw=_about(0, 10), ground_yaw=_about(0, 12))],
    ("after",): [_QUEUE._replace(figure_yaw=_about(180, 10), ground_yaw=_about(180, 12))],
    ("past",): [Template("pass_by", "mover", width=(2.3, 1.5), bearing=(12, -30, 30), gap=(0.3, 0.28, 0.5))],
    ("next to", "adjacent to", "near", "close to", "by"): [_NEAR],
    ("alongside", "along"): [
        _ABREAST._replace(width=(1.5, 1.5), gap=_CLOSE, foil_gap=_DISTANT)._replace(
            ground_yaw=_about(90, 15), figure_yaw=_about(0, 4)
        )
    ],
    ("with",): [_WITH],
    ("far from", "far away from"): [_WITH._replace(negated=True)],
    ("at",): [_NEAR._replace(figure="mover", figure_yaw=_TOWARD, gap=_CLOSER)],
    ("away from",): [_NEAR._replace(figure="plain to read", figure_yaw=(170, 110, 250), gap=_CLOSER, negated=True)],
    ("facing",): [_FACING],
    ("toward",): [_FACING._replace(figure="mover")],
    ("facing away from",): [_FACING._replace(figure_yaw=_AWAY)],
    ("to",): [_HEADING],
    ("from",): [_HEADING._replace(figure_yaw=_AWAY)],
    ("opposite to",): [
        _FACING._replace(ground="headed", figure_yaw=_about(180, 10), ground_yaw=_about(0, 10))._replace(
            bearing=(15, -45, 45), foil_turn=_about(180, 8)
        )
    ],
    ("across from",): [
        Template("straddle", prop="track", width=(1.7, 1.7), elevation=(44, 26, 40), bearing=(8, -30, 30))
    ],
    ("parallel to",): [_PARALLEL],
    ("perpendicular to",): [_PARALLEL._replace(figure_yaw=_about(90, 4))],
    ("across",): [_CROSS],
    ("over",): [_ON_TOP, _SHELF],
    ("above",): [_SHELF],
    ("under", "beneath"): [_ON_TOP._replace(swapped=True), _SHELF._replace(swapped=True)],
    ("below",): [_SHELF._replace(swapped=True)],
    ("down from",): [_SHELF._replace(swapped=True, diagonal=True)],
    ("on",): [_PERCH],
    ("on top of",): [_ON_TOP],
    ("off",): [_PERCH._replace(negated=True)],
    ("in the middle of",): [_MIDDLE],
    ("at the edge of",): [_MIDDLE._replace(negated=True)],
    ("up",): [_STEPS._replace(elevation=(34, 38, 48), ground_yaw=(-70, -5, 20), stride=SHORT_STRIDE)],
    ("touching",): [_ABUT, _ABUT._replace(swapped=True), _PERCH],
    ("against",): [_ABUT],
    ("in", "into"): [_IN],
    ("contains",): [_IN._replace(swapped=True)],
    ("inside", "within", "down"): [_INSIDE],
    ("outside", "out of"): [_INSIDE._replace(negated=True)],
    ("deep down",): [_INSIDE._replace(deepen=1.5, height=0.48, elevation=(68, 56, 70))],
    ("surrounding", "around"): [_AROUND],
    ("enclosed by",): [_RINGED],
    ("through",): [_THREAD],
    ("between",): [_RINGED._replace(ground="pair", ground_yaw=_about(-90, 25), play=0.3, elevation=(28, 20, 40))],
    ("among",): [_RINGED._replace(ground="group", play=0.3, gap=(0.6, 0.5, 0.8), width=(1.7, 1.15))],
    ("attached to",): [_ABUT._replace(figure="hangable", height=0.55, hangs=True, width=(1.5, 1.5))],
    ("connected to",): [_LINK],
    ("detached from",): [_LINK._replace(negated=True)],
    ("part of",): [_SLOT],
    ("has as a part",): [_SLOT._replace(swapped=True)],
    ("consists of",): [Template("display", "build", "block", to_scale=True, elevation=(32, 24, 40), width=(1, 3))],
}

TEMPLATES_OF = {relation: templates for relations, templates in _TEMPLATES.items() for relation in relations}
_ON_STOOL = Template("orient", "portable", "low", "stool", raised=True, stride=SHORT_STRIDE, width=(1.8, 1.8))._replace(
    elevation=(16, 15, 24), bearing=(24, 12, 26), foil_swing=(156, 150, 170), gap=(0.6, 0.6, 1.0)
)
RAISED = {each: _ON_STOOL._replace(axis=each.axis) for each in (_IN_FRONT, _BEHIND, _BEYOND)}
"""For the relations of depth, the template in which height in the picture says nothing about who is nearer."""
TEMPLATES = tuple(dict.fromkeys([*itertools.chain(*_TEMPLATES.values()), *RAISED.values()]))


def _narrowest(template: Template) -> Template:
    """The template with the narrowest margins that stay easy to see. Its safe values are those of `template`."""

    def within(span: Array | Span, low: float, high: float) -> Span:
        return (float(span[0]), low, high)

    # The lower the camera, the more a length in depth is foreshortened against one across the picture.
    _, lowest, highest = template.elevation
    if lowest >= 20:
        template = template._replace(elevation=within(template.elevation, lowest, (lowest + highest) / 2))
    if template.arrangement == "orient" and template.foil_swing != UNCHANGED and not template.raised:
        return template._replace(bearing=within(template.bearing, 10, 26), foil_swing=(150, 115, 135))
    if template.lengthwise and template.foil_turn != UNCHANGED:
        return template._replace(foil_turn=within(template.foil_turn, 45, 58))
    if template.foil_turn == _FACING.foil_turn:
        return template._replace(foil_turn=within(template.foil_turn, 85, 110))
    if template.foil_gap == _DISTANT:
        return template._replace(gap=within(template.gap, 0.2, 0.36), foil_gap=within(_DISTANT, 1.52, 1.6))
    if template.shows_gap:
        return template._replace(gap=within(template.gap, 0.22, 0.4))
    return template


@functools.cache
def template_columns(narrowing: float) -> Template:
    """All `TEMPLATES` as one template of arrays, with a row for each. The fields that hold strings become None.

    `narrowing`, from 0 to 1, moves each range that share of the way to the one with the narrowest margins.
    """

    def column(wide: tuple[Any, ...], narrow: tuple[Any, ...]) -> np.ndarray | None:
        if isinstance(wide[0], str):
            return None
        if isinstance(wide[0], bool | enum.Enum):
            return np.array(wide, bool if isinstance(wide[0], bool) else np.int32)
        return (np.array(wide) + narrowing * np.subtract(narrow, wide)).astype(np.float32)

    fields = (zip(*templates, strict=True) for templates in (TEMPLATES, map(_narrowest, TEMPLATES)))
    return Template(*map(column, *fields))  # type: ignore[arg-type]
