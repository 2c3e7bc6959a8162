"""The stages of a recipe, and one step of Adam within a stage."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from svibjax.baselines.nets.layers import Inputs
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.recipes import Recipe

_WARM_UP, _HALF_LIFE, _PUBLISHED_STEPS = 30_000, 250_000, 560_000
_NEWTON, _NEWTON_STEPS = (3.4445, -4.775, 2.0315), 4

State = dict[str, Weights]
"""`weights`, and Adam's `mu` and `nu` for the parameters among them."""


class Stage(NamedTuple):
    """`rates` has the peak for each group of parameters, by the start of their names. The others are frozen."""

    steps: range
    rates: tuple[tuple[str, float], ...]
    encoder_alone: bool = False


def stages_of(recipe: Recipe) -> list[Stage]:
    last = range(recipe.first_steps, recipe.first_steps + recipe.steps)
    if recipe.first_steps:
        first = Stage(range(recipe.first_steps), (("encoder", recipe.first_rate),), encoder_alone=True)
        return [first, Stage(last, (("decoder", recipe.rate),))]
    if recipe.encoder_rate:
        return [Stage(last, (("encoder", recipe.encoder_rate), ("decoder", recipe.rate)))]
    return [Stage(last, (("", recipe.rate),))]


def schedule(name: str, steps: int) -> Callable[[Any], Any]:
    """The share of the peak rate at each step of a stage."""
    if name == "one-cycle":
        rise = steps // 4
        rising = optax.cosine_decay_schedule(1 / 25, max(rise, 1), alpha=25)
        return optax.join_schedules([rising, optax.cosine_decay_schedule(1.0, steps - rise, alpha=1e-5)], [rise])
    if name == "halving":
        # A shorter run warms up sooner, or it would never reach the peak.
        warm_up = max(1, min(_WARM_UP, steps * _WARM_UP // _PUBLISHED_STEPS))
        return lambda step: jnp.minimum(1, (step + 1) / warm_up) * 0.5 ** (step / _HALF_LIFE)
    return optax.constant_schedule(1.0)


def clip_by_largest(gradients: Weights, limit: float) -> Weights:
    """All scaled alike, so that no entry passes `limit`. Neither of optax's clips does this."""
    largest = jnp.max(jnp.stack([jnp.abs(each).max() for each in gradients.values()]))
    return optax.tree.scale(jnp.minimum(1, limit / (largest + 1e-6)), gradients)


def orthogonalised(kernel: Array) -> Array:
    """Muon's step: as a matrix, with its singular values near one, and then scaled to the size of Adam's."""
    matrix = kernel.reshape(-1, kernel.shape[-1])
    is_tall = len(matrix) > matrix.shape[1]
    wide = (matrix.T if is_tall else matrix) / (jnp.linalg.norm(matrix) + 1e-12)
    for _ in range(_NEWTON_STEPS):
        square = wide @ wide.T
        wide = _NEWTON[0] * wide + (_NEWTON[1] * square + _NEWTON[2] * square @ square) @ wide
    return 0.2 * max(matrix.shape) ** 0.5 * (wide.T if is_tall else wide).reshape(kernel.shape)


def first_state(network: Network, weights: Weights) -> State:
    zeros = {name: np.zeros(weights[name].shape, np.float32) for name in network.parameters}
    return {"weights": weights, "mu": zeros, "nu": zeros}


def learn(
    network: Network, recipe: Recipe, stage: Stage, state: State, step: Array, inputs: Inputs, key: Array
) -> tuple[State, Array]:
    """The state after step number `step`, and the loss before it."""
    groups = {start: [name for name in network.parameters if name.startswith(start)] for start, _ in stage.rates}
    trained = {name: state["weights"][name] for names in groups.values() for name in names}
    (loss, statistics), gradients = jax.value_and_grad(
        lambda changed: network.loss(state["weights"] | changed, inputs, key, stage.encoder_alone), has_aux=True
    )(trained)
    age, adam = step - stage.steps.start, optax.scale_by_adam(*recipe.adam)
    share = schedule(recipe.schedule, len(stage.steps))(age)
    after = {"weights": state["weights"] | statistics, "mu": dict(state["mu"]), "nu": dict(state["nu"])}
    for start, peak in stage.rates:
        own, mu, nu = ({name: each[name] for name in groups[start]} for each in (gradients, state["mu"], state["nu"]))
        own = clip_by_largest(own, recipe.clip) if recipe.clip else own
        updates, moments = adam.update(own, optax.ScaleByAdamState(age, mu, nu))
        after["mu"] |= moments.mu
        after["nu"] |= moments.nu
        for name, update in updates.items():
            if recipe.muon and name.endswith("kernel") and not name.startswith("head"):
                update = orthogonalised(recipe.adam[0] * moments.mu[name] + (1 - recipe.adam[0]) * own[name])
            decay = recipe.weight_decay * (trained[name].ndim > 1)
            after["weights"][name] = trained[name] - (peak * share * (update + decay * trained[name])).astype(
                np.float32
            )
    return after, loss
