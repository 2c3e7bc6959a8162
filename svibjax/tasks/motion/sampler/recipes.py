"""The ranges from which a proposal's quantities are drawn, for each level, form of question and group.

All forms share one construction, which `siblings` carries out. They differ only in these ranges, and a range of zero
switches a part of the construction off. The ranges reach the sampler as an array, so the levels share one program.
"""

import functools
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.tasks.motion.vocabulary import FLIGHT, GROUPS, PAIR, RANGE, SHIFT, SLIDE, TRAVEL, TURN

Range = tuple[float, float]


def _logs(low: float, high: float) -> Range:
    return math.log(low), math.log(high)


def _degrees(low: float, high: float) -> Range:
    return math.radians(low), math.radians(high)


class Recipe(NamedTuple):
    """The quantities of one proposal. In the tables below, each is a range (low, high) or a constant.

    Angles are in radians. Lengths are in stage units, or in background depths where marked (s). Changes are over the
    window. A quantity that is marked ± gets a random sign.

    Attributes:
        size: The logarithm of the lead's apparent size at the anchor: the root of the share of the image it covers.
        depth: ± The logarithm of the lead's distance over the anchor's.
        rise: How much higher the camera is than the anchor.
        pan_x: ± The camera's turn to the right, beyond what keeps the anchor in its place in the image.
        pan_y: ± The same, downwards.
        advance: ± The camera's move along world y (s).
        climb: ± Its move along z (s).
        sidestep: ± Its move along x (s).
        sliding: The share of `pan_x`'s effect on the image that comes from a further move, and not from a turn.
        following: 1 if the camera turns to keep the anchor in its place as it moves, or else 0.
        aim_x: ± How far the camera looks to the right of the anchor, halfway through the window.
        aim_y: How far it looks below the anchor.
        roll: ± Its roll at that time.
        twist: ± The change in its roll.
        steep: The chance that the camera looks steeply down, and also the chance that it lies on its side.
        focal: The focal length, in units of the image's shorter side.
        path: The length to which detours bring the camera's path in the window (s).
        sway: The same for its rotation.
        lead_path: The same for the lead's path.
        other_path: The same for the other actor's.
        extra_path: The length of the camera's path outside the window (s).
        extra_sway: Its rotation outside the window.
        extra_walk: The length of each actor's path outside the window.
        hover: The gap between the actors and the ground.
        centred: 1 if both actors are targets, and so stand on either side of the anchor, or else 0.
        apart: ± The difference between the actors' bearings from the camera.
        behind: The logarithm of the other actor's distance over the lead's.
        lanes: ± A further term of `behind`.
        lead_drift: ± The lead's move along x, whatever the answer.
        other_drift: ± The other actor's.
        convoy: ± A further move along x that both actors make.
        slide: In `SLIDE`, the camera's move in the answer's direction (s).
        turn: In `TURN`, its turn in that direction.
        shift: In `SHIFT` and `FLIGHT`, the lead's move in that direction (s).
        stray: The greatest share of those three that goes along another axis.
        growth: In `RANGE` and `PAIR`, the change in the logarithm of the distance that is asked about.
        stagger: ± In `PAIR`, the logarithm of the ratio of the actors' distances from the camera.
        parting: ± In `PAIR`, the change in the difference between their bearings.
        stride: ± In `TRAVEL`, the mean length of the actors' paths (s).
        excess: In `TRAVEL`, the share by which one path is longer than the mean, and the other shorter.
        returning: In `TRAVEL`, the actors go out and come back if this is above 1.
    """

    size: Any = _logs(0.09, 0.2)
    depth: Any = 0
    rise: Any = (0.14, 0.6)
    pan_x: Any = (0, 0.2)
    pan_y: Any = (0, 0.08)
    advance: Any = (0, 0.06)
    climb: Any = (0, 0.02)
    sidestep: Any = (0, 0.08)
    sliding: Any = 0
    following: Any = 0
    aim_x: Any = (0, 0.1)
    aim_y: Any = (-0.08, 0.12)
    roll: Any = _degrees(0, 4)
    twist: Any = _degrees(0, 5)
    steep: Any = 0
    focal: Any = (0.68, 0.86)
    path: Any = (0, 0.11)
    sway: Any = _degrees(0, 18)
    lead_path: Any = 0
    other_path: Any = (0, 0.08)
    extra_path: Any = (0, 0.04)
    extra_sway: Any = _degrees(0, 8)
    extra_walk: Any = (0, 0.03)
    hover: Any = 0
    centred: Any = 0
    apart: Any = (0.12, 0.5)
    behind: Any = (0.3, 0.65)
    lanes: Any = 0
    lead_drift: Any = 0
    other_drift: Any = (0, 0.08)
    convoy: Any = 0
    slide: Any = 0
    turn: Any = 0
    shift: Any = 0
    stray: Any = 0
    growth: Any = 0
    stagger: Any = 0
    parting: Any = 0
    stride: Any = 0
    excess: Any = 0
    returning: Any = 0


