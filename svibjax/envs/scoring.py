"""Score a policy by the share of goals that it reaches, on training binds and on held-out binds."""

import jax
import numpy as np

from svibjax.core.errors import check_integer
from svibjax.core.stream import MAX_POOL
from svibjax.evaluation.metrics.accuracy import wilson_interval
from svibjax.evaluation.metrics.dynamics_scores import Success
from svibjax.evaluation.metrics.estimates import Estimate
from svibjax.registry import TaskName, as_task
from svibjax.tasks.dynamics.sampler.goals import TOLERANCE, Target
from svibjax.tasks.dynamics.sampler.policies import Policy
from svibjax.tasks.dynamics.task import as_interactive
from svibjax.tasks.task import Task, on_this_host, remake

_BATCH = 256


def score_policy(
    policy: Policy | str, task: Task | TaskName, *, count: int = 1024, **options: object
) -> dict[str, Success]:
    """Measure how many goals a policy reaches within `task.goal_steps` steps, with held-out goals apart.

    Args:
        policy: A JAX function `policy(key, state, goal)` that returns the action [2] for one table, or the name of a
            built-in policy, such as "expert" or "random".
        task: A dynamics task, or its id or definition as `svibjax.make` takes it.
        count: The number of episodes in each split, from the first on.
        **options: Options of the task, such as `goal` and `policy_noise`.

    Returns:
        For the splits "test_id" (the training binds) and "test" (the held-out binds): the `rate` of success, its 95%
            `interval`, and the mean `distance` that was left at the nearest.

    Examples:
        >>> from svibjax.envs import score_policy
        >>> scores = score_policy("none", "dynamics/dsprites/S-A", count=8)
        >>> list(scores), scores["test"].rate < 0.5
        (['test_id', 'test'], True)
    """
    task, count = as_interactive(as_task(task, **options)), check_integer("count", count, 1, MAX_POOL)
    size, scores = min(count, _BATCH), {}
    for split in ("test_id", "test"):
        own, nearest = on_this_host(remake(task, split=split, policy=policy, steps=task.goal_steps, frames=None)), []
        for start in range(0, count, size):
            first, episodes = own.reset(indices := start + np.arange(size)), jax.device_get(own.sample(indices))
            target = Target.of(*jax.device_get((first, own.goal(first))))
            nearest.append(target.distance(episodes.positions, episodes.angles).min(axis=1))
        left = np.maximum(np.concatenate(nearest)[:count] - np.float32(TOLERANCE), 0)
        reached = int((left == 0).sum())
        scores[split] = Success(reached / count, wilson_interval(reached, count), Estimate.of(left))
    return scores
