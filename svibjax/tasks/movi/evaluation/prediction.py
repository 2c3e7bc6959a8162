"""Score open-loop predictions of positions, masks and frames at each step ahead.

Open-loop means that the model sees no true frame after the first few, its *context*. B counts clips, O object slots,
and S the steps that are predicted.
"""

from collections.abc import Callable, Mapping

import jax
import numpy as np

from svibjax.core.errors import SvibjaxError, check_integer, unknown_name, warning_once
from svibjax.core.records import Record
from svibjax.core.torch_bridge import as_numpy
from svibjax.core.types import PathLike, Tensor
from svibjax.evaluation.metrics.horizons import Table, curves_of, matched, of_frames, of_masks
from svibjax.evaluation.metrics.lpips import Weights, lpips_for
from svibjax.evaluation.metrics.predicted_images import checked_images
from svibjax.evaluation.metrics.video_scores import HorizonScores
from svibjax.evaluation.reports.dynamics_report import plot_path, write_dynamics_plot
from svibjax.evaluation.scorers import provenance_of
from svibjax.tasks.movi.evaluation.clips import BATCH_SIZE, Batches, Tables, call_model, scored_task
from svibjax.tasks.movi.evaluation.segmentation import checked_masks
from svibjax.tasks.movi.projection import project
from svibjax.tasks.movi.sets import MoviTask
from svibjax.tasks.movi.vocabulary import FRAME_RATE, GRAVITY
from svibjax.tasks.task import Task, remake

Predictor = Callable[[Record, int], Tensor | Mapping[str, Tensor]]
"""A function from the first frames of clips and a number of steps to what follows; see `score_prediction`."""

Outputs = dict[str, np.ndarray]

CONTEXT = 6
_KINDS = ("frames", "masks", "image_positions", "positions")
_RENDERED = ("boxes_3d", "camera_matrices")
# The beginnings of the names of the fields that have an entry for each frame.
_PER_FRAME = (
    *("frames", "positions", "rotations", "velocities", "angular_velocities"),
    *("camera_", "collision", "contacts", "overlaps"),
)
# What not even an oracle is shown: the future, and the properties that a hidden rule may set.
_WITHHELD = ("end_", "masses", "frictions", "restitutions")
_WORST = 1.0  # the greatest error of a position in the image, in image widths


def _past(task: Task, clips: Record, context: int) -> Record:
    """The clips' first frames, with all that an oracle may know of them."""
    fields = {
        name: field for name, field in clips.items() if not (task.is_rendered(name) or name.startswith(_WITHHELD))
    }
    fields |= {"frames": clips.frames, "frames_mask": clips.frames_mask}
    per_frame = [name for name in fields if name.startswith(_PER_FRAME)]
    return type(clips)(fields, **{name: fields[name][:, :context] for name in per_frame})


def _outputs_of(clips: Record, frames: np.ndarray) -> Outputs:
    """These `frames` of rendered clips, in the form of a model's outputs of every kind."""
    positions = clips.positions[:, : clips.frames.shape[1]]
    fields = clips.frames, clips.frames_mask, project(clips, positions)[0], positions
    return {name: field[:, frames] for name, field in zip(_KINDS, fields, strict=True)}


def _ballistic(clips: Record, last: int) -> Record:
    """Let each object fly on from the frame `last` without turning or colliding, and then slide on the floor."""
    seconds = np.maximum(np.arange(clips.positions.shape[1], dtype=np.float32) - last, 0)[:, None] / FRAME_RATE
    start = clips.positions[:, last, None]
    positions = start + clips.velocities[:, last, None] * seconds[..., None]
    corners = clips.frames_boxes_3d[:, last, None]
    lying = np.linalg.norm(corners[..., [1, 2, 4], :] - corners[..., :1, :], axis=-1).min(axis=-1) / 2
    positions[..., 2] = np.maximum(positions[..., 2] - GRAVITY / 2 * seconds**2, np.minimum(lying, start[..., 2]))
    return clips.replace(positions=positions, rotations=np.repeat(clips.rotations[:, last, None], len(seconds), axis=1))


