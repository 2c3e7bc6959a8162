"""Print the docs' figures on the dynamics tasks as Markdown: audits, rounding, positions in frames, and planning."""

from typing import Literal

import jax
import numpy as np
import tyro
from jax.sharding import Mesh

import svibjax
from svibjax import metrics
from svibjax.runtime.process import use_all_cores
from svibjax.tasks.dynamics.audit.overlaps import bodies_of, deepest_overlap
from svibjax.tasks.dynamics.audit.physics import within_steps
from svibjax.tasks.dynamics.definitions import TASK_IDS
from svibjax.tasks.dynamics.evaluation.colors import palette_for
from svibjax.tasks.dynamics.evaluation.prediction import CONTEXT, HORIZON, LEAST_PIXELS
from svibjax.tasks.dynamics.evaluation.tracking import tracker_at
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.dynamics.vocabulary import PIXEL

Part = Literal["audits", "motion", "rounding", "reading", "planning", "frames", "luck"]


def audits() -> None:
    """Audit every dynamics task, and print a row for each."""
    print("| Task | Broken promises | Deepest overlap, px | Alive | Rule matters | Actions matter |")
    for task_id in TASK_IDS:
        audit = metrics.audit(svibjax.make(task_id), count=2560, pictures=0)
        *_, overlap, alive, rule, actions = audit.checks
        shares = " | ".join(f"{check.share:.1%}" for check in (alive, rule, actions))
        print(f"| {task_id} | {len(audit.broken)} | {overlap.note.split()[0]} | {shares} |", flush=True)


