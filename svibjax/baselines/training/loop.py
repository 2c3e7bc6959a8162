"""The training loop for all baselines and user models. On SIGTERM, all processes stop at the same step."""

import contextlib
import itertools
import math
import signal
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
import orbax.checkpoint as ocp
from jax.experimental import multihost_utils

from svibjax.baselines.arguments import MAX_STEPS, configure_run
from svibjax.baselines.config import CONFIG_FILE, RunConfig, read_config
from svibjax.baselines.loaders import Loader
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.own import UserModel
from svibjax.baselines.runs import check_run_folder, claiming
from svibjax.baselines.training.logs import Clock, LogEntry, read_log
from svibjax.baselines.training.optimizer import stages_of
from svibjax.baselines.training.pretrained import weights_from_run, with_imagenet
from svibjax.baselines.training.recorder import Recorder
from svibjax.baselines.training.stepping import steps_from
from svibjax.baselines.training.stored_states import as_checkpoint, on_host
from svibjax.baselines.training.validation import validation_loader, validator
from svibjax.core.errors import SvibjaxError, check_integer
from svibjax.core.types import Document, PathLike
from svibjax.files.stores import as_path, reporting_store_errors
from svibjax.registry import TaskName
from svibjax.tasks.task import Task

# counts the steps of all runs in this process, since JAX needs step numbers that only increase
_steps = itertools.count()


class Preempted(SystemExit):
    """Raised after a preempted run has been saved. It ends the program with SIGTERM's usual status, 143."""

    def __init__(self, message: str) -> None:
        super().__init__(128 + signal.SIGTERM)
        self.message = message


@contextlib.contextmanager
def watching_for_sigterm() -> Iterator[Callable[[], bool]]:
    """Yield a function that says whether SIGTERM has arrived. Every process must call it after each step.

    If the program has installed its own SIGTERM handler, that is left in place, and the function always gives False.
    """
    if jax.distributed.is_initialized():
        # JAX's preemption service handles the signal, and a signal to any one process stops them all.
        yield lambda: ocp.utils.reached_preemption(next(_steps))
        return
    notice = threading.Event()
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield notice.is_set
        return
    signal.signal(signal.SIGTERM, lambda *_: notice.set())
    try:
        yield notice.is_set
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if notice.is_set():  # the signal arrived after the last step
        raise Preempted("Stopped by SIGTERM, with the run finished. Run the same command again to go on.")


# the most steps between log entries, and by default between checkpoints
_LONGEST_UNLOGGED, _LONGEST_UNSAVED = 100, 5000

StepProgress = Callable[[int, int, float], None]


class Trained(NamedTuple):
    """What a call of `train` did.

    Attributes:
        steps: The total number of steps in the run.
        resumed_at: The step from which this call continued. It is 0 for a new run.
        parameters: The number of trainable parameters.
        loss: The last training loss in the log.
        seconds: The training time of all calls on this run together, including compilation.
        matmul_precision: The format to which matrix products rounded their inputs, such as "float32" on a CPU.
    """

    steps: int
    resumed_at: int
    parameters: int
    loss: float | None
    seconds: float | None
    matmul_precision: str


def _first_weights(config: RunConfig, network: Network, own: UserModel | None) -> Weights:
    """The weights that a new run starts from: another run's, an ImageNet backbone's, or random ones."""
    if config.init:
        return weights_from_run(as_path(config.init), config, network, own)
    return with_imagenet(network.initial, config.backbone) if config.backbone else network.initial


class DivergedError(SvibjaxError):
    """The loss or the weights are no longer finite. All processes of a job raise this at the same step."""


def _diverged(out: Path, step: int, saved: int) -> SvibjaxError:
    kept = f"The checkpoint of step {saved:,} is whole: start from it with --init {out}" if saved else "Start again"
    return DivergedError(
        f"The loss or the weights are no longer finite by step {step:,}. {kept}, with a lower --learning-rate "
        "and another --out."
    )