def _checked(given: Tensor | Mapping[str, Tensor], truth: Outputs, oracle: bool) -> Outputs:
    """Check what a model returns against the shapes of the `truth`."""
    named, found = given if isinstance(given, Mapping) else {"frames": given}, {}
    for name in named or [""]:
        if name not in _KINDS:
            raise unknown_name("output of the model", name, _KINDS)
        array, shape = as_numpy(named[name]), truth[name].shape
        if name == "frames":
            found[name] = checked_images(array, shape)
        elif name == "masks":
            found[name] = checked_masks(array, shape)
        elif name == "positions" and not oracle:
            raise SvibjaxError(
                "The model returns positions, and no picture shows the world's axes; return image_positions, or pass "
                "oracle=True to give it the true states."
            )
        elif array.shape != shape or array.dtype.kind not in "iufV":
            raise SvibjaxError(
                f"The model returns {name} {array.dtype}{list(array.shape)}; return numbers {list(shape)}."
            )
        else:
            found[name] = array.astype(np.float64)
    return found


def _mean_where(values: np.ndarray, is_chosen: np.ndarray) -> np.ndarray:
    """The mean over the chosen entries of the last axis, or NaN if there are none."""
    with np.errstate(invalid="ignore"):
        return np.where(is_chosen, values, 0).sum(axis=-1) / is_chosen.sum(axis=-1)


def _objects_in(masks: np.ndarray, slots: int) -> np.ndarray:
    """[..., O]: whether masks [..., H, W] show each object."""
    return np.stack([(masks == slot + 1).any(axis=(-2, -1)) for slot in range(slots)], axis=-1)


class _Truth:
    """What follows the frame `last` in a batch of rendered clips, and the errors of guesses at it."""

    def __init__(self, clips: Record, last: int, weights: Weights | None) -> None:
        self.steps = np.arange(last + 1, clips.frames.shape[1])
        self.outputs, self._weights, self._present = _outputs_of(clips, self.steps), weights, clips.object_present
        self._is_shown = _objects_in(clips.frames_mask[:, last:], self._present.shape[1])
        height, self._width = clips.frames.shape[2:4]
        places, depths = (each[:, self.steps] for each in project(clips, clips.positions[:, : clips.frames.shape[1]]))
        self._is_inside = (depths > 0) & ((places >= 0) & (places <= [self._width, height])).all(axis=-1)

    def _image_error(self, places: np.ndarray) -> np.ndarray:
        """The error over the objects that the last frame of the context shows, while their centres are in view."""
        true, was_seen = self.outputs["image_positions"], self._is_shown[:, 0]
        rows = matched(places / self._width, true[:, 0] / self._width, was_seen)
        errors = np.fmin(np.linalg.norm(rows - true / self._width, axis=-1), _WORST)
        return _mean_where(errors, was_seen[:, None] & self._is_inside)

    def errors_of(self, guess: Outputs) -> Table:
        table: Table = {}
        if "positions" in guess:
            distances = np.linalg.norm(guess["positions"] - self.outputs["positions"], axis=-1)
            table["position_error"] = _mean_where(distances, self._present[:, None])
            if not np.isfinite(table["position_error"][self._present.any(axis=1)]).all():
                raise SvibjaxError("The model returns positions that are NaN or infinite; check its weights.")
        if "image_positions" in guess:
            table["image_position_error"] = self._image_error(guess["image_positions"])
        if "masks" in guess:
            # Any masks get a perfect FG-ARI on one object, and a perfect mBO on none, so those frames are left out.
            scores, objects = of_masks(guess["masks"], self.outputs["masks"]), self._is_shown[:, 1:].sum(axis=-1)
            table |= {name: np.where(objects > (name == "fg_ari"), rows, np.nan) for name, rows in scores.items()}
        return table | (of_frames(guess["frames"], self.outputs["frames"], self._weights) if "frames" in guess else {})