def motion(count: int = 102_400) -> None:
    """Run only the audit's checks of motion, on many more episodes. A quarter of `count` comes from each split."""
    print("| Task | Episodes | Longest jump, px | Pass through | Sunk by over a pixel | Deepest overlap, px |")
    for task_id in TASK_IDS:
        found = []
        for split in DynamicsTask.split_sizes:
            task = svibjax.make(task_id, split=split)
            for indices in np.arange(count // 4).reshape(10, -1):
                episodes = jax.device_get(task.sample(indices))
                bodies = bodies_of(task.world, episodes)
                found.append(within_steps(task, episodes, bodies) | {"overlap": deepest_overlap(bodies).max(axis=1)})
        each = {name: np.concatenate([batch[name] for batch in found]) for name in found[0]}
        jumps, overlaps = each["jump"] / PIXEL, each["overlap"] / PIXEL
        cells = f"{jumps.max():.2f} | {each['passes_through'].sum()} | {(overlaps > 1).sum()} | {overlaps.max():.2f}"
        print(f"| {task_id} | {len(jumps):,} | {cells} |", flush=True)


def rounding(task_id: str, count: int = 2048) -> None:
    """Measure how closely episodes are reproduced when they are replayed, batched or sharded in other ways."""
    task = svibjax.make(task_id, mesh=Mesh(np.array(jax.devices()[:1]), ("examples",)))

    def in_batches(size: int, make: object) -> svibjax.Trajectories:
        parts = [make(np.arange(start, start + size)) for start in range(0, count, size)]
        return jax.tree.map(lambda *fields: np.concatenate(fields)[:count], *parts)

    episodes = in_batches(256, task.sample)

    def replayed(rows: np.ndarray, nudged: bool = False) -> svibjax.Trajectories:
        state = jax.device_get(task.reset(rows))
        positions = np.nextafter(state.positions, np.float32(2)) if nudged else state.positions
        return task.rollout(state.replace(positions=positions), episodes.actions[rows])

    def stepped(rows: np.ndarray) -> svibjax.Trajectories:
        states = [task.reset(rows)]
        for actions in episodes.actions[rows].swapaxes(0, 1):
            states.append(task.step(states[-1], actions))
        return svibjax.Trajectories(positions=np.stack([state.positions for state in states], axis=1))

    others = {
        "Replayed by `rollout`": in_batches(256, replayed),
        "Replayed by `step`": in_batches(256, stepped),
        "Batches of 7": in_batches(7, task.sample),
        f"{jax.device_count()} devices": in_batches(256, svibjax.make(task_id).sample),
        "The last bit of each first position changed": in_batches(256, lambda rows: replayed(rows, True)),
    }
    print(f"| {task_id} | The same bits | Within a pixel |")
    for name, other in others.items():
        apart = np.linalg.norm(other.positions - episodes.positions, axis=-1).max(axis=(1, 2))
        print(f"| {name} | {np.mean(apart == 0):.1%} | {np.mean(apart <= PIXEL):.2%} |", flush=True)


def reading(task_id: str, count: int = 256, side: int = 64) -> None:
    """Measure how far the positions that are read from true frames lie from the true ones, in 1 / `side` widths."""
    print("| Task | Mean error, px | Within a pixel | Lost |")
    for options in [{}, *[{"look": "natural", "camera": "varied"}] * ("clevr" in task_id)]:
        task = svibjax.make(task_id, split="test", image_size=side, steps=CONTEXT + HORIZON - 1, **options)
        palette, errors, lost = palette_for(task, LEAST_PIXELS), [], []
        for indices in np.arange(count).reshape(-1, 32):
            episodes = jax.device_get(task.batch(indices))
            tracker = tracker_at(task, palette, jax.device_get(task.state_at(episodes, CONTEXT - 1)))
            read = tracker.read(episodes.frames[:, CONTEXT:])
            errors.append(side * np.linalg.norm(read.positions - episodes.positions[:, CONTEXT:], axis=-1))
            lost.append(read.is_lost)
        cells = f"{np.mean(errors):.2f} | {np.mean(np.less(errors, 1)):.2%} | {np.mean(lost):.2%}"
        print(f"| {task_id} {options or ''} | {cells} |", flush=True)


def planning(task_id: str) -> None:
    """Score planning in the simulator with mean properties, which stands for a model that does not know the rule."""
    task = svibjax.make(task_id)

    def ignorant(past: svibjax.Trajectories, actions: np.ndarray) -> jax.Array:
        return task.rollout_at_means(jax.device_get(task.state_at(past, -1)), actions, task.laws).positions[:, 1:]

    print(f"{task_id}; the model is the simulator with mean properties")
    print(metrics.format_planning(metrics.score_planning(ignorant, task, pixels=False, oracle=True)), flush=True)


def frames(task_id: str, count: int, image_size: int) -> None:
    """Score planning from true frames, in which the scorer must read the positions from pixels."""
    task = svibjax.make(task_id, image_size=image_size)

    def true_frames(past: svibjax.Trajectories, actions: np.ndarray) -> np.ndarray:
        future = task.rollout(task.state_at(past, -1), actions)
        return np.asarray(task.render(future, frames=range(1, actions.shape[1] + 1)).frames)

    # A batch continues until all its goals are reached, so batches of one render the fewest frames.
    report = metrics.score_planning(true_frames, task, count=count, batch_size=1, oracle=True)
    print(metrics.format_planning(report), flush=True)


def luck(task_id: str, count: int = 1024) -> None:
    """Measure the success rate of random actions on many episodes. The planner is minimal, as its score is not used."""

    def still(past: svibjax.Trajectories, actions: np.ndarray) -> np.ndarray:
        return np.repeat(np.asarray(past.positions)[:, -1:], actions.shape[1], axis=1)

    planner = {"horizon": 4, "candidates": 2, "iterations": 1, "pixels": False, "oracle": True}
    report = metrics.score_planning(still, svibjax.make(task_id), count=count, batch_size=256, **planner)
    print(task_id, report.in_distribution.random, report.out_of_distribution.random, sep="\n", flush=True)


def main(
    parts: tuple[Part, ...] = ("audits", "motion", "rounding", "reading", "planning", "frames", "luck"),
    worlds: tuple[str, ...] = ("dsprites", "clevr"),
    count: int = 64,
    image_size: int = 128,
) -> None:
    """Print the figures.

    Args:
        parts: The figures to compute.
        worlds: The worlds on whose M-NA task rounding, reading and planning are measured.
        count: For planning in true frames, the number of episodes from each split.
        image_size: For planning in true frames, the side of the frames in pixels.
    """
    use_all_cores()
    for whole in (audits, motion):
        if whole.__name__ in parts:
            whole()
    for task_id in (f"dynamics/{world}/M-NA" for world in worlds):
        for part in (rounding, reading, planning, luck):
            if part.__name__ in parts:
                part(task_id)
        if "frames" in parts:
            frames(task_id, count, image_size)


if __name__ == "__main__":
    tyro.cli(main)
