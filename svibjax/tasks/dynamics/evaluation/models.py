"""Call a user's world model: choose what it is shown, and check what it returns.

An *oracle* is a model that is also shown the true states. B counts episodes, H predicted steps, and O object slots.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import Tensor
from svibjax.evaluation.metrics.horizons import matched
from svibjax.evaluation.metrics.predicted_images import checked_images
from svibjax.evaluation.provenance import Provenance
from svibjax.evaluation.scorers import on_scored_split, provenance_of
from svibjax.tasks.dynamics.records import MOVING, Trajectories
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.task import Task, on_this_host, remake

WorldModel = Callable[[Trajectories, np.ndarray], Tensor | Mapping[str, Tensor]]
"""A function from the past and the next actions to what follows them; see `score_dynamics`."""

SPLITS = ("test_id", "test")
_PER_STATE, _PER_ACTION = (*MOVING, "step_factors", "step_properties", "success"), ("actions", "contacts")
# The most states, and the most bytes of context frames, in one call of a model.
_MOST_STATES, _MOST_BYTES = 2**22, 2**31
_MOST_FEATURES = 4096  # in the latents or slots of one step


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


def batches_of(count: int, size: int) -> Iterator[np.ndarray]:
    """The indices below `count` in batches of `size`. The last batch is filled up with the last index."""
    return (np.minimum(start + np.arange(size), count - 1) for start in range(0, count, size))


def check_call_size(task: Task, rows: int, states: int, frames: int, options: str) -> None:
    """Refuse a batch that would not fit in memory: `rows` of `states` each, and `frames` shown in all.

    `options` names the arguments that the user can lower.
    """
    height, width = task.options["image_size"]
    if rows * states > _MOST_STATES:
        raise SvibjaxError(
            f"One call of the model would take {rows:,} rows of {states:,} states, and the limit is {_MOST_STATES:,} "
            f"states in all; lower {options}."
        )
    if frames * height * width * 3 > _MOST_BYTES:
        raise SvibjaxError(
            f"One call of the model would be shown {frames:,} frames of {height} × {width} pixels, and the limit is "
            f"{_MOST_BYTES >> 30} GiB; lower {options}, or the task's image_size."
        )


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
        [B, O, 2]. An angle may follow each position, as a third number.
        """
        if not self.oracle:
            positions = matched(positions, near, present)
        positions = np.where(present[:, None, :, None], positions, np.float32(0))
        if not np.isfinite(positions).all():
            raise SvibjaxError("The model returned positions or angles that are NaN or infinite; check its weights.")
        return positions


def _checked_rows(name: str, rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if rows.shape != shape or not jax.dtypes.issubdtype(rows.dtype, np.floating):
        raise SvibjaxError(
            f"The model returned {name} {rows.dtype}{list(rows.shape)}; return floats of shape "
            f"{list(shape)}: a row after each action, and none for the past or the pusher."
        )
    return rows.astype(np.float32)


def _checked_frames(frames: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return frames if frames.dtype == np.uint8 and frames.shape == shape else checked_images(frames, shape)


def _checked_masks(masks: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if masks.shape != shape or masks.dtype.kind not in "iu":
        raise SvibjaxError(
            f"The model returned masks {masks.dtype}{list(masks.shape)}; return integers of shape {list(shape)}, the "
            "slot of each pixel. Of soft masks, take the argmax over the slots."
        )
    return masks


def _checked_features(name: str, features: np.ndarray, lead: tuple[int, ...], objects: int) -> np.ndarray:
    """Check `latents` or `slots`, and return them as [B, H, K, D], where K is 1 for latents."""
    found, is_slots = f"The model returned {name} {features.dtype}{list(features.shape)}", name == "slots"
    fits = features.shape[:2] == lead and features.size and features.dtype.kind in "biufV"
    if not fits or (features.ndim != 4 or features.shape[2] < objects if is_slots else features.ndim < 3):
        axes = f"K, D], with K of {objects} or more" if is_slots else "...]"
        raise SvibjaxError(f"{found}; return numbers of shape [{lead[0]}, {lead[1]}, {axes}.")
    if features[0, 0].size > _MOST_FEATURES:
        raise SvibjaxError(f"{found}; pool or project them to {_MOST_FEATURES:,} numbers for each step, or fewer.")
    features = features.astype(np.float32).reshape(*lead, features.shape[2] if is_slots else 1, -1)
    if not np.isfinite(features).all():
        raise SvibjaxError(f"The model returned {name} that are NaN or infinite; check its weights.")
    return features


def predicted(task: DynamicsTask, model: WorldModel, shown: Trajectories, actions: Tensor) -> dict[str, np.ndarray]:
    """Call the model, and return its checked outputs by name. Frames are uint8, or floats from 0 to 1."""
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
    lead, size = actions.shape[:2], task.options["image_size"]
    checks: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "positions": lambda positions: _checked_rows("positions", positions, (*lead, task.slots, 2)),
        "frames": lambda frames: _checked_frames(frames, (*lead, *size, 3)),
        "masks": lambda masks: _checked_masks(masks, (*lead, *size)),
        "latents": lambda latents: _checked_features("latents", latents, lead, task.slots),
        "slots": lambda slots: _checked_features("slots", slots, lead, task.slots),
    }
    # Positions make a read-out needless, so features beside them are not looked at.
    unused = ("latents", "slots") if "positions" in named else ()
    found = {name: check(as_numpy(named[name])) for name, check in checks.items() if name in named.keys() - unused}
    if "positions" in found and "angles" in named and task.options["goal"] == "pose":
        found["angles"] = _checked_rows("angles", as_numpy(named["angles"]), (*lead, task.slots))
    if not found:
        raise SvibjaxError(f"The model returned {', '.join(map(str, named))}; use the names {', '.join(checks)}.")
    return found
