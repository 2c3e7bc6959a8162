"""A run's folder: claim it for training, check that it can be resumed, and load its weights."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import filelock
import jax
import numpy as np
from flax import nnx
from jax.experimental import multihost_utils

from svibjax.baselines.code_digests import code_of
from svibjax.baselines.config import CONFIG_FILE, RunConfig, differences, read_config
from svibjax.baselines.network import Network, Weights
from svibjax.baselines.own import UserModel
from svibjax.baselines.training.checkpoints import Checkpoints
from svibjax.baselines.training.logs import read_log
from svibjax.core.errors import SvibjaxError, match_name
from svibjax.core.types import Document, PathLike
from svibjax.files.output import as_json, reporting_disk_errors, write_first
from svibjax.files.stores import as_path, is_remote, names_in, reporting_store_errors


def _comparable(config: RunConfig) -> Document:
    """The part of a configuration that must be equal for a run to resume.

    The code's digests are left out, as they are compared separately, and so is the precision, which the device
    decides. `oracle` counts only if the problem has true factors or geometry that a model could read.
    """
    own = config.own and dataclasses.replace(config.own, code=None, oracle=config.baseline.is_oracle)
    return dataclasses.replace(config, own=own, matmul_precision="").document


def _check_resumable(folder: Path, held: RunConfig, wanted: RunConfig) -> None:
    """Refuse to resume the stored run `held` if the request `wanted` differs in its task, settings or code."""
    go_on = f"to start from its weights, use --init {folder} and another --out"
    if held.task == wanted.task and (task := held.trained_task) is not None:
        if task.version != wanted.task_version:
            raise SvibjaxError(
                f"{folder} was trained on version {task.version} of {task.id}, and version {wanted.task_version} has "
                f"other examples, so it cannot be resumed and was left alone; {go_on}."
            )
        held = dataclasses.replace(held, options=task.options)
    if changed := differences(_comparable(held), _comparable(wanted)):
        raise SvibjaxError(
            f"{folder} holds another run, and was left alone: {'; '.join(changed[:3])}. "
            f"To resume it, give its options; {go_on}."
        )
    before, now = (config.own.code if config.own else None for config in (held, wanted))
    if before and now and not before.matches(now, in_training=True):
        raise SvibjaxError(
            f"{folder} was trained by other code, and was left alone: the model, loss or optimiser has changed. "
            f"To resume it, restore that code; {go_on}."
        )


def check_run_folder(folder: Path, config: RunConfig) -> bool:
    """Return True if the folder already holds this run, and False if it is new or empty. Refuse any other folder."""
    _ = config.document  # refuses a run that cannot be stored, before its folder is made
    if CONFIG_FILE in (names := names_in(folder)):
        _check_resumable(folder, read_config(folder), config)
        return True
    if folder.is_file() or any(not name.startswith(".") for name in names):
        raise SvibjaxError(f"{folder} holds other files, and was left alone; choose a new or empty --out.")
    return False


@contextlib.contextmanager
def claiming(folder: Path, config: RunConfig) -> Iterator[None]:
    """Write the run's `run.json` if it is new, and lock its folder against other runs. A bucket cannot be locked.

    In a multi-host job, process 0 does this, and every process checks that it sees the same folder.
    """
    with contextlib.ExitStack() as stack:
        if jax.process_index() == 0:
            try:
                if not is_remote(folder):
                    with reporting_disk_errors(folder):
                        folder.mkdir(parents=True, exist_ok=True)
                        lock = filelock.FileLock(folder / ".lock", timeout=0)
                    stack.enter_context(lock)
            except filelock.Timeout:
                raise SvibjaxError(f"Another process is training in {folder}; wait, or choose another --out.") from None
            content = as_json(config.document).encode()
            if not check_run_folder(folder, config) and not write_first(folder / CONFIG_FILE, content):
                check_run_folder(folder, config)
        if jax.process_count() > 1:
            multihost_utils.sync_global_devices("claimed")
            if not multihost_utils.process_allgather(np.bool_((folder / CONFIG_FILE).exists())).all():
                raise SvibjaxError(f"Not every process sees {folder}; give all one shared folder, or a bucket.")
        yield


def open_run(
    folder: Path, own: UserModel | None = None, checkpoint: str = "last", *, check_code: bool = True
) -> tuple[RunConfig, Network, Weights, int]:
    """Load a run's configuration and network, a checkpoint's weights, and that checkpoint's step.

    Args:
        folder: The run's folder.
        own: The user model, if the run is of one.
        checkpoint: "last" or "best".
        check_code: Whether to refuse a user model that computes something other than the model that was trained.
    """
    with reporting_store_errors(folder):
        config, checkpoints = read_config(folder), Checkpoints(folder)
        is_best, network = match_name("checkpoint", checkpoint, ("last", "best")) == "best", config.network(own)
        if config.own and (changed := differences(config.own.arrays, network.shapes)):
            raise SvibjaxError(
                f"{folder} holds the weights of another model: {changed[0]}. Pass the one that it trained."
            )
        code = config.own.code if config.own and check_code else None
        now = code_of(own, network, code.inputs, in_training=False) if code and own is not None else None
        if code and now and not code.matches(now, in_training=False):
            raise SvibjaxError(
                f"{folder} holds the weights of other code: this model computes something else with them. Pass the one "
                "that it trained; or take the weights into the new code, by train(init=) or restore(check_code=False)."
            )
        if (step := checkpoints.best(read_log(folder)) if is_best else max(checkpoints.steps, default=0)) is None:
            raise SvibjaxError(f"{folder} logs no validation, so no checkpoint is known to be best; use the last.")
        return config, network, checkpoints.restore(network, step)["weights"], step


def restore(run: PathLike, model: UserModel, *, checkpoint: str = "last", check_code: bool = True) -> nnx.Module:
    """Load a run's weights into a copy of your own model.

    Args:
        run: The folder `out` of `train`.
        model: The module, class or function that `train` was given. A run stores no code.
        checkpoint: "last", or "best" for the lowest validation loss.
        check_code: False loads the weights even if the model's code has changed, as long as its arrays still fit.

    Returns:
        A new Flax NNX module with the trained weights, in evaluation mode.

    Raises:
        SvibjaxError: If the run is of a baseline or has no checkpoint, or if `model` is not the one that it trained.

    Examples:
        >>> import numpy as np
        >>> from flax import nnx
        >>> from svibjax import baselines
        >>> class Times(nnx.Module):
        ...     def __init__(self, shape, rngs):
        ...         self.head = nnx.Linear(6, len(shape.classes), rngs=rngs)
        ...     def __call__(self, inputs):
        ...         return self.head(inputs["intervals"].reshape(-1, 6) / 150)
        >>> _ = baselines.train(Times, "stupd/temporal", out="run", preset="tiny", steps=2, pixels=False)
        >>> model = baselines.restore("run", Times)
        >>> model({"intervals": np.zeros((1, 3, 2))}).shape
        (1, 10)
    """
    _, network, weights, _ = open_run(as_path(run), model, checkpoint, check_code=check_code)
    return network.model(jax.tree.map(jax.numpy.asarray, weights)).model
