"""Run the optimiser through a run's stages, keeping the training state on the devices."""

import functools
import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import PyTree

from svibjax.baselines.config import RunConfig
from svibjax.baselines.loaders import Loader
from svibjax.baselines.nets.model import Terms
from svibjax.baselines.network import Network
from svibjax.baselines.sheets import SHOWN
from svibjax.baselines.training.optimizer import Stage, State, first_state, stages_of, train_step
from svibjax.baselines.training.stored_states import Checkpoint, restored_optimizer
from svibjax.core.keys import root_key
from svibjax.core.mapping import is_on_cpu
from svibjax.core.stream import Stream
from svibjax.evaluation.problem import Rows


class Step(NamedTuple):
    """The outcome of one training step.

    Attributes:
        done: The number of steps taken so far.
        stage: The stage that the step belongs to, counted from 1.
        state: The training state after the step.
        loss: The step's loss.
        terms: The named terms that a user model's loss returns with it.
        shown: The inputs of the batch's first few examples, for the sheet of predictions.
    """

    done: int
    stage: int
    state: State
    loss: Array
    terms: Terms
    shown: Rows


def compile_step(
    config: RunConfig, network: Network, loader: Loader, stage: Stage
) -> Callable[..., tuple[State, Array, Terms, Rows]]:
    """Jit one stage's training step, including the generation of its batch.

    The function takes the state, the step's number, the result of `loader.load`, and a pair of the root key's data and
    `loader.shared`. It returns the new state, the loss, its terms and a few inputs, replicated on every device.
    """

    def step(state: State, number: Array, loaded: PyTree, shared: PyTree) -> tuple[State, Array, Terms, Rows]:
        inputs = loader.inputs(loaded, shared[1])
        root = jax.random.wrap_key_data(shared[0], impl="threefry2x32")
        after = train_step(network, config.recipe, stage, state, inputs, jax.random.fold_in(root, number))
        shown = {name: field[:SHOWN] for name, field in inputs.items()}
        return jax.lax.with_sharding_constraint((*after, shown), NamedSharding(loader.mesh, PartitionSpec()))

    return jax.jit(step)


def _indices_from(config: RunConfig, step: int) -> Iterator[np.ndarray]:
    """The example indices of each batch from `step` onwards. They depend only on the configuration and the step."""
    name = json.dumps([config.task, config.seed])
    stream = Stream(lambda indices: indices, name, config.recipe.batch_size, config.recipe.episodes or None)
    stream.set_state(stream.get_state() | {"position": step * config.recipe.batch_size})
    return stream


def steps_from(
    config: RunConfig, network: Network, loader: Loader, checkpoint: Checkpoint, start: int
) -> Iterator[Step]:
    """Yield each remaining step of a run, from its checkpoint of step `start`. A new stage needs only the weights."""
    # The arrays that depend on the seed and on α are arguments of the step, so runs that differ only in those share one
    # compiled program.
    held = jax.tree.map(np.asarray, (checkpoint["weights"], (root_key("training", config.seed), loader.shared)))
    weights, shared = jax.device_put(held, everywhere := NamedSharding(loader.mesh, PartitionSpec()))
    indices = _indices_from(config, start)
    for number, stage in enumerate(stages_of(config.recipe), 1):
        if stage.steps.stop <= start:
            continue
        state = jax.jit(functools.partial(first_state, network, config.recipe, stage), out_shardings=everywhere)(
            weights
        )
        if (taken := start - stage.steps.start) > 0:
            state["optimizer"] = restored_optimizer(checkpoint, state["optimizer"], config.recipe, taken)
        step = compile_step(config, network, loader, stage)
        for done in range(max(start, stage.steps.start), stage.steps.stop):
            state, loss, terms, shown = step(state, np.int32(done), loader.load(next(indices)), shared)
            # With many steps queued, CPU devices can deadlock in their all-reduce.
            loss = loss.block_until_ready() if is_on_cpu(loader.mesh) else loss
            yield Step(done + 1, number, state, loss, terms, shown)
        weights = state["weights"]
