"""Measure the expert's success and the environments' speed, and draw the looks of 3D tables, for the manual."""

import functools
import time
from collections.abc import Callable
from typing import Literal

import jax
import numpy as np
import tyro
from PIL import Image

import svibjax
from svibjax.envs import JaxEnv, VectorEnv, score_policy
from svibjax.runtime.throughput import describe_devices

TASK, TABLES, STEPS = "dynamics/dsprites/M-NA", 256, 256


def expert(count: int) -> None:
    """Print the share of goals that the expert reaches, for each kind of goal and for several shares of noise."""
    print("| Task | `goal` | `policy_noise` | Training binds | Held out |\n|---|---|--:|--:|--:|")
    rows = [
        (f"dynamics/{world}/M-NA", goal, 0.0) for world in ("dsprites", "clevr") for goal in ("place", "pose", "places")
    ]
    for task, goal, noise in [*rows, *((TASK, "place", noise) for noise in (0.5, 0.75, 1.0))]:
        scores = score_policy("expert", task, count=count, goal=goal, policy_noise=noise)
        cells = " | ".join(f"{100 * each.rate:.1f}" for each in scores.values())
        print(f"| `{task}` | {goal} | {noise} | {cells} |", flush=True)


def speed(turns: int, pixels: bool) -> None:
    """Print each way of stepping 256 tables under random actions. They take turns, and each rate is a median.

    Every step computes all its results but `info`, and none is stored for longer than a step.
    """
    task, keys = svibjax.make(TASK, image_size=64), jax.random.split(jax.random.key(0), TABLES)
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, TABLES, 2)).astype(np.float32)
    # The task alone begins again from the same states, at no cost, as often as the environments' episodes end.
    first, episodes = task.reset(np.arange(TABLES)), actions.reshape(-1, task.goal_steps, TABLES, 2)

    def scanned(step: Callable, state: object, actions: jax.Array) -> object:
        blank = jax.tree.map(jax.numpy.zeros_like, jax.eval_shape(step, state, actions[0])[1:])
        return jax.lax.scan(lambda last, action: (step(last[0], action), None), (state, *blank), actions)[0]

    def task_step(state: svibjax.State, action: jax.Array) -> tuple[svibjax.State, object]:
        state = task.step(state, action)
        return state, task.observe(state).image if pixels else None

    def task_loop() -> None:
        for episode in episodes:
            state = first
            for action in episode:
                state = jax.block_until_ready(task_step(state, action))[0]

    def env_scan(**options: object) -> Callable[[], object]:
        env = JaxEnv(task, **options)

        def env_step(state: object, action: jax.Array) -> tuple[object, ...]:
            observation, state, *outcome, _ = jax.vmap(env.step)(keys, state, action)
            return state, observation, outcome

        # Episodes begin at different times, as they do in training, so that some end in nearly every step.
        state = jax.vmap(env.reset)(keys)[1].replace(time=np.arange(TABLES, dtype=np.int32) % task.goal_steps)
        return functools.partial(jax.jit(functools.partial(scanned, env_step)), state, actions)

    envs = VectorEnv(task, TABLES, observation="pixels" if pixels else "state")
    envs.reset(seed=0)
    task_scan = jax.jit(lambda state, episodes: jax.lax.map(functools.partial(scanned, task_step, state), episodes))
    ways = {"`task.step`, in `scan`": functools.partial(task_scan, first, episodes)}
    kinds = [{"observation": "pixels", "goal_image": kind} for kind in ("table", "objects")]
    for options in kinds if pixels else [{"observation": "state"}, {"observation": "vector"}]:
        ways[f"`JaxEnv`, in `scan`, {options}"] = env_scan(**options)
    ways["`task.step`, in a Python loop"] = task_loop
    ways["`VectorEnv`"] = lambda: [envs.step(action)[1] for action in actions]
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(turns + 1):
        for name, way in ways.items():
            started = time.perf_counter()
            jax.block_until_ready(way())
            seconds[name].append(time.perf_counter() - started)
    print("| | Steps/s |\n|---|--:|")
    for name, times in seconds.items():
        print(f"| {name} | {TABLES * STEPS / np.median(times[1:]):,.0f} |")
    print("\n{device}, JAX {jax}".format(**describe_devices()))


def looks() -> None:
    """Draw the picture of the looks in docs/dynamics.md."""
    factors = {"shape": ["cube", "mug", "car", "dog"], "size": [0.6, 0.8], "material": ["rubber", "wood"]}
    toys = {"family": "dynamics", "world": "clevr", "rule": "mass = shape", "factors": factors}
    tasks = svibjax.make("dynamics/clevr/M-NA", look="natural", camera="varied"), svibjax.make(toys, look="natural")
    rows = [np.hstack(task.observe(task.reset(np.arange(5)), image_size=192).image) for task in tasks]
    Image.fromarray(np.vstack(rows)).save("docs/images/dynamics-looks.png", optimize=True)


def main(part: Literal["expert", "speed", "pixels", "looks"], /, count: int = 256, turns: int = 9) -> None:
    """Print one Markdown table, or draw the looks.

    Args:
        part: The expert's success; the speed with states; the speed with pictures of 64 × 64 pixels; or the picture.
        count: The number of episodes in each split, for the expert.
        turns: How often each way of stepping is timed.
    """
    if part == "looks":
        looks()
    elif part == "expert":
        expert(count)
    else:
        speed(turns, part == "pixels")


if __name__ == "__main__":
    tyro.cli(main)
