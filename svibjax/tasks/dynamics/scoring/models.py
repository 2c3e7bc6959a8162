"""What a user's world model is shown, and what it may answer."""

from collections.abc import Callable, Mapping

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.types import Tensor
from svibjax.metrics.predicted_images import checked_images
from svibjax.tasks.dynamics.records import MOVING, Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.task import Task, on_this_host, remake

WorldModel = Callable[[Trajectories, np.ndarray], Tensor | Mapping[str, Tensor]]
"""From the past and the next actions to positions, frames, or both by name. `score_dynamics` gives the shapes."""

SPLITS = ("test_id", "test")
_PER_STATE, _PER_ACTION = (*MOVING, "step_factors", "step_properties"), ("actions", "contacts")


def on_split(task: Task, split: str, **changes: object) -> DynamicsTask:
    """With several processes, each scores all episodes by itself."""
    return on_this_host(remake(task, split=split, frames=None, **changes))  # type: ignore[return-value]


def excerpt(episodes: Trajectories, start: int, stop: int) -> Trajectories:
    """The states from `start` up to `stop`, and the actions between them. On the host, and without pixels."""
    cuts = dict.fromkeys(_PER_STATE, slice(start, stop)) | dict.fromkeys(_PER_ACTION, slice(start, stop - 1))
    fields = {name: episodes[name][:, cut] for name, cut in cuts.items() if name in episodes}
    firsts = {name: fields[f"step_{name}"][:, 0] for name in ("factors", "properties") if f"step_{name}" in fields}
    return episodes.replace(**fields, **firsts, start_time=episodes.start_time + np.int32(start))


def as_shown(task: DynamicsTask, past: Trajectories, pixels: bool) -> Trajectories:
    """All but the properties, which the rule hides."""
    past = jax.device_get(task.render(past)) if pixels else past
    return Trajectories({name: field for name, field in past.items() if not name.endswith("properties")})


def _checked_positions(positions: np.ndarray, shape: tuple[int, ...], present: Tensor) -> np.ndarray:
    if positions.shape != shape or not jax.dtypes.issubdtype(positions.dtype, np.floating):
        raise SvibjaxError(
            f"The model returned positions {positions.dtype}{list(positions.shape)}; return floats of shape "
            f"{list(shape)}: a row after each action, and none for the past or the pusher."
        )
    positions = np.where(present[:, None, :, None], positions.astype(np.float32), np.float32(0))
    if not np.isfinite(positions).all():
        raise SvibjaxError("The model returned positions that are NaN or infinite; check its weights.")
    return positions


def predicted(task: DynamicsTask, model: WorldModel, past: Trajectories, actions: Tensor) -> dict[str, np.ndarray]:
    """Absent objects are at 0, and frames are floats from 0 to 1."""
    given = model(past, np.asarray(actions))
    named = given if isinstance(given, Mapping) else {"frames" if np.ndim(given) == 5 else "positions": given}
    found, lead = {}, actions.shape[:2]
    if "positions" in named:
        shape = (*lead, task.slots, 2)
        found["positions"] = _checked_positions(np.asarray(named["positions"]), shape, past.object_present)
    if "frames" in named:
        found["frames"] = checked_images(np.asarray(named["frames"]), (*lead, *task.options["image_size"], 3))
    if not found:
        raise SvibjaxError(f"The model returned {', '.join(map(str, named))}; name them positions, frames or both.")
    return found
