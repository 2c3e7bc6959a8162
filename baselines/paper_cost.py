"""Time a training step of each model at the `paper` preset, and estimate the time of SVIB's whole grid of runs.

The generation of batches is also timed alone, to extrapolate from dSprites to the other worlds. All programs are
compiled in parallel, and then timed one at a time.
"""

import fnmatch
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
import tyro

from svibjax.baselines.arguments import configure_run
from svibjax.baselines.models import MODELS
from svibjax.baselines.training.optimizer import first_state, stages_of
from svibjax.baselines.training.stepping import compile_step
from svibjax.core.background import cores
from svibjax.core.keys import root_key
from svibjax.runtime.throughput import calls_per_second

TASKS = {
    "svib": "svib/dsprites/S-A",
    "stupd": "stupd/spatial",
    "stupd/temporal": "stupd/temporal",
    "vsr": "vsr/random",
    "motion": "motion/qa",
    "dynamics": "dynamics/dsprites/M-NA",
}
WORLDS = ("dsprites", "clevr", "clevrtex")
RUNS_PER_WORLD = 16  # four rules at four values of α


class Programs(NamedTuple):
    """A model's compiled training steps."""

    batch_size: int
    stages: list[tuple[int, Callable[[], Any]]]  # for each stage, its number of steps and a function that runs one


def task_for(model: str) -> str:
    problem = MODELS[model].problem_id
    return TASKS.get(problem) or TASKS[problem.partition("/")[0]]


def compile_generator(task: str, batch_size: int | None) -> Callable[[], Any]:
    """Compile a function that only generates one batch of the task."""
    config, loader = configure_run("i2i-vit", task, preset="paper", batch_size=batch_size)
    loaded = jax.device_put(loader.load(np.arange(config.recipe.batch_size)))
    return functools.partial(jax.jit(loader.inputs).lower(loaded).compile(), loaded)


def compile_steps(model: str, task: str, batch_size: int | None) -> Programs:
    config, loader = configure_run(model, task, preset="paper", batch_size=batch_size)
    network, loaded, stages = config.network(), jax.device_put(loader.load(np.arange(config.recipe.batch_size))), []
    shared = jax.device_put((root_key("training"), loader.shared))
    for stage in stages_of(config.recipe):
        state = jax.jit(functools.partial(first_state, network, config.recipe, stage))(network.initial)
        arguments = state, np.int32(stage.steps.start), loaded, shared
        step = compile_step(config, network, loader, stage).lower(*arguments).compile()
        stages.append((len(stage.steps), functools.partial(step, *arguments)))
    return Programs(config.recipe.batch_size, stages)


def seconds_of(call: Callable[[], Any]) -> float:
    jax.block_until_ready(call())
    return 1 / calls_per_second(call, 0.5)


def main(only: tuple[str, ...] = ("*",), batch_size: int | None = None) -> None:
    """Print a Markdown table.

    Args:
        only: Time only the models whose name matches one of these patterns.
        batch_size: A batch size in place of the papers'.
            Attention takes much memory, so a small machine needs a smaller batch.
    """
    models = [model for model in MODELS if any(fnmatch.fnmatch(model, pattern) for pattern in only)]
    imagining = [model for model in models if task_for(model) == TASKS["svib"]]
    with ThreadPoolExecutor(cores()) as pool:
        jobs = {model: pool.submit(compile_steps, model, task_for(model), batch_size) for model in models}
        worlds = {
            world: pool.submit(compile_generator, f"svib/{world}/S-A", batch_size) for world in WORLDS * bool(imagining)
        }
    print("| Model | Batch | Steps | A step, ms | A run, hours |\n|---|--:|--:|--:|--:|")
    runs = {}
    for model, job in jobs.items():
        programs = job.result()
        counts, seconds = np.array([(count, seconds_of(step)) for count, step in programs.stages]).T
        runs[model] = counts.sum(), counts @ seconds
        steps, times = " + ".join(f"{count:,.0f}" for count in counts), ", ".join(f"{1e3 * s:.1f}" for s in seconds)
        print(f"| `{model}` | {programs.batch_size} | {steps} | {times} | {runs[model][1] / 3600:.2f} |", flush=True)
    if imagining:
        generating = {world: seconds_of(job.result()) for world, job in worlds.items()}
        steps, seconds = np.sum([runs[model] for model in imagining], axis=0)
        # A model's own share of a step's time is the same in every world, so only the generator's share changes.
        total = RUNS_PER_WORLD * sum(seconds + steps * (own - generating["dsprites"]) for own in generating.values())
        print("\nMaking a batch:", ", ".join(f"{world} {1e3 * own:.2f} ms" for world, own in generating.items()))
        print(f"The grid of {RUNS_PER_WORLD * len(WORLDS) * len(imagining)} runs: {total / 3600:,.0f} hours")
    print(f"\n{jax.devices()[0].device_kind}, JAX {jax.__version__}")


if __name__ == "__main__":
    tyro.cli(main)
