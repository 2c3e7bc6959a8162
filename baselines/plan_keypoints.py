"""Score a trained `keypoints` run by planning with it.

python baselines/plan_keypoints.py --run out/runs/keypoints-0.6
"""

from pathlib import Path

import jax
import numpy as np
import tyro

from svibjax import Trajectories, metrics
from svibjax.baselines.runs import open_run
from svibjax.runtime.process import use_compile_cache

CANDIDATES = 64  # the default of `score_planning`


def main(run: Path, count: int = 64) -> None:
    """Print the share of goals that are reached.

    Args:
        run: The run's folder.
        count: The number of episodes from each split.
    """
    use_compile_cache()
    config, network, weights, _ = open_run(run)
    task = config.trained_task

    @jax.jit
    def positions(frames: jax.Array, past_actions: jax.Array, actions: jax.Array) -> jax.Array:
        model = network.model(jax.tree.map(jax.numpy.asarray, weights))
        seen = model.perceive({"source": frames, "past_actions": past_actions, "slots": np.zeros((1, task.slots))})
        sprites, states = jax.tree.map(lambda field: field.repeat(CANDIDATES, axis=0), seen)
        return model.imagine(sprites, states, actions)[:, :, :-1, :2]

    def keypoints(past: Trajectories, actions: np.ndarray) -> jax.Array:
        # All candidates of an episode have the same past. The keypoints are returned as they are, and not drawn.
        return positions(past.frames[::CANDIDATES], past.actions[::CANDIDATES], actions)

    # A batch continues until all its goals are reached, so batches of one make the fewest plans.
    report = metrics.score_planning(keypoints, task, count=count, candidates=CANDIDATES, batch_size=1)
    print(metrics.format_planning(report))


if __name__ == "__main__":
    tyro.cli(main)
