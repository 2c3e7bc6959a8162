"""Measure the loss on a fixed set of `val` examples, by which a run's best checkpoint is chosen."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec
from jaxtyping import PyTree

from svibjax.baselines.config import RunConfig
from svibjax.baselines.loaders import Loader, TableLoader, TaskLoader
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.training.stored_states import on_host
from svibjax.core.errors import SvibjaxError
from svibjax.evaluation.problem import ImagePrediction, Request
from svibjax.files.stores import as_path
from svibjax.io.manifest import is_export
from svibjax.tasks.task import remake

_MOST_EXAMPLES = 1024
_STEPS_PER_BATCH = 50  # one validation batch for this many training steps, so that a short run stays short


def validation_loader(config: RunConfig, training: Loader) -> Loader | None:
    """The loader of a run's validation examples, on the devices of the loader `training`, or None if it has none.

    A run on a task or on an export validates on newly generated examples of `val`. A run on a published SVIB split
    validates on the part of it that the paper keeps for validation.

    Two kinds of run have no validation. One trains on a published dataset of relations or captions, such as STUPD or
    VSR: not every such dataset has a `val` that is distinct from its `test`. The other trains on an export whose
    task cannot sample, because an earlier version wrote it, or because its rule is a function, which an export never
    imports.
    """
    baseline, folder = config.baseline, as_path(config.data) if config.data else None
    is_published = folder is not None and not is_export(folder)
    if (trained := config.trained_task) is None or (is_published and not isinstance(baseline.problem, ImagePrediction)):
        return None
    task = remake(trained, split="val", mesh=training.mesh)
    try:
        task.check_current()
    except SvibjaxError:
        return None
    if folder is None or not is_published:
        return TaskLoader(baseline, task)
    table = baseline.problem.published(Request(folder, task, "val", config.shape.side, True))
    return TableLoader(baseline, table, training.mesh) if table.count else None


def validator(config: RunConfig, network: Network, loader: Loader) -> Callable[[Weights], float]:
    """Return a function from weights to their mean validation loss. Every process must call it together."""
    size = config.recipe.batch_size
    count = min(loader.count, _MOST_EXAMPLES, size * math.ceil(config.recipe.steps / _STEPS_PER_BATCH))

    @jax.jit
    def summed(weights: Weights, loaded: PyTree, shared: PyTree, left: Array) -> Array:
        inputs = loader.inputs(loaded, shared)
        valid = inputs["valid"] & (jnp.arange(size) < left)
        loss = network.validation_loss(weights, inputs | {"valid": valid}).astype(jnp.float32)
        sums = jnp.stack([loss * valid.sum(), valid.sum()])
        return jax.lax.with_sharding_constraint(sums, NamedSharding(loader.mesh, PartitionSpec()))

    def validate(weights: Weights) -> float:
        batches = ((np.arange(start, start + size) % count, np.int32(count - start)) for start in range(0, count, size))
        loss, examples = np.sum(
            [on_host(summed(weights, loader.load(rows), loader.shared, left)) for rows, left in batches], axis=0
        )
        return float(loss / examples)

    return validate
