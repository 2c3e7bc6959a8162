"""Turn the arguments of `train` into a validated run configuration and its data loader."""

import dataclasses
import math
import numbers
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from svibjax.baselines.code_digests import code_of
from svibjax.baselines.config import RunConfig, UserModelSettings
from svibjax.baselines.folder_tasks import task_in_folder
from svibjax.baselines.loaders import Loader, TaskLoader, folder_loader, mesh_for
from svibjax.baselines.models import MODELS, Baseline
from svibjax.baselines.own import UserModel, name_of, problem_id_for
from svibjax.baselines.precision import matmul_precision
from svibjax.baselines.recipes import PRESETS, Recipe, preset_recipe
from svibjax.core.errors import ImageSize, SvibjaxError, check_image_size, check_integer, match_name
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.core.types import Document, PathLike
from svibjax.evaluation.problem import Forecast, Problem
from svibjax.evaluation.video_problems import VideoProblem
from svibjax.files.stores import absolute, as_path, is_remote, reporting_store_errors
from svibjax.io.manifest import is_export
from svibjax.registry import TaskName, as_task, problems_of
from svibjax.tasks.options import check_seed
from svibjax.tasks.task import Task

MAX_STEPS = 10**9
_LEAST_SIDE = 16
# The options that may differ from a data folder's own: the seed also initialises the weights, the split selects a part
# of a published folder, and stored images are not rendered again.
_FREE_OPTIONS = ("seed", "split", "quality")


def as_folder(flag: str, path: PathLike) -> Path:
    """Convert a path to an existing data folder. Only exports can be read from an object store."""
    with reporting_store_errors(folder := absolute(as_path(path))):
        if is_remote(folder) and not is_export(folder):
            raise SvibjaxError(f"{flag} {folder} is no export; check the path, or copy published data to a disk.")
        if not folder.is_dir():
            raise SvibjaxError(f"{flag} {path} is not a folder; check the path.")
    return folder


def fitting_task(model: str, baseline: Baseline, task: Task | TaskName, options: Document, mesh: Mesh) -> Task:
    """Make the task on the devices of `mesh`, and refuse it if the model is not made for that kind of task."""
    task, problem = as_task(task, **options, mesh=mesh), baseline.problem
    if not problem.fits(task):
        others = [name for name, other in MODELS.items() if other.problem.fits(task)]
        choice = f", or one of these models: {', '.join(others)}" if others else ""
        raise SvibjaxError(f"{model} does not fit {task.id}; use {problem.tasks}{choice}.")
    return task


def _checked_side(model: str, multiple: int, size: ImageSize) -> int:
    height, width = check_image_size(size)
    if height != width or height % multiple or height < _LEAST_SIDE:
        rule = f"a multiple of {multiple}" if multiple > 1 else f"at least {_LEAST_SIDE}"
        raise SvibjaxError(f"image_size is {height} × {width}; {model} needs a square whose side is {rule}.")
    return height


