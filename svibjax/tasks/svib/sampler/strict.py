"""Strict splits, which keep held-out binds (combinations of factor values) out of every frame by redrawing sources.

An episode leaks if a frame after its source shows a held-out bind, and is clean otherwise.
"""

from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from svibjax.auditing.chance import is_too_many
from svibjax.core.errors import SvibjaxError
from svibjax.core.keys import host_integers
from svibjax.core.retries import best_attempt
from svibjax.tasks.factor_worlds.rules import Rule, with_absent
from svibjax.tasks.svib.sampler.episodes import Source

_TRIAL_BLOCKS, _TRIALS_IN_BLOCK, _FEWEST_CLEAN = 64, 512, 8
_ATTEMPTS = 2**15
_FIRST_FOLD = 2**17  # beyond the numbers that the placement's retries fold into the same key
_REMEDY = (
    "raise alpha, try another split_seed or holdout, change the rule, or allow held-out binds in targets with "
    "strict=False"
)

Start = tuple[Array, Array]
"""The factors and grid offsets of a source, which decide every label of its episode."""


def clean_start(
    rule: Rule, steps: int, held_out: np.ndarray, key: Array, first: Start, draw: Callable[[Array], Start]
) -> tuple[Start, Array]:
    """Return `first` if its episode is clean, or else the first clean `draw(key)`; and whether any was clean.

    In an episode, `rule` is applied `steps` times. `held_out` has a boolean for each bind, in row-major order.
    """

    def leaks(start: Start) -> Array:
        return jnp.asarray(held_out)[rule.world.space.ravel(rule.unroll(*start, steps)[0][1:])].any()

    def attempt(number: Array) -> tuple[Start, Array]:
        start = draw(jax.random.fold_in(key, _FIRST_FOLD + number))
        return start, ~leaks(start)

    is_leaky = leaks(first)
    later, score, _ = best_attempt(attempt, jnp.where(is_leaky, _ATTEMPTS, 0))
    return jax.tree.map(lambda a, b: jnp.where(is_leaky, a, b), later, first), ~is_leaky | (score >= 1)


def _trials(rule: Rule, steps: int, source: Source) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield blocks of N random episodes in NumPy: factors [steps + 1, N, O, F], and which objects are held out."""
    assert source.held_out is not None
    world, reach = rule.world, int(rule.world.reaches.min())
    for block in range(_TRIAL_BLOCKS):
        shape = (_TRIALS_IN_BLOCK, world.objects)
        sources = world.space.unravel(source.binds[host_integers(int(source.size), shape, "strict binds", block)])
        sources = sources if source.counts is None else with_absent(sources, source.counts)
        offsets = host_integers(2 * reach, (*shape, 2), "strict places", block) - reach
        factors = np.asarray(rule.unroll(sources, offsets, steps)[0])
        yield factors, world.space.marked(source.held_out, factors)


def check_clean_episodes(rule: Rule, steps: int, source: Source) -> None:
    """Raise if too few episodes of a strict split are clean, and name the step and a bind that leaks."""
    clean_until = np.zeros(steps + 1, int)
    for factors, is_held_out in _trials(rule, steps, source):  # noqa: B007
        clean_until += (is_held_out.any(axis=-1).cumsum(axis=0) == 0).sum(axis=1)
        if clean_until[-1] >= _FEWEST_CLEAN:
            return
    step, (at, *which) = int(np.argmax(clean_until < _FEWEST_CLEAN)), np.argwhere(is_held_out)[0]
    before, after = (rule.world.space.words(factors[frame, *which]) for frame in (at - 1, at))
    raise SvibjaxError(
        f"No strict split is possible here: by step {step}, the rule makes a held-out bind in "
        f"{clean_until[0] - clean_until[step]:,} of {clean_until[0]:,} scenes drawn from the {source.size:,} training "
        f"binds. For example, it turns '{before}' into '{after}'. "
        f"Either {f'use steps={step - 1}, ' * (step > 1)}{_REMEDY}."
    )


def check_values_kept(rule: Rule, source: Source) -> None:
    """Raise if a factor's value would never be a training source, because every scene with that value leaks."""
    space, scenes, clean = rule.world.space, 0, 0
    drawn, kept = (np.zeros((len(space.shape), max(space.shape)), int) for _ in range(2))
    values = sum(len(np.unique(column)) for column in space.unravel(source.binds[: source.size]).T)
    for factors, is_held_out in _trials(rule, 1, source):
        is_clean, axes = ~is_held_out.any(axis=(0, 2)), np.arange(len(space.shape))
        np.add.at(drawn, (axes, factors[0, :, 0]), 1)
        np.add.at(kept, (axes, factors[0][np.expand_dims(is_clean, 1) & (factors[0, ..., 0] >= 0)]), 1)
        scenes, clean = scenes + _TRIALS_IN_BLOCK, clean + is_clean.sum()
        if np.count_nonzero(kept) == values:
            return
    for axis, value in np.argwhere((kept == 0) & (drawn > 0)):
        if is_too_many(drawn[axis, value], drawn[axis, value], 1 - clean / scenes, sum(space.shape)):
            factor = space.factors[axis]
            raise SvibjaxError(
                f"No strict split is possible here: the rule makes a held-out bind of every training scene with the "
                f"{factor.name} {factor.values[value]!r}, so no source in training would show it. Either {_REMEDY}."
            )
