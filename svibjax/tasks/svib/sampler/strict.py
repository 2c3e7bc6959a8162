"""Keep held-out binds out of every frame: draw sources again until none of their steps shows one."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import below, host_integers, random_words
from svibjax.core.retries import best_attempt
from svibjax.core.splits import SplitFamily
from svibjax.core.types import Tensor
from svibjax.tasks.studio.rules import Rule

TRIALS = 2**15
_FEWEST_CLEAN = 8
_ATTEMPTS = 2**13
_RESERVES = 256
_FIRST_FOLD = 2**17  # past the placements' retries


class Start(NamedTuple):
    """The integers that decide every label of an episode, and whether they are a fallback."""

    factors: Any
    offsets: Any
    fallback: Array | bool


class Guard(NamedTuple):
    """`held_out` marks flat binds. The reserves are clean starts, which fit any split of at least `needs` binds."""

    held_out: Tensor
    factors: Tensor
    offsets: Tensor
    needs: Tensor


def _clean_starts(rule: Rule, steps: int, held_out: np.ndarray, binds: np.ndarray, offsets: np.ndarray) -> Start:
    space = rule.world.space
    sources = space.unravel(binds[host_integers(len(binds), offsets.shape[:2], "strict")].astype(np.int32))
    state, is_clean = (sources, offsets), np.ones(len(offsets), bool)
    for _ in range(steps):
        state = jax.device_get(rule.step(*state))
        is_clean &= ~held_out[space.ravel(state[0])].any(axis=1)
        if not is_clean.any():
            break
    return Start(sources[is_clean], offsets[is_clean], True)


def _refusal(rule: Rule, steps: int, held_out: np.ndarray, binds: np.ndarray, offsets: np.ndarray) -> str:
    """Which step is the first that too few scenes survive, and a held-out bind that the rule makes."""
    space, low, high = rule.world.space, 0, steps
    while high - low > 1:
        middle = (low + high) // 2
        survives = len(_clean_starts(rule, middle, held_out, binds, offsets).factors) >= _FEWEST_CLEAN
        low, high = (middle, high) if survives else (low, middle)
    state: Any = _clean_starts(rule, low, held_out, binds, offsets)[:2]
    for _ in range(high):
        before, state = state[0], jax.device_get(rule.step(*state))
    leaks = held_out[space.ravel(state[0])]
    remedy = f"use steps={low}, " * bool(low) + "raise alpha, " + "use fewer objects, " * (rule.world.objects > 2)
    return (
        f"by step {high}, the rule makes a held-out bind in {len(offsets) - (~leaks.any(axis=1)).sum():,} of "
        f"{len(offsets):,} scenes drawn from the {len(binds):,} training binds. For example, it turns "
        f"'{space.words(before[leaks][0])}' into '{space.words(state[0][leaks][0])}'. "
        f"Either {remedy}try another split_seed, or change the rule"
    )


def find_guard(rule: Rule, steps: int, family: SplitFamily, binds: np.ndarray, offsets: np.ndarray) -> Guard:
    """Search on the host among `binds`, at the places `offsets` [TRIALS, O, 2].

    Reserves come from the core if it has any, so that they serve every α.
    """
    held_out = np.zeros(rule.world.space.size, bool)
    held_out[family.test] = True
    for pool in (family.core, binds):
        if len((found := _clean_starts(rule, steps, held_out, pool, offsets)).factors) >= _FEWEST_CLEAN:
            rows = np.arange(_RESERVES) % len(found.factors)
            return Guard(held_out, found.factors[rows], found.offsets[rows], np.array(len(pool), np.int32))
    raise SvibjaxError(f"strict=True is not possible here: {_refusal(rule, steps, held_out, binds, offsets)}.")


def clean_start(
    rule: Rule, steps: int, guard: Guard, size: Array, key: Array, first: Start, draw: Callable[[Array], Start]
) -> tuple[Start, Array]:
    """`first`, or else the first of further draws that is clean, or else a reserve; and whether it is clean."""

    def leaks(start: Start) -> Array:
        later = rule.unroll(start.factors, start.offsets, steps)[0]
        return jnp.asarray(guard.held_out)[rule.world.space.ravel(later)].any()

    def attempt(number: Array) -> tuple[Start, Array]:
        start = draw(jax.random.fold_in(key, _FIRST_FOLD + number))
        return start, ~leaks(start)

    is_leaky = leaks(first)
    later, score, _ = best_attempt(attempt, jnp.where(is_leaky, _ATTEMPTS, 0))
    start, is_stuck = jax.tree.map(lambda a, b: jnp.where(is_leaky, a, b), later, first), is_leaky & (score < 1)
    row = below(random_words(jax.random.fold_in(key, _FIRST_FOLD - 1), 1)[0], _RESERVES)
    reserve = Start(jnp.asarray(guard.factors)[row], jnp.asarray(guard.offsets)[row], True)
    return jax.tree.map(lambda a, b: jnp.where(is_stuck, a, b), reserve, start), ~is_stuck | (size >= guard.needs)
