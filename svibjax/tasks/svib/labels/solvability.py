"""Refuse a user's world in which the targets cannot be inferred from the source pictures, wherever objects stand.

N counts scenes and O objects. *Offsets* are positions in grid steps from the world's centre; see `World`.
"""

import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import host_integers
from svibjax.tasks.factor_worlds.rules import Rule, columns_of, with_absent
from svibjax.tasks.factor_worlds.values import hex_color
from svibjax.tasks.factor_worlds.worlds import World
from svibjax.tasks.svib.labels.margins import are_unclear

_SCENES = 4096
# The smallest differences that are visible in a picture of 128 × 128 pixels.
_LEAST_LEVELS = 8  # between two colours, in levels of 255 in at least one channel
_LEAST_SIZE_PIXELS = 0.25  # between the widths of objects of two sizes
_LEAST_SHAPE_PIXELS = 3  # the smallest width at which an object's shape and material can be recognised
_PLAINLY_DIFFERENT = 4  # two targets clearly differ at this multiple of the smallest visible difference
_PIXELS_PER_UNIT = {False: 128, True: 12}  # in 2D (False) and 3D (True), at the middle of the floor


def check_solvable(rule: Rule) -> None:
    """Raise if a sprite is too dark to see, or the rule reads the objects' order or an invisible difference."""
    world, shape = rule.world, (_SCENES, rule.world.objects)
    if not world.is_3d and (dark := np.flatnonzero(_color_levels(world).max(axis=1) < _LEAST_LEVELS)).size:
        raise SvibjaxError(
            f"factors.color has {world.space.values('color')[dark[0]]!r}, which cannot be seen on the black "
            "background; use a lighter colour."
        )
    factors = world.space.unravel(host_integers(world.space.size, shape, "solvable binds"))
    factors = with_absent(factors, world.possible_counts)
    offsets = host_integers(2 * world.grid_reach, (*shape, 2), "solvable places") - world.grid_reach
    is_clear = ~are_unclear(rule, columns_of(world, factors, offsets)).T
    if (changes_with_order(rule, factors, offsets, *rule.step(factors, offsets)) & is_clear).any():
        raise SvibjaxError(
            "rule gives another target when the same objects are listed in another order, and no picture shows that "
            "order. Treat all objects alike: index no fixed row, and break ties by what can be seen, as in "
            "jnp.where(own.size == own.size.max(), own.color, 0).max() in place of own.color[jnp.argmax(own.size)]."
        )
    _check_look_alikes(rule, factors, offsets)


def changes_with_order(
    rule: Rule, factors: np.ndarray, offsets: np.ndarray, targets: np.ndarray, moved: np.ndarray
) -> np.ndarray:
    """Whether each object [N, O] gets another result from the rule when the objects are listed in another order.

    `targets` and `moved` are the factors and offsets that the rule gives in the original order. It tries a swap and a
    rotation of the list, which together generate every order.
    """
    slots, counts = np.arange(rule.world.objects), (factors[..., 0] >= 0).sum(axis=1, keepdims=True)
    scenes, changes = np.arange(len(factors))[:, None], np.zeros(factors.shape[:2], bool)
    for rotated in (np.minimum(counts, 2), counts):  # absent objects stay at the end of the list
        order = np.where(slots < rotated, (slots - 1) % rotated, slots)
        results = rule.step(factors[scenes, order], offsets[scenes, order])
        after, places = (each[scenes, np.argsort(order)] for each in results)
        # A rule function's sum of floats may round to the next grid step when its terms are reordered.
        changes |= (after != targets).any(axis=-1) | (_wrapped_distances(rule.world, places, moved) > 1)
    return changes


def _wrapped_distances(world: World, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The distance between offsets in grid steps, along the axis where it is larger, on a floor that wraps round."""
    return abs((first - second + world.grid_reach) % (2 * world.grid_reach) - world.grid_reach).max(axis=-1)


def _color_levels(world: World) -> np.ndarray:
    """The RGB values [colours, 3] of the world's colours, from 0 to 255."""
    return np.array([list(bytes.fromhex(hex_color(color)[1:])) for color in world.space.values("color") or ["white"]])


def _differences(world: World, name: str) -> np.ndarray:
    """How different each two of a factor's V values look [V, V], in multiples of the smallest visible difference."""
    widths = np.array(world.space.sizes) * _PIXELS_PER_UNIT[world.is_3d] * (2 if world.is_3d else 1)
    if name == "color":
        return abs(_color_levels(world)[:, None] - _color_levels(world)).max(axis=-1) / _LEAST_LEVELS
    if name == "size":
        return abs(widths[:, None] - widths) / _LEAST_SIZE_PIXELS
    files = {source.file: str(source[1:]) for source in world.assets}  # two files with equal contents look the same
    contents = np.array([files.get(value, value) for value in world.space.values(name)])
    return np.where(contents[:, None] != contents, np.inf if widths.min() >= _LEAST_SHAPE_PIXELS else 0, 0)


def _check_look_alikes(rule: Rule, factors: np.ndarray, offsets: np.ndarray) -> None:
    """Raise if swapping a factor's value for one that looks the same makes the target clearly different."""
    world, (targets, moved) = rule.world, rule.step(factors, offsets)
    tables = [_differences(world, name) for name in world.space.names]
    least_move = _PLAINLY_DIFFERENT * world.grid / _PIXELS_PER_UNIT[world.is_3d]
    for axis, (factor, table) in enumerate(zip(world.space.factors, tables, strict=True)):
        is_alike = (table < 1) & ~np.eye(len(table), dtype=bool)
        if not is_alike.any():
            continue
        twins = np.where(is_alike, 1 + host_integers(2**20, table.shape, "twins"), np.eye(len(table))).argmax(axis=1)
        swapped = factors.copy()
        swapped[:, 0, axis] = twins[factors[:, 0, axis]]
        after, places = rule.step(swapped, offsets)
        differs = _wrapped_distances(world, places, moved) > least_move
        for column, unlike in enumerate(tables):
            differs |= unlike[after[..., column], targets[..., column]] > _PLAINLY_DIFFERENT
        if differs.any():
            first, second = (factor.values[each[differs.any(axis=1).argmax(), 0, axis]] for each in (factors, swapped))
            spread = (
                "values that lie further apart" if factor.name in ("color", "size") else "larger sizes or other files"
            )
            raise SvibjaxError(
                f"factors.{factor.name} has {first!r} and {second!r}, which look alike at 128 × 128 pixels, and the "
                f"rule gives them targets that do not; use {spread}, or a rule that does not read {factor.name}."
            )
