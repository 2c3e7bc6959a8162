"""The one training loop."""

import contextlib
import json
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from svibjax.baselines.feeds import Feed
from svibjax.baselines.learning import Stage, State, first_state, learn, stages_of
from svibjax.baselines.logs import Log, read_log
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.planning import MAX_STEPS, PathLike, plan_run
from svibjax.baselines.plans import Plan
from svibjax.baselines.problems.problem import Rows
from svibjax.baselines.runs import Checkpoints, check_run_folder, claiming
from svibjax.baselines.sheets import SHOWN, write_predictions
from svibjax.baselines.starting import weights_from_run, with_imagenet
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.keys import root_key
from svibjax.core.mapping import is_on_cpu
from svibjax.core.stream import Stream

_LONGEST_UNLOGGED, _LONGEST_UNSAVED = 100, 5000  # steps

Progress = Callable[[int, int, float], None]


class Trained(NamedTuple):
    """`loss` is the last one logged, and `seconds` counts all sittings, with compilation."""

    steps: int
    resumed_at: int
    parameters: int
    loss: float | None
    seconds: float | None


def compile_step(plan: Plan, network: Network, feed: Feed, stage: Stage) -> Callable[..., tuple[State, Any, Rows]]:
    """From (state, step, loaded) to the next state, the loss and a few of the inputs, all on every device."""

    def step(state: State, number: Any, loaded: Any) -> Any:
        inputs = feed.inputs(loaded)
        root = jax.random.wrap_key_data(jnp.asarray(root_key("training", plan.seed)), impl="threefry2x32")
        after = learn(network, plan.recipe, stage, state, number, inputs, jax.random.fold_in(root, number))
        shown = {name: field[:SHOWN] for name, field in inputs.items()}
        return jax.lax.with_sharding_constraint((*after, shown), NamedSharding(feed.mesh, PartitionSpec()))

    return jax.jit(step)


def _indices_from(plan: Plan, step: int) -> Iterator[np.ndarray]:
    name = json.dumps([plan.task, plan.seed])
    stream = Stream(lambda indices: indices, name, plan.recipe.batch_size, plan.recipe.episodes or None)
    stream.set_state(stream.get_state() | {"position": step * plan.recipe.batch_size})
    return stream


def _first_weights(plan: Plan, network: Network) -> Weights:
    if plan.init:
        return weights_from_run(Path(plan.init), plan, network)
    return with_imagenet(network.initial, plan.backbone) if plan.backbone else network.initial


def _diverged(out: Path, step: int, saved: int) -> SvibjaxError:
    kept = f"The checkpoint of step {saved:,} is whole: start from it with --init {out}" if saved else "Start again"
    return SvibjaxError(
        f"The loss or the weights are no longer finite by step {step:,}. {kept}, with a lower --learning-rate "
        "and another --out."
    )


def _on_host(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: np.asarray(leaf.addressable_data(0)), tree)


def fit(plan: Plan, feed: Feed, out: Path, save_every: int | None = None, progress: Progress | None = None) -> Trained:
    """Train from the folder's latest checkpoint. Only the first process writes."""
    started, network, stages = time.perf_counter(), plan.network(), stages_of(plan.recipe)
    total, is_writer = stages[-1].steps.stop, jax.process_index() == 0
    log_every = max(1, min(_LONGEST_UNLOGGED, total // 100))
    save_every = save_every or min(_LONGEST_UNSAVED, max(_LONGEST_UNLOGGED, -(-total // 5)))
    # Before the folder is made, so that a wrong --init leaves nothing behind.
    weights = None if check_run_folder(out, plan) else _first_weights(plan, network)

    with claiming(out, plan), contextlib.ExitStack() as stack:
        checkpoints = Checkpoints(out, is_writer)
        saved = resumed_at = checkpoints.step
        state = (
            checkpoints.restore(network) if saved else first_state(network, weights or _first_weights(plan, network))
        )
        state = jax.device_put(jax.tree.map(np.asarray, state), NamedSharding(feed.mesh, PartitionSpec()))
        log = stack.enter_context(contextlib.closing(Log(out, saved))) if is_writer else None
        started -= log.entries[-1]["seconds"] if log and log.entries else 0
        indices, predict, losses = _indices_from(plan, saved), jax.jit(network.predict), []
        for number, stage in enumerate(stages, 1):
            step = compile_step(plan, network, feed, stage)
            for done in range(max(saved, stage.steps.start) + 1, stage.steps.stop + 1):
                state, loss, shown = step(state, np.int32(done - 1), feed.load(next(indices)))
                # With many steps queued, CPU devices can deadlock in their all-reduce.
                losses.append(loss.block_until_ready() if is_on_cpu(feed.mesh) else loss)
                is_saved = done % save_every == 0 or done == stage.steps.stop
                if done % log_every and not is_saved:
                    continue
                mean, losses = float(np.mean(_on_host(losses))), []
                held = _on_host(state) if is_saved else {}
                if not math.isfinite(mean) or not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(held)):
                    raise _diverged(out, done, saved)
                if log:
                    log.add(step=done, stage=number, loss=mean, seconds=round(time.perf_counter() - started, 2))
                if log and is_saved:
                    title, inputs = f"{plan.model} after {done:,} steps", _on_host(shown)
                    log.draw(title)
                    if not stage.encoder_alone:
                        outputs = np.asarray(predict(held["weights"], inputs))
                        write_predictions(out / "train.png", title, feed.baseline.problem, plan.shape, inputs, outputs)
                    checkpoints.save(done, held)
                saved = done if is_saved else saved
                if progress:
                    progress(done, total, mean)
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices("trained")
    last, size = [{}, *read_log(out)][-1], sum(network.initial[name].size for name in network.parameters)
    return Trained(total, resumed_at, size, last.get("loss"), last.get("seconds"))


def train(
    model: str,
    task: Any = None,
    *,
    out: PathLike,
    save_every: int | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Trained:
    """Train a baseline into the folder `out`. The same call resumes an unfinished run.

    Args:
        model: One of `list_models()`.
        task: What `svibjax.make` takes or gives. It may be left out with `data`.
        save_every: Steps between checkpoints; a fifth of the run by default, from 100 to 5,000.
        progress: Called with the steps done, their total and the latest loss.
        options: `data`, `preset`, `steps`, `batch_size`, `learning_rate`, `episodes`, `init`, `backbone` and
            `bfloat16`, as the flags of `svibjax train`; and the options of `make`, whose `seed` also draws the weights.

    Raises:
        SvibjaxError: For a model that does not fit, a folder with another run, or a loss that is not finite.
    """
    save_every = None if save_every is None else check_integer("save_every", save_every, 1, MAX_STEPS)
    return fit(*plan_run(model, task, **options), Path(out).expanduser(), save_every, progress)