HELD = Recipe._fields.index("climb") + 1
"""How many leading quantities the search keeps through several rounds, so that rejection hardly narrows their spread.

Their spread is what keeps one frame, or a target's track in the image, from telling the answer.
"""
_SIGNED = ("depth", "pan_x", "pan_y", "advance", "sidestep", "climb", "aim_x", "roll", "twist", "apart", "lead_drift")
_IS_SIGNED = np.isin(Recipe._fields, (*_SIGNED, "lanes", "other_drift", "convoy", "stagger", "parting", "stride"))


def _for_group(level: int, group: str) -> Recipe:
    """The ranges that make a clip fall into its group. A harder level has more motion that is beside the point."""
    recipe, more = Recipe(), (1.0, 1.3, 1.6)[level]
    if group[0] == "H":
        moves = {"advance": (0, 0.16 * more), "sidestep": (0, 0.24 * more), "climb": (0, 0.06 * more)}
        recipe = recipe._replace(path=(0.26, 0.32), extra_path=(0.05, 0.2 * more), **moves)
    if group[1] == "H":
        recipe = recipe._replace(sway=_degrees(48, 58), extra_sway=_degrees(5, 16 * more), twist=(0, 0.2 * more))
    if group[2] == "H":
        recipe = recipe._replace(other_path=(0.45, 0.7), other_drift=(0.25, 0.65), extra_walk=(0.03, 0.15 * more))
    return recipe


def _on_the_camera(recipe: Recipe, level: int, form: int, group: str) -> Recipe:
    """The ranges of `SLIDE` and `TURN`. The actors are scattered, so that their places do not show where it was."""
    walk = (0.1, 0.4) if group[2] == "H" else (0, 0.06)
    recipe = recipe._replace(
        lead_drift=walk, aim_x=(0, 0.45), apart=(0, 0.9), behind=(-0.2, 0.7), stray=(0.12, 0.3, 0.42)[level]
    )
    if form == TURN:
        turn = _degrees(*((20, 24), (17.5, 20), (15.5, 17.5))[level])
        return recipe._replace(turn=turn, pan_x=0, pan_y=0, rise=(0.08, 0.7), aim_y=(-0.25, 0.25), aim_x=(0, 0.6))
    recipe = recipe._replace(
        advance=0,
        sidestep=0,
        climb=0,
        slide=((0.132, 0.16), (0.12, 0.145), (0.106, 0.125))[level],
        pan_x=((0, 0.3), (0.1, 0.4), (0.2, 0.48))[level],
        pan_y=(0, (0.1, 0.2, 0.3)[level]),
        steep=(0.04, 0.08, 0.12)[level],
    )
    if group[0] == "H":
        return recipe._replace(slide=((0.17, 0.25), (0.14, 0.2), (0.11, 0.16))[level])
    return recipe._replace(extra_path=(0, 0.015))


def _on_direction(recipe: Recipe, level: int, form: int, group: str) -> Recipe:
    """The ranges of `SHIFT` and `FLIGHT`.

    The camera's motion moves and scales the target in the image several times as much as the target's own motion does.
    """
    recipe = recipe._replace(
        size=_logs(0.112, 0.128),
        shift=((0.127, 0.135), (0.116, 0.124), (0.102, 0.11))[level],
        stray=(0.05, 0.15, 0.3)[level],
        following=1,
        focal=(0.68, 0.72),
        pan_x=(0, 1.08),
        advance=(0, 1.15),
        sidestep=(0, 0.1),
        sliding=(-0.1, 0.5) if group[1] == "H" else (0.3, 0.8),
        aim_x=(0, 0.06),
        extra_sway=recipe.extra_sway if group[1] == "H" else _degrees(0, 5),
        other_drift=recipe.other_drift if group[2] == "H" else (0, 0.06),
    )
    # The background depth, and with it the target's move, grows with the camera's height.
    lowest = (0.21, 0.24, 0.28)[level]
    if form == FLIGHT:
        return recipe._replace(
            climb=(0, 0.6), hover=(0.08, 0.15), rise=(lowest - 0.16, lowest - 0.07), pan_y=(0, 0.7), aim_y=(0, 0.12)
        )
    # A level move is clearly "forward" only if the camera looks no more than about 22° down at the window's start.
    return recipe._replace(climb=(0, 0.35), rise=(lowest, lowest + 0.06), pan_y=(0, 0.55), aim_y=(-0.22, 0.12))