def adjusted(
    recipe: Recipe, steps: int | None, batch_size: int | None, rate: float | None, episodes: int | None
) -> Recipe:
    """Validate the user's overrides, and apply them to a recipe. An override of None keeps the recipe's value.

    The recipe's `first_steps` is scaled in proportion to `steps`, and its `first_rate` and `encoder_rate` in proportion
    to the learning rate `rate`.
    """
    changes: Document = {}
    if steps is not None:
        changes["steps"] = check_integer("steps", steps, 1, MAX_STEPS)
        changes["first_steps"] = recipe.first_steps and max(1, steps * recipe.first_steps // recipe.steps)
    if batch_size is not None:
        changes["batch_size"] = check_integer("batch_size", batch_size, 2, MAX_BATCH)
    if episodes is not None:
        changes["episodes"] = check_integer("episodes", episodes, 0, MAX_POOL)
    if rate is not None:
        if isinstance(rate, bool) or not isinstance(rate, numbers.Real) or not 0 < float(rate) < math.inf:
            raise SvibjaxError(f"learning_rate is {rate!r}; use a number above 0, such as {recipe.rate}.")
        others = ("first_rate", "encoder_rate") * (rate != recipe.rate)
        changes |= {name: getattr(recipe, name) / recipe.rate * float(rate) for name in others}
        changes["rate"] = float(rate)
    return dataclasses.replace(recipe, **changes)


def _problems_for(model: str | UserModel, task: Task | TaskName | None) -> list[Problem]:
    """The `Problem`s whose `task_in` may recognise which task a folder of published data holds."""
    if isinstance(model, str):
        return [MODELS[match_name("model", model, MODELS)].problem]
    return [] if task is None else list(problems_of(as_task(task)).values())


def _user_model_settings(
    task: Task | TaskName | None, options: Document, pixels: bool, oracle: bool
) -> UserModelSettings:
    if task is None:
        raise SvibjaxError("A model of your own needs a task, which says what it is given; name one, or an export.")
    return UserModelSettings(problem_id_for(as_task(task, **options), pixels), pixels, oracle=oracle)


def _with_code(config: RunConfig, loader: Loader, model: UserModel) -> tuple[RunConfig, Loader]:
    """Trace a user model, and return the configuration with what that shows, and a loader of all that the loss needs.

    This comes before the run's folder is made, so a model with wrong inputs or outputs leaves nothing behind.
    """
    assert config.own is not None
    network = config.network(model)
    own = dataclasses.replace(config.own, arrays=network.shapes, annotations=list(network.annotations))
    if own.annotations:
        if not isinstance(loader, TaskLoader):
            raise SvibjaxError(
                "loss_inputs are rendered with fresh examples, and not read from a folder; leave data out."
            )
        loader = TaskLoader(own.baseline, loader.task)
    batch = jax.eval_shape(loader.inputs, loader.load(np.arange(config.recipe.batch_size) % loader.count))
    jax.eval_shape(network.validation_loss, network.initial, batch)
    has_masks = jax.eval_shape(network.masks, network.initial, batch) is not None
    if isinstance(problem := own.baseline.problem, VideoProblem) and problem.scores_masks and not has_masks:
        raise SvibjaxError(f"{config.task} scores a model's masks; return them as 'masks' in a dictionary.")
    code = code_of(model, network, {name: (field.dtype.name, field.shape) for name, field in batch.items()})
    return dataclasses.replace(config, own=dataclasses.replace(own, code=code, has_masks=has_masks)), loader


def configure_run(
    model: str | UserModel,
    task: Task | TaskName | None = None,
    stored: RunConfig | None = None,
    /,
    *,
    data: PathLike | None = None,
    preset: str = "small",
    steps: int | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    episodes: int | None = None,
    init: PathLike | None = None,
    backbone: PathLike | None = None,
    bfloat16: bool = False,
    rollout_steps: int | None = None,
    pixels: bool | None = None,
    oracle: bool | None = None,
    **options: Any,
) -> tuple[RunConfig, Loader]:
    """Validate the arguments of `train`, which describes them, and return the run's configuration and loader.

    `stored` is the configuration of the run being resumed, if any. Its copy of the preset is used, so that the run can
    resume even if the preset's file has changed.
    """
    preset, folder = match_name("preset", preset, PRESETS), None if data is None else as_folder("--data", data)
    asked = (task.options if isinstance(task, Task) else {}) | options
    if folder and (held := task_in_folder(folder, _problems_for(model, task), task, options, free=_FREE_OPTIONS)):
        task, options = held, {}
    if isinstance(model, str):
        name, own = match_name("model", model, MODELS), None
        if pixels is not None or oracle is not None:
            raise SvibjaxError(
                f"What {name} sees is fixed; leave pixels out, and oracle too, which are for a model of your own."
            )
    else:
        sees = pixels is None or bool(pixels)
        if oracle is None:
            oracle = stored.own.oracle if stored and stored.own else not sees
        name, own = name_of(model), _user_model_settings(task, options, sees, bool(oracle))
        if backbone is not None or bfloat16:
            raise SvibjaxError("backbone and bfloat16 are for the baselines; set them in your model's own layers.")
    baseline = own.baseline if own else MODELS[name]
    if rollout_steps is not None:
        if not isinstance(baseline.problem, Forecast):
            raise SvibjaxError(f"{name} learns no rollouts; give --rollout-steps to `svibjax evaluate`.")
        options["steps"] = rollout_steps
        if folder and isinstance(task, Task) and task.options["steps"] != rollout_steps:
            raise SvibjaxError(f"{folder} holds episodes of {task.options['steps']} steps; leave --rollout-steps out.")
    recipe = preset_recipe("own" if own else name, preset)
    base: Recipe | None = recipe
    if stored and (stored.model, stored.preset) == (name, preset):
        base, recipe = stored.preset_recipe, stored.preset_recipe or stored.recipe
    recipe = adjusted(recipe, steps, batch_size, learning_rate, episodes)
    side = _checked_side(name, baseline.problem.side_multiple, asked.get("image_size", recipe.image_size))
    mesh = mesh_for(recipe.batch_size)
    seed, split = check_seed("seed", asked.get("seed", 0)), asked.get("split", "train")
    if init is not None and backbone is not None:
        raise SvibjaxError("--init brings its own backbone; give --init or --backbone, and not both.")
    if task is None and folder is None:
        raise SvibjaxError(f"{name} has nothing to train on; give --data, or as --task {baseline.problem.tasks}.")
    made = None if task is None else fitting_task(name, baseline, task, options | {"image_size": side}, mesh)
    if folder:
        loader = folder_loader(baseline, folder, made, split, side, mesh)
    else:
        assert made is not None
        loader = TaskLoader(baseline, made)

    pool = (
        loader.count if recipe.episodes < 0 or (folder and not 0 < recipe.episodes < loader.count) else recipe.episodes
    )
    recipe = dataclasses.replace(
        recipe,
        image_size=side,
        episodes=pool,
        steps=recipe.steps or max(1, recipe.epochs * (pool or loader.count) // recipe.batch_size),
        # The paper uses a constant rate on real data, which is the case in which there is no task.
        schedule="constant" if preset == "paper" and made is None else recipe.schedule,
    )
    described: Document = {"task": made.id, "task_version": made.version, "options": made.options} if made else {}
    config = RunConfig(
        name,
        preset,
        recipe,
        loader.shape,
        loader.count,
        seed,
        **described,
        data=str(folder) if folder else None,
        init=None if init is None else str(absolute(as_path(init))),
        backbone=None if backbone is None else str(backbone),
        bfloat16=bool(bfloat16),
        preset_recipe=base,
        own=own,
        matmul_precision="bfloat16" if bfloat16 else matmul_precision(),
    )
    return (config, loader) if isinstance(model, str) else _with_code(config, loader, model)
