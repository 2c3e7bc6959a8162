"""The stages of training, their learning rate schedules, and one optimiser step."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from svibjax.baselines.nets.layers import Inputs
from svibjax.baselines.nets.model import Terms
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.recipes import Recipe

# The "halving" schedule, in steps: its warm-up, its half-life, and the length of run that the warm-up is for.
_WARM_UP, _HALF_LIFE, _PUBLISHED_STEPS = 30_000, 250_000, 560_000

State = dict[str, Any]
"""The training state: the `weights` by name, and as `optimizer` the state of the stage's Optax optimiser."""


class Stage(NamedTuple):
    """A part of a run with its own loss, trainable parameters and learning rate schedule.

    Attributes:
        steps: The numbers of the run's steps that belong to it.
        rates: Pairs of a name prefix and the peak rate of the parameters with that prefix. All others are frozen.
        encoder_alone: Whether the loss is the encoder's own, instead of the whole model's.
    """

    steps: range
    rates: tuple[tuple[str, float], ...]
    encoder_alone: bool = False


def stages_of(recipe: Recipe) -> list[Stage]:
    """A recipe's stages: one, or two if the encoder is first trained alone."""
    last = range(recipe.first_steps, recipe.first_steps + recipe.steps)
    if recipe.first_steps:
        first = Stage(range(recipe.first_steps), (("encoder", recipe.first_rate),), encoder_alone=True)
        return [first, Stage(last, (("decoder", recipe.rate),))]
    if recipe.encoder_rate:
        return [Stage(last, (("encoder", recipe.encoder_rate), ("decoder", recipe.rate)))]
    return [Stage(last, (("", recipe.rate),))]


def schedule(name: str, steps: int) -> optax.Schedule:
    """The learning rate at each of a stage's `steps`, as a share of its peak. `name` is the recipe's `schedule`."""
    if name == "one-cycle" and steps >= 4:
        return optax.cosine_onecycle_schedule(steps, 1.0, pct_start=0.25, div_factor=25, final_div_factor=4000)
    if name == "one-cycle":  # the stage is too short to have a rising part
        return optax.cosine_decay_schedule(1.0, steps, alpha=1e-5)
    if name == "halving":
        # A shorter run gets a proportionally shorter warm-up, or it would never reach the peak.
        warm_up = max(1, min(_WARM_UP, steps * _WARM_UP // _PUBLISHED_STEPS))
        halving = optax.exponential_decay(1.0, _HALF_LIFE, 0.5)
        # `optax.linear_schedule` counts down from its end, which would round the first steps' small rates coarsely.
        return lambda step: jnp.minimum(1, (step + 1) / warm_up) * halving(step)
    return optax.constant_schedule(1.0)


def clip_by_largest(gradients: Weights, limit: float) -> Weights:
    """Scale all gradients by one factor, so that no entry exceeds `limit`. Optax has no clipping by the max norm."""
    largest = jnp.max(jnp.stack([jnp.abs(each).max() for each in jax.tree.leaves(gradients)]))
    return optax.tree.scale(jnp.minimum(1, limit / (largest + 1e-6)), gradients)


def muon(momentum: float) -> optax.GradientTransformation:
    """The Muon optimiser, with updates scaled to the size of Adam's.

    The momentum is a separate `optax.trace`, since that of Optax's Muon has a bias correction, and ours has none.
    """

    def as_matrices(kernels: Weights) -> dict[str, optax.contrib.MuonDimensionNumbers]:
        return jax.tree.map(lambda each: optax.contrib.MuonDimensionNumbers(tuple(range(each.ndim - 1)), -1), kernels)

    orthogonalise = optax.contrib.muon(
        -1.0,
        ns_steps=4,
        beta=0.0,
        eps=1e-12,
        nesterov=False,
        muon_weight_dimension_numbers=as_matrices,
        consistent_rms=0.2,
    )
    return optax.chain(optax.trace(momentum, nesterov=True), orthogonalise)


def _labelled(label: Callable[[str], str]) -> Callable[[Weights], Weights]:
    """The argument `param_labels` of `optax.partition`, from a function of a parameter's name."""
    return lambda weights: jax.tree.map_with_path(lambda path, _: label(path[0].key), weights)


def _group_optimizer(recipe: Recipe, steps: int, peak: float) -> optax.GradientTransformation:
    """The optimiser of the parameters that share a learning rate, whose gradients are clipped together."""
    directions, share = optax.scale_by_adam(*recipe.adam), schedule(recipe.schedule, steps)
    if recipe.muon:
        kinds = _labelled(lambda name: "muon" if name.endswith("kernel") and not name.startswith("head") else "adam")
        directions = optax.partition({"adam": directions, "muon": muon(recipe.adam[0])}, kinds)
    return optax.chain(
        optax.stateless(lambda gradients, _: clip_by_largest(gradients, recipe.clip) if recipe.clip else gradients),
        directions,
        optax.add_decayed_weights(recipe.weight_decay, lambda tree: jax.tree.map(lambda each: each.ndim > 1, tree)),
        optax.scale_by_learning_rate(lambda step: peak * share(step)),
    )


def optimizer_of(network: Network, recipe: Recipe, stage: Stage) -> optax.GradientTransformationExtraArgs:
    """The optimiser of a stage: the one that a user model brings, or else the recipe's."""
    if network.optimizer:
        return optax.with_extra_args_support(network.optimizer)
    groups = {prefix or "all": _group_optimizer(recipe, len(stage.steps), peak) for prefix, peak in stage.rates}
    return optax.partition(groups, _labelled(lambda name: next(filter(name.startswith, dict(stage.rates))) or "all"))


def _trained(network: Network, stage: Stage, weights: Weights) -> Weights:
    """The weights that a stage trains."""
    return {name: weights[name] for name in network.parameters if name.startswith(tuple(dict(stage.rates)))}


def first_state(network: Network, recipe: Recipe, stage: Stage, weights: Weights) -> State:
    """The training state before a stage's first step."""
    return {
        "weights": weights,
        "optimizer": optimizer_of(network, recipe, stage).init(_trained(network, stage, weights)),
    }


def train_step(
    network: Network, recipe: Recipe, stage: Stage, state: State, inputs: Inputs, key: Array
) -> tuple[State, Array, Terms]:
    """Take one optimiser step on the batch `inputs`. Returns the new state, and the loss and its terms before it."""
    weights, trained = state["weights"], _trained(network, stage, state["weights"])
    (loss, (statistics, terms)), gradients = jax.value_and_grad(
        lambda changed: network.loss(weights | changed, inputs, key, stage.encoder_alone), has_aux=True
    )(trained)
    updates, after = optimizer_of(network, recipe, stage).update(gradients, state["optimizer"], trained, value=loss)
    return {"weights": weights | statistics | optax.apply_updates(trained, updates), "optimizer": after}, loss, terms