@warning_once()
def score_prediction(
    predict: Predictor,
    task: Task,
    *,
    context: int = CONTEXT,
    horizon: int | None = None,
    split: str | None = None,
    count: int | None = None,
    batch_size: int = BATCH_SIZE,
    lpips: PathLike | None = None,
    plot: PathLike | None = None,
    oracle: bool = False,
    name: str | None = None,
) -> HorizonScores:
    """Score a video model's predictions at each step ahead, from the first few frames of each clip.

    For comparison, the report also scores two methods that a model should beat: repeating the last frame, and ballistic
    flight, which knows the true state but nothing of bounces or collisions.

    Args:
        predict: A function `predict(past, horizon)`, where `past` has only `frames`, uint8 [B, context, H, W, 3] in
            NumPy. It returns the next frames [B, horizon, H, W, 3], as uint8 or as floats from 0 to 1; or a dictionary
            with any of `frames`, `masks` as for `score_segmentation`, and `image_positions` [B, horizon, O, 2]. Those
            are the x and y in pixels of each object's centre of mass, in any order, where O is the task's number of
            object slots. An oracle may also return `positions` [B, horizon, O, 3] in the world, in the slots' order.
        task: One of the tasks `movi/a` to `movi/e`.
        context: The number of frames that the model is shown.
        horizon: The number of frames that it predicts. By default, the rest of the clip.
        split: The split to score. By default it is the task's own, but "test" if the task's is "train".
        count: The number of clips to score, from the first on. By default, the whole split.
        batch_size: The number of clips in each call of `predict`.
        lpips: The path of a file of LPIPS weights. Without it, LPIPS is not computed.
        plot: The path of a PNG or PDF file in which to plot the report. It must be new, or hold an earlier plot.
        oracle: Whether `past` also has the true states and masks of its frames. The report says so.
        name: The model's name in the report; by default, the name of its function or class.

    Returns:
        A curve of each metric for the `model` and for each of the `floors`. `format_video` prints them.

    Raises:
        SvibjaxError: If the task is another one, its clips are shorter than `context` plus `horizon` frames, or the
            model's result has the wrong shape.

    Examples:
        >>> import svibjax
        >>> from svibjax.metrics import score_prediction
        >>> def freeze(past, horizon):
        ...     return past.frames[:, -1:].repeat(horizon, axis=1)
        >>> scores = score_prediction(freeze, svibjax.make("movi/a", image_size=32), count=8)
        >>> len(scores.model["psnr"]), scores.model == scores.floors["last_frame"]
        (18, True)
    """
    if not isinstance(task, MoviTask):
        raise SvibjaxError(f"{getattr(task, 'id', task)!r} has no physics to predict; make one of movi/a to movi/e.")
    scored = scored_task(remake(task, frames=None), split)
    context = check_integer("context", context, 1, scored.length - 1)
    left = scored.length - context
    steps = left if horizon is None else check_integer(f"horizon, after {context} frames,", horizon, 1, left)
    path, weights = plot_path(plot), lpips_for(lpips, scored.options["image_size"])
    frames = range(context + steps)

    def measure(clips: Record) -> Tables:
        truth, past = _Truth(clips, context - 1, weights), _past(scored, clips, context)
        answer = _checked(call_model(predict, past, past if oracle else ["frames"], steps), truth.outputs, oracle)
        if weights is not None and "frames" not in answer:
            raise SvibjaxError("lpips compares images, and the model returns none; leave it out.")
        flown = jax.device_get(scored.render(_ballistic(clips, context - 1), frames=frames, outputs=_RENDERED))
        floors = {
            "last_frame": _outputs_of(clips, np.full(steps, context - 1)),
            "ballistic": _outputs_of(flown, truth.steps),
        }
        guesses = {"model": answer} | {floor: {kind: each[kind] for kind in answer} for floor, each in floors.items()}
        return {who: truth.errors_of(guess) for who, guess in guesses.items()}

    batches = Batches.of(scored, count, batch_size, frames=frames, outputs=_RENDERED)
    tables, provenance = batches.measured(measure), provenance_of(scored, name or predict, oracle=oracle)
    curves = {who: curves_of(tables[who]) for who in ("model", "last_frame", "ballistic")}
    scores = HorizonScores(batches.count, context, curves.pop("model"), curves, provenance=provenance)
    if path and jax.process_index() == 0:
        write_dynamics_plot(path, scores)
    return scores