def _on_both(recipe: Recipe, level: int, form: int, group: str) -> Recipe:
    """The ranges of `PAIR` and `TRAVEL`."""
    is_busy = group[2] == "H"
    recipe = recipe._replace(centred=1, following=1, other_path=0, other_drift=0, aim_x=(0, 0.06))
    if form == PAIR:
        return recipe._replace(
            size=_logs(0.098, 0.125),
            hover=(0.14, 0.26),
            rise=(0.06, 0.2),
            aim_y=(0.08, 0.2),
            apart=(0.3, 0.55),
            behind=0,
            convoy=(0.26, 0.36) if is_busy else (0, 0.05),
            growth=((0.3, 0.36), (0.265, 0.3), (0.23, 0.26))[level],
            stagger=(0.38, 0.66),
            parting=(0.03, 0.07),
        )
    # A pan hides which actor goes further, so it is as wide as the group allows. A sidestep may stand in for a part.
    if group[1] == "H":
        recipe = recipe._replace(pan_x=(0, 0.85), pan_y=(0, 0.25))
    elif group[0] == "H":
        recipe = recipe._replace(pan_x=(0, 0.85), sliding=(0.2, 0.6), pan_y=(0, 0.15))
    else:
        recipe = recipe._replace(pan_x=(0, 0.64), pan_y=(0, 0.12), sway=0, extra_sway=_degrees(0, 3))
    return recipe._replace(
        size=_logs(0.083, 0.092),
        rise=(0.45, 0.6) if is_busy else (0.12, 0.22),
        aim_y=(-0.08, 0.1) if is_busy else (0.12, 0.3),
        apart=(0, 0.8) if is_busy else (0.4, 0.75),
        behind=0,
        lanes=(0.5, 1.05) if is_busy else (0, 0.25),
        stride=(0.195, 0.22),
        excess=((0.315, 0.36), (0.27, 0.3), (0.215, 0.25))[level],
        returning=(0, (1.05, 1.2, 1.35)[level]),
        extra_walk=recipe.extra_walk if is_busy else (0, 0.02),
    )


def _recipe(level: int, form: int, group: str) -> Recipe:
    recipe = _for_group(level, group)
    if form in (SLIDE, TURN):
        return _on_the_camera(recipe, level, form, group)
    if form in (SHIFT, FLIGHT):
        return _on_direction(recipe, level, form, group)
    if form in (PAIR, TRAVEL):
        return _on_both(recipe, level, form, group)
    assert form == RANGE
    # Only the target's own place depends on `depth`, so one frame hints at the answer only near a limit of `depth`.
    growth = ((0.29, 0.31), (0.257, 0.275), (0.226, 0.24))[level]
    return recipe._replace(size=_logs(0.16, 0.17), depth=(0, 0.56), rise=(0.14, 0.3), behind=(0.1, 0.9), growth=growth)


@functools.cache
def ranges_of(level: int) -> np.ndarray:
    """[forms, groups, quantities, 2]: the low and the high end of every range on a level."""
    recipes = [[_recipe(level, form, group) for group in GROUPS] for form in range(FLIGHT + 1)]
    return np.array([[[np.broadcast_to(ends, 2) for ends in each] for each in row] for row in recipes], np.float32)


def draw_recipe(ranges: Array, numbers: Array) -> Recipe:
    """Draw each quantity from its row of `ranges` [quantities, 2], with one of the uniform `numbers` [quantities]."""
    shares = jnp.where(_IS_SIGNED, 2 * numbers - 1, numbers)
    values = ranges[:, 0] + (ranges[:, 1] - ranges[:, 0]) * jnp.abs(shares)
    return Recipe(*jnp.where(shares < 0, -values, values))
