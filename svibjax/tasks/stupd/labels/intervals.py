"""The ten temporal relations: their rules, and a way to draw intervals for each.

Intervals are half-open, in frames of the window: [..., 3, 2] for the streams A, B and C. An absent C is [0, 0].
"""

import jax.numpy as jnp
from jax import Array

from svibjax.core.keys import below
from svibjax.core.types import Tensor
from svibjax.renderers.scene import array_module

TEMPORAL = ("after", "around", "at", "before", "between", "beyond", "by", "during", "since", "while")
RULES = ("clean", "published")
WINDOW, LONGEST, SHORTEST = 150, 45, 15
TOLERANCE = WINDOW // 5
WORDS = 7

POINT_B = ("around", "at", "beyond", "by", "since")
"""B is always a time point."""
COIN_FOR = {"after": 1, "before": 1, "between": 1, "during": 0}
"""The stream that is a time point half of the time."""


def label_intervals(intervals: Tensor, rules: str) -> Tensor:
    """[..., 10]: which of `TEMPORAL` hold. Takes NumPy or JAX arrays."""
    (a0, a1), (b0, b1), (c0, c1) = ((intervals[..., row, 0], intervals[..., row, 1]) for row in range(3))
    xp, is_clean = array_module(intervals), rules == "clean"
    gap, at = xp.maximum(b0 - a1, a0 - b1), (a0 == b0) & (b1 - b0 == 1)
    at = at & (a1 - a0 > 1) if is_clean else at
    holds = {
        "after": a0 > b1,
        "around": (gap >= (0 if is_clean else 1)) & (gap < TOLERANCE),
        "at": at,
        "before": a1 < b0,
        "between": ((b1 <= a0) & (a1 <= c0)) | ((c1 <= a0) & (a1 <= b0) & is_clean),
        "beyond": (a0 < b0) & (a1 > b1),
        "by": a1 <= b0,
        "during": (b0 <= a0) & (a1 <= b1),
        "since": (at if is_clean else a0 == b0) & (a1 == WINDOW),
        "while": (a0 == b0) & (a1 == b1),
    }
    # With a third stream, only `between` is asked.
    return xp.stack([holds[name] & ((c1 > c0) == (name == "between")) for name in TEMPORAL], axis=-1)


def draw_intervals(words: Array, relation: Array, is_point: Array, rules: str) -> Array:
    """Intervals for which `relation` holds, from `WORDS` random words. `is_point` is for A, B and C."""
    is_clean = rules == "clean"
    longest = LONGEST if is_clean else LONGEST - 1
    end = WINDOW if is_clean else WINDOW - 1  # the published samplers mostly stop a frame short

    def pick(word: int, low: Array | int, high: Array | int) -> Array:
        return low + below(words[word], jnp.maximum(high - low + 1, 1))

    la, lb, lc = jnp.where(is_point, 1, SHORTEST + below(words[:3], longest - SHORTEST + 1))
    coin, rows = words[6] % 2 == 1, {}

    b0 = pick(3, 0, end - la - lb - 10)
    rows["after"] = pick(4, b0 + lb + 10, WINDOW - la if is_clean else end), la, b0, lb

    gap = pick(4, 0 if is_clean else 1, TOLERANCE - 1)
    first = pick(3, 0, end - la - gap - 1)
    rows["around"] = jnp.where(coin, first, first + 1 + gap), la, jnp.where(coin, first + la + gap, first), lb

    start = pick(3, 0, WINDOW - la - 1)  # to the very end, it would be `since`
    rows["at"] = start, la, start, lb

    b0 = pick(3, la + 10, end - lb)
    rows["before"] = pick(4, 0, b0 - la - 10), la, b0, lb

    swapped = coin & is_clean
    early, late = jnp.where(swapped, lc, lb), jnp.where(swapped, lb, lc)
    a0 = pick(3, early + (not is_clean), end - la - late - (not is_clean))
    first, last = pick(4, 0, a0 - early - (not is_clean)), pick(5, a0 + la, end - late)
    rows["between"], c0 = (a0, la, jnp.where(swapped, last, first), lb), jnp.where(swapped, first, last)

    a0 = pick(3, 0, end - la)
    rows["beyond"] = a0, la, pick(4, a0 + 1, a0 + la - 2), lb

    b0 = pick(3, la, end - 1)
    rows["by"] = jnp.where(coin & is_clean, b0 - la, pick(4, 0, b0 - la)), la, b0, lb

    outer = pick(1, SHORTEST + 1, longest)
    inner, b0 = jnp.where(is_point[0], 1, pick(0, SHORTEST, outer - 1)), pick(3, 0, end - outer)
    rows["during"] = pick(4, b0, b0 + outer - inner - (not is_clean)), inner, b0, outer

    rows["since"] = WINDOW - la, la, WINDOW - la, lb

    start = pick(3, 0, end - la)
    rows["while"] = start, la, start, la

    a0, la, b0, lb = jnp.stack([jnp.stack(rows[name]) for name in TEMPORAL])[relation]
    third = jnp.stack([c0, c0 + lc]) * (relation == TEMPORAL.index("between"))
    return jnp.stack([jnp.stack([a0, a0 + la]), jnp.stack([b0, b0 + lb]), third]).astype(jnp.int32)
