"""Call a user's world model: choose what it is shown, and check what it returns.

An *oracle* is a model that is also shown the true states. B counts episodes, H predicted steps, and O object slots.
"""

import dataclasses
from collections.abc import Callable, Mapping

import jax
import numpy as np
from scipy.optimize import linear_sum_assignment

from svibjax.core.errors import SvibjaxError
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.predicted_images import checked_images
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import on_scored_split, provenance_of
from svibjax.tasks.dynamics.records import MOVING, Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.task import Task, on_this_host, remake

WorldModel = Callable[[Trajectories, np.ndarray], Tensor | Mapping[str, Tensor]]
"""A function from the past and the next actions to positions, frames or both; see `score_dynamics`."""

SPLITS = ("test_id", "test")
# Predicted positions are clipped to this many table widths, NaN included, before they are matched to objects.
_FAR = 1e3
_PER_STATE, _PER_ACTION = (*MOVING, "step_factors", "step_properties"), ("actions", "contacts")


def scored_splits(task: Task, split: str | None) -> tuple[str, ...]:
    """The splits to score: `split`, or the task's own if that is "val", or else both "test_id" and "test".

    It raises at once if the last of them cannot be made, as when a world has too few binds for a test split.
    """
    chosen = on_scored_split(task, split).options["split"]
    splits = SPLITS if split is None and chosen in SPLITS else (chosen,)
    remake(task, split=splits[-1])
    return splits


def on_split(task: Task, split: str, **changes: object) -> DynamicsTask:
    """The task on `split` with all its frames, on this host's devices. Each process scores all episodes by itself."""
    return on_this_host(remake(task, split=split, frames=None, **changes))  # type: ignore[return-value]


def excerpt(episodes: Trajectories, start: int, stop: int) -> Trajectories:
    """Cut NumPy episodes without pixels to the states from `start` up to `stop`, and the actions between them."""
    cuts = dict.fromkeys(_PER_STATE, slice(start, stop)) | dict.fromkeys(_PER_ACTION, slice(start, stop - 1))
    fields = {name: episodes[name][:, cut] for name, cut in cuts.items() if name in episodes}
    firsts = {name: fields[f"step_{name}"][:, 0] for name in ("factors", "properties") if f"step_{name}" in fields}
    return episodes.replace(**fields, **firsts, start_time=episodes.start_time + np.int32(start))


@dataclasses.dataclass(frozen=True)
class Access:
    """What a scored model may see.

    Attributes:
        name: The model's name for reports, or the model itself, from which a name is derived.
        pixels: Whether the model is shown rendered frames.
        oracle: Whether the model is shown the true states.
    """

    name: object
    pixels: bool
    oracle: bool

    def __post_init__(self) -> None:
        if not (self.pixels or self.oracle):
            raise SvibjaxError(
                "With pixels=False the model is shown nothing but actions; pass oracle=True to give it the true "
                "states, or leave pixels=False out."
            )

    def provenance(self, task: Task, *splits: str) -> Provenance:
        return provenance_of(task, self.name, oracle=self.oracle, splits=splits)

    def shown(self, task: DynamicsTask, past: Trajectories) -> Trajectories:
        """The fields of `past` that the model gets: frames and actions, or for an oracle all but the properties."""
        past = jax.device_get(task.render(past)) if self.pixels else past
        names = [name for name in past if not name.endswith("properties")] if self.oracle else ["frames", "actions"]
        # Copy the arrays, because the model may write to them.
        return Trajectories({name: np.array(past[name]) for name in names})

    def in_slots(self, positions: np.ndarray, near: Tensor, present: Tensor) -> np.ndarray:
        """Reorder predicted positions [B, H, O, 2] to match the object slots, and set absent objects to 0.

        No picture shows the order of the slots, so only an oracle must keep it. For any other model, rows are assigned
        to objects by a minimum-cost matching between their first predicted positions and the true positions `near`
        [B, O, 2].
        """
        if not self.oracle:
            firsts, rows = np.nan_to_num(positions[:, 0], nan=_FAR).clip(-_FAR, _FAR), np.zeros(present.shape, int)
            squares = np.square(near[:, :, None] - firsts[:, None]).sum(axis=-1)
            for assigned, costs, is_there in zip(rows, squares, present, strict=True):
                assigned[is_there] = linear_sum_assignment(costs[is_there])[1]
            positions = np.take_along_axis(positions, rows[:, None, :, None], axis=2)
        positions = np.where(present[:, None, :, None], positions, np.float32(0))
        if not np.isfinite(positions).all():
            raise SvibjaxError("The model returned positions that are NaN or infinite; check its weights.")
        return positions


def _checked_positions(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if positions.shape != shape or not jax.dtypes.issubdtype(positions.dtype, np.floating):
        raise SvibjaxError(
            f"The model returned positions {positions.dtype}{list(positions.shape)}; return floats of shape "
            f"{list(shape)}: a row after each action, and none for the past or the pusher."
        )
    return positions.astype(np.float32)


def predicted(task: DynamicsTask, model: WorldModel, shown: Trajectories, actions: Tensor) -> dict[str, np.ndarray]:
    """Call the model, and return its checked `positions`, `frames` or both. Frames become floats from 0 to 1."""
    try:
        given = model(shown, np.array(actions))
    except (AttributeError, KeyError) as error:
        withheld = Trajectories.__annotations__.keys() - shown.keys() - {"properties", "step_properties"}
        if "positions" in shown or not (asked := [name for name in withheld if repr(name) in str(error)]):
            raise
        raise SvibjaxError(
            f"The model reads past.{asked[0]}, and is shown only frames and actions; pass oracle=True to give it the "
            "true states. The report will say so."
        ) from error
    named = given if isinstance(given, Mapping) else {"frames" if np.ndim(given) == 5 else "positions": given}
    found, lead = {}, actions.shape[:2]
    if "positions" in named:
        found["positions"] = _checked_positions(as_numpy(named["positions"]), (*lead, task.slots, 2))
    if "frames" in named:
        found["frames"] = checked_images(as_numpy(named["frames"]), (*lead, *task.options["image_size"], 3))
    if not found:
        raise SvibjaxError(f"The model returned {', '.join(map(str, named))}; name them positions, frames or both.")
    return found
