"""Find the objects whose positions a picture does not show precisely enough to apply the rule.

That happens near a tie in distance, near a quadrant's border, and near a *jump*, where a small move
changes the rule's result abruptly. "Near" means within the *margin*, the distance in `MARGINS`. Each test returns a
boolean for each of the O objects, shaped [O, ...], in NumPy or JAX.
"""

import numpy as np

from svibjax.core.types import Tensor
from svibjax.renderers.scene import array_module
from svibjax.tasks.factor_worlds.neighbours import Candidates, squared_distances
from svibjax.tasks.factor_worlds.rules import AXES, Columns, Rule, Term

# The distance that a picture resolves, in units of length, in 2D (False) and 3D (True): about two pixels at 128 × 128.
MARGINS = {False: 1 / 64, True: 0.15}
# The floor's axes are not drawn, and the camera's random displacement rotates them in the picture. So in 3D, the margin
# round a quadrant's border widens by one unit for every so many units from the centre.
_LENGTH_PER_WIDENING = 20
_BEYOND_THE_FLOOR = np.int32(3 * 2**29)  # a squared distance that no two objects have, with room to add a margin


def are_unclear(rule: Rule, columns: Columns) -> Tensor:
    """Whether each object is too near a tie, a border or a jump that matters to the rule."""
    read, unclear = {term.name for term in rule.inputs}, array_module(columns).zeros(columns["x"].shape, bool)
    if rule.world.objects > 2 and any(term.of_other for term in rule.inputs):
        squares = squared_distances(columns)
        for candidates in rule.candidates(columns, squares):
            unclear |= _near_a_tie(rule, squares, candidates)
    if "quadrant" in read:
        unclear |= _near_a_border(rule, columns)
    if "position" in read:
        unclear |= _near_a_jump(rule, columns)
    return unclear


def _margin(rule: Rule) -> int:
    """The margin of `MARGINS` in grid steps, of which `World.grid` make a unit of length."""
    return round(MARGINS[rule.world.is_3d] * rule.world.grid)


def _near_a_tie(rule: Rule, squares: Tensor, candidates: Candidates) -> Tensor:
    """Whether each object's second choice among its `candidates` is too close to being its first.

    The farther of the two must be both 1.22 times as far as the nearer, and a margin further.
    """
    xp, is_eligible = array_module(squares), candidates.is_eligible
    if candidates.prefers_far:
        nearer = xp.where(is_eligible, squares, 0)
        farther = nearer.max(axis=0, keepdims=True)
    else:
        nearer, farther = xp.where(is_eligible, squares, _BEYOND_THE_FLOOR).min(axis=0, keepdims=True), squares
    limit = nearer + (2 * _margin(rule)) ** 2
    return (is_eligible & ((farther >> 1) < limit - (limit >> 2))).sum(axis=0, dtype=np.int32) > 1


def _near_a_border(rule: Rule, columns: Columns) -> Tensor:
    """Whether each object is within the margin of a border between quadrants."""
    xp, x, y = array_module(columns), abs(columns["x"]), abs(columns["y"])
    return xp.minimum(x, y) < _margin(rule) + xp.maximum(x, y) // _LENGTH_PER_WIDENING * rule.world.is_3d


def _near_a_jump(rule: Rule, columns: Columns) -> Tensor:
    """Whether moving the objects by the margin changes a target factor, or makes a target position jump.

    That happens near a threshold on a position, and where an object is about to wrap round the floor.
    """
    xp, margin, directions = array_module(columns), _margin(rule), _directions(rule)
    nudges = margin * np.concatenate([0 * directions[..., :1], directions, -directions], axis=-1)
    nudges = nudges.reshape(*nudges.shape, *[1] * (columns["x"].ndim - 1))

    def repeated(column: Tensor) -> Tensor:
        return xp.repeat(column[:, None], nudges.shape[2], axis=1)

    nudged = {name: repeated(column) for name, column in columns.items()}
    nudged |= {axis: nudged[axis] + nudge for axis, nudge in zip(AXES, nudges, strict=True)}
    jumps = []
    for name, values in rule.rewrite(nudged, squared_distances(columns)[:, :, None]).items():
        forth, back = xp.split(values[:, 1:] - values[:, :1], 2, axis=1)
        # A position that depends smoothly on the nudge moves equally far for opposite nudges.
        jumps.append(abs(forth + back) > 2 * margin if name in AXES else (forth != 0) | (back != 0))
    return xp.concatenate(jumps, axis=1).any(axis=1)


def _directions(rule: Rule) -> np.ndarray:
    """The signs [2, O, N] of x and y for N nudges of all objects, along both diagonals.

    If the rule reads other objects' positions, every two objects move in opposite directions in at least one nudge.
    """
    slots = np.arange(rule.world.objects, dtype=np.int32)
    bits = int(slots[-1]).bit_length() if Term("position", of_other=True) in rule.inputs else 0
    signs = np.stack([1 - 2 * (slots >> bit & 1) for bit in range(bits + 1)], axis=1)
    return np.stack([np.hstack([signs, signs]), np.hstack([signs, -signs])])
