"""From what a user asks for to a checked plan and its feed."""

import dataclasses
import math
import numbers
import os
from pathlib import Path
from typing import Any

from jax.sharding import Mesh

from svibjax.baselines.feeds import Feed, TaskFeed, folder_feed, mesh_for
from svibjax.baselines.models import MODELS
from svibjax.baselines.plans import Plan
from svibjax.baselines.problems.imagination import Imagination
from svibjax.baselines.recipes import PRESETS, Recipe, preset_recipe
from svibjax.core.errors import SvibjaxError, check_image_size, check_integer, match_name
from svibjax.core.stream import MAX_BATCH, MAX_POOL
from svibjax.core.task import Task
from svibjax.dataset import Dataset
from svibjax.formats.manifest import is_export
from svibjax.registry import make
from svibjax.tasks.options import check_seed

MAX_STEPS = 10**9
_SIDE_MULTIPLE = 16

PathLike = str | os.PathLike[str]


def as_folder(flag: str, path: PathLike) -> Path:
    if not (folder := Path(path).expanduser().resolve()).is_dir():
        raise SvibjaxError(f"{flag} {path} is not a folder; check the path.")
    return folder


def fitting_task(model: str, task_id: Any, options: dict[str, Any], mesh: Mesh) -> Task:
    task, problem = make(task_id, **options, mesh=mesh), MODELS[model].problem
    if not problem.fits(task):
        others = [name for name, baseline in MODELS.items() if baseline.problem.fits(task)]
        choice = f", or one of these models: {', '.join(others)}" if others else ""
        raise SvibjaxError(f"{model} does not fit {task.id}; use {problem.tasks}{choice}.")
    return task


def _side(model: str, size: Any) -> int:
    height, width = check_image_size(size)
    multiple = _SIDE_MULTIPLE if isinstance(MODELS[model].problem, Imagination) else 1
    if height != width or height % multiple or height < _SIDE_MULTIPLE:
        rule = f"a multiple of {multiple}" if multiple > 1 else f"at least {_SIDE_MULTIPLE}"
        raise SvibjaxError(f"image_size is {height} × {width}; {model} needs a square whose side is {rule}.")
    return height


def _adjusted(recipe: Recipe, steps: Any, batch_size: Any, rate: Any, episodes: Any) -> Recipe:
    changes: dict[str, Any] = {}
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
        changes |= {name: getattr(recipe, name) / recipe.rate * float(rate) for name in ("first_rate", "encoder_rate")}
        changes["rate"] = float(rate)
    return dataclasses.replace(recipe, **changes)


def plan_run(
    model: str,
    task: Any = None,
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
    **options: Any,
) -> tuple[Plan, Feed]:
    """`train` describes the arguments."""
    model, preset = match_name("model", model, MODELS), match_name("preset", preset, PRESETS)
    baseline, folder = MODELS[model], None if data is None else as_folder("--data", data)
    recipe = _adjusted(preset_recipe(model, preset), steps, batch_size, learning_rate, episodes)
    if isinstance(task, Task):
        task, options = task.id, task.options | options
    side, mesh = _side(model, options.get("image_size", recipe.image_size)), mesh_for(recipe.batch_size)
    seed, split = check_seed("seed", options.get("seed", 0)), options.get("split", "train")
    if init is not None and backbone is not None:
        raise SvibjaxError("--init brings its own backbone; give --init or --backbone, and not both.")
    if folder and is_export(folder):
        exported = Dataset(folder).task
        if task is not None and make(task).id != exported.id:
            raise SvibjaxError(f"{folder} holds {exported.id}, and not {task}; leave --task out.")
        task, options = exported.id, exported.options
    elif task is None and folder is None:
        raise SvibjaxError(f"{model} has nothing to train on; give --data, or as --task {baseline.problem.tasks}.")
    made = None if task is None else fitting_task(model, task, options | {"image_size": side}, mesh)
    if folder:
        feed = folder_feed(baseline, folder, made, split, side, mesh)
    else:
        assert made is not None
        feed = TaskFeed(baseline, made)

    pool = feed.count if recipe.episodes < 0 or (folder and not 0 < recipe.episodes < feed.count) else recipe.episodes
    recipe = dataclasses.replace(
        recipe,
        image_size=side,
        episodes=pool,
        steps=recipe.steps or max(1, recipe.epochs * (pool or feed.count) // recipe.batch_size),
        # The paper holds the rate on real data, which no task stands behind.
        schedule="constant" if preset == "paper" and made is None else recipe.schedule,
    )
    described: dict[str, Any] = {"task": made.id, "task_version": made.version, "options": made.options} if made else {}
    return Plan(
        model,
        preset,
        recipe,
        feed.shape,
        feed.count,
        seed,
        **described,
        data=str(folder) if folder else None,
        init=None if init is None else str(Path(init).expanduser().resolve()),
        backbone=None if backbone is None else str(backbone),
        bfloat16=bool(bfloat16),
    ), feed