def fit(
    config: RunConfig,
    loader: Loader,
    out: Path,
    save_every: int | None = None,
    report: Callable[[LogEntry], None] = lambda entry: None,
    own: UserModel | None = None,
    validation: Loader | None = None,
) -> Trained:
    """Train from the latest checkpoint in `out` to the end of the run.

    Args:
        config: The run's configuration.
        loader: The training data.
        out: The run's folder.
        save_every: The number of steps between checkpoints.
        report: Called with each log entry, to which the run's total `steps` is added.
        own: The user model, if the run is of one.
        validation: The validation data, if there is any.
    """
    network, stages = config.network(own), stages_of(config.recipe)
    total, ends = stages[-1].steps.stop, {stage.steps.stop for stage in stages}
    clock, log_every = Clock(total, config.recipe.batch_size), max(1, min(_LONGEST_UNLOGGED, total // 100))
    save_every = save_every or min(_LONGEST_UNSAVED, max(_LONGEST_UNLOGGED, -(-total // 5)))
    # With a single checkpoint there is no best one to choose, so skip validation, which compiles a second sampler.
    has_choice = total > save_every or len(stages) > 1
    validate = validator(config, network, validation) if validation and has_choice else None
    # The initial weights are loaded before the folder is made, so that a wrong --init leaves nothing behind.
    weights = None if check_run_folder(out, config) else _first_weights(config, network, own)

    with watching_for_sigterm() as is_preempted:
        with claiming(out, config), contextlib.ExitStack() as stack:
            recorder = Recorder(config, network, out, stack)
            saved = done = resumed_at = recorder.resumed_at
            state = recorder.state or {"weights": weights or _first_weights(config, network, own)}
            losses = []
            for step in steps_from(config, network, loader, state, saved):
                losses.append((step.loss, step.terms))
                done, must_stop = step.done, is_preempted()
                is_due, is_last_stage = done % save_every == 0 or done in ends, step.stage == len(stages)
                if done % log_every and not is_due and not must_stop:
                    continue
                (mean, terms), losses = jax.tree.map(lambda *values: float(np.mean(values)), *on_host(losses)), []
                host_state = as_checkpoint(step.state) if is_due or must_stop else {}
                # The state of a user's optimiser may hold an infinity, such as the lowest loss before any is known.
                arrays = jax.tree.leaves(host_state.get("weights") if network.optimizer else host_state)
                if not math.isfinite(mean) or not all(np.isfinite(array).all() for array in arrays):
                    raise _diverged(out, done, saved)
                times = clock.read(done, step.stage, recorder.seconds_before)
                entry: LogEntry = {"step": done, "stage": step.stage, "loss": mean, **times}
                if terms:
                    entry["terms"] = {name: value for name, value in terms.items() if math.isfinite(value)}
                if validate and is_due and is_last_stage and math.isfinite(loss := validate(step.state["weights"])):
                    entry["val_loss"] = loss
                recorder.log(entry)
                if host_state:
                    recorder.save(step, host_state, draws=is_due, predicts=is_last_stage)
                    saved = done
                report(entry | {"steps": total})
                if must_stop:
                    break
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("trained")
        if done > resumed_at and must_stop:
            raise Preempted(
                f"Stopped by SIGTERM, with step {done:,} of {total:,} saved. Run the same command again to go on."
            )
    log, size = read_log(out), sum(network.initial[name].size for name in network.parameters)
    last_loss, seconds = (log[-1]["loss"], log[-1]["seconds"]) if log else (None, None)
    return Trained(total, resumed_at, size, last_loss, seconds, read_config(out).matmul_precision)


def train(
    model: str | UserModel,
    task: Task | TaskName | None = None,
    *,
    out: PathLike,
    save_every: int | None = None,
    progress: StepProgress | None = None,
    on_log: Callable[[LogEntry], None] | None = None,
    **options: object,
) -> Trained:
    """Train a baseline or a model of your own, and save its checkpoints and logs in a folder.

    Repeating a call resumes an unfinished run. On SIGTERM, a checkpoint is saved and `SystemExit` is raised with status
    143.

    Besides the options of `svibjax.make`, `options` takes these:

    | Option | Meaning |
    |---|---|
    | `preset` | "tiny", "small" (the default) or "paper". It sets the sizes and the defaults below |
    | `data` | An export or a published dataset's folder to train on, in place of fresh examples |
    | `steps` | The number of steps in the last stage. A first stage is scaled in proportion |
    | `batch_size` | The number of examples in a batch, over all devices |
    | `learning_rate` | The peak learning rate |
    | `episodes` | The size of a fixed pool of examples to reshuffle, or 0 for always fresh ones |
    | `init` | The folder of a run whose weights to start from |
    | `backbone` | ImageNet weights for a baseline's ResNet-18: a Hugging Face model or a file |
    | `bfloat16` | Compute a baseline in bfloat16. Its weights stay float32 |
    | `rollout_steps` | For dynamics, the task's option `steps`: the length of an episode |
    | `pixels` | False if your own model needs no images. It implies `oracle=True` |
    | `oracle` | Give your own model true factors or geometry |

    Args:
        model: A name from `list_models()`; a Flax NNX module, which is copied and left unchanged; or a class or
            function that makes a module from `(shape, rngs)`.
        task: A task, or anything that `svibjax.make` takes. It may be omitted if `data` is given.
        out: The run's folder, on a disk or at a gs:// or s3:// URL.
        save_every: The number of steps between checkpoints, at which the validation loss is also measured. The default
            is a fifth of the run, but at least 100 and at most 5,000.
        progress: Called with the number of steps done, their total and the latest loss.
        on_log: Called with each log entry, as a dictionary with `step`, `loss`, the run's total `steps` and more.
            If your model's loss returns named terms, their means are in `terms`.
        **options: The options in the table above, and options for `svibjax.make`. `seed` also seeds the weights.

    Returns:
        The run's total `steps`, the step that it was `resumed_at`, its number of `parameters`, its last `loss`, the
            `seconds` of training, and the `matmul_precision` that the device used.

    Raises:
        SvibjaxError: If the model does not fit the task, `out` holds another run, the task or an option contradicts
            `data`, or the loss stops being finite.

    Examples:
        >>> from svibjax import baselines
        >>> trained = baselines.train("time-only", "stupd/temporal", out="run", preset="tiny", steps=2)
        >>> trained.steps, trained.resumed_at
        (2, 0)
    """

    def report(entry: LogEntry) -> None:
        if progress:
            progress(entry["step"], entry["steps"], entry["loss"])
        if on_log:
            on_log(entry)

    save_every = None if save_every is None else check_integer("save_every", save_every, 1, MAX_STEPS)
    out, own = as_path(out), None if isinstance(model, str) else model
    given: Document = options  # `configure_run` validates their types
    with reporting_store_errors(out):
        config, loader = configure_run(model, task, read_config(out) if (out / CONFIG_FILE).exists() else None, **given)
        return fit(config, loader, out, save_every, report, own, validation_loader(config, loader))
