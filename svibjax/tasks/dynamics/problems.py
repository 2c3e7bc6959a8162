"""Dynamics as training problems: predict future states or frames from the first few (the context) and the actions."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image, ImageDraw

from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.evaluation.metrics.dynamics_scores import DynamicsReport, DynamicsScores
from svibjax.evaluation.problem import Forecast, Rows, Shape, Trial, annotations_of, as_picture, outputs_for, side_of
from svibjax.tasks.abilities import Problems, Tile
from svibjax.tasks.dynamics.evaluation.models import WorldModel
from svibjax.tasks.dynamics.evaluation.prediction import CONTEXT, COUNT, HORIZON, score_dynamics
from svibjax.tasks.dynamics.task import DynamicsTask
from svibjax.tasks.dynamics.vocabulary import footprint_rows, footprints
from svibjax.tasks.task import Task

_SHEET_SIDE = 128
_LARGEST_SPRITE = 0.19  # in table widths


def _horizon(task: Task) -> int:
    """The number of steps to predict: `HORIZON`, or fewer if the task's episodes are short."""
    return min(HORIZON, task.options["steps"] + 1 - CONTEXT)


class _Dynamics(Forecast):
    """What `States` and `Pixels` share: which tasks fit them, and scoring by `score_dynamics`."""

    tasks = f"an interactive task with all its frames and {CONTEXT} steps or more, such as dynamics/dsprites/S-A"
    has_pixels: bool

    def fits(self, task: Task) -> bool:
        return isinstance(task, DynamicsTask) and task.steps >= CONTEXT and not task.options["frames"]

    def shape(self, task: Task) -> Shape:
        return Shape(side_of(task), factors=tuple(map(len, task.vocabulary.values())))

    def score(self, predict: Callable[[Rows], Array], trial: Trial) -> DynamicsReport | DynamicsScores:
        if trial.folder:
            raise SvibjaxError("A world model is scored beside the simulator, on the task itself; leave --data out.")
        inputs = jax.jit(lambda past, actions: self.inputs(trial.task, past) | {"actions": actions})
        return self.score_world_model(lambda past, actions: predict(inputs(past, actions)), trial)

    def score_world_model(self, model: WorldModel, trial: Trial) -> DynamicsReport | DynamicsScores:
        task = trial.task
        return score_dynamics(
            model,
            task,
            horizon=_horizon(task),
            count=trial.count or COUNT,
            batch_size=trial.batch_size,
            pixels=self.has_pixels,
            lpips=trial.lpips,
            plot=trial.out / "horizon.png",
            split=trial.split,
            oracle=trial.oracle,
            name=trial.model,
        )


class States(_Dynamics):
    """The problem of predicting the objects' future positions from true states.

    `past` and `future` are [episodes, states, objects + 1, 6], with the pusher last. The six numbers are x, y, the
    angle, and their rates of change.
    """

    given = ("past", "actions", "discrete", "present", "outlines")
    true_state = ("past", "discrete", "present", "outlines")
    has_pixels = False

    def inputs(self, task: DynamicsTask, batch: Record) -> Rows:  # type: ignore[override]
        still = jnp.zeros_like(batch.pusher_positions[..., :1])
        pusher = jnp.concatenate([batch.pusher_positions, still, batch.pusher_velocities, still], axis=-1)
        factors = jnp.maximum(batch.step_factors[:, CONTEXT - 1] if "step_factors" in batch else batch.factors, 0)
        rows = jnp.pad(footprint_rows(task.world, factors), [(0, 0), (0, 1)], constant_values=-1)
        shapes = footprints(task.world)
        angles = batch.angles + jnp.asarray(shapes.heading)[rows[:, None, :-1]]
        turning = angles[..., None], batch.velocities, batch.angular_velocities[..., None]
        states = jnp.concatenate([jnp.concatenate([batch.positions, *turning], axis=-1), pusher[:, :, None]], axis=2)
        return {
            "past": states[:, :CONTEXT],
            "future": states[:, CONTEXT:],
            "actions": batch.actions[:, CONTEXT - 1 :],
            "discrete": factors,
            "present": jnp.pad(batch.object_present, [(0, 0), (0, 1)], constant_values=True),
            "outlines": jnp.asarray(np.stack(jax.tree.leaves(shapes.outline), axis=-1))[rows],
        }

    def truth(self, shape: Shape, rows: Rows) -> Array:
        return rows["future"][:, :, :-1, :2]

    def losses(self, output: Array, truth: Array, rows: Rows) -> Array:
        return (output - truth) ** 2 * rows["present"][:, None, :-1, None]

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        picture = Image.new("RGB", (_SHEET_SIDE,) * 2)
        for paths, color in ((example["future"][..., :2], "white"), (output, "orange")):
            for slot in np.flatnonzero(example["present"][:-1]):
                path = np.vstack([example["past"][-1, slot, :2], paths[:HORIZON, slot]]) * [1, -1] + [0, 1]
                points = (path.clip(-1, 2) * _SHEET_SIDE).ravel().tolist()
                ImageDraw.Draw(picture).line(points, color)
                ImageDraw.Draw(picture).ellipse([points[0] - 2, points[1] - 2, points[0] + 2, points[1] + 2], "white")
        return [Tile("white: true; orange: predicted", np.asarray(picture)[None])]


class Pixels(_Dynamics):
    """The problem of predicting future frames. `source` holds the context's frames, and `target` the later ones."""

    given = ("source", "actions")
    has_pixels, side_multiple = True, 4
    annotations = annotations_of(("source", "target"), ("mask", "depth", "flow"))

    def render(self, task: Task, scenes: Record) -> Record:
        return task.render(scenes, frames=range(CONTEXT + _horizon(task)))

    def inputs(self, task: Task, batch: Record) -> Rows:
        stop = CONTEXT + _horizon(task)
        frames = {"source": batch.frames[:, :CONTEXT], "target": batch.frames[:, CONTEXT:stop]}
        return frames | {"actions": batch.actions[:, CONTEXT - 1 : stop - 1]}

    def annotated_inputs(self, task: Task, scenes: Record, names: Sequence[str]) -> Rows:
        batch = task.render(scenes, frames=range(CONTEXT + _horizon(task)), outputs=outputs_for(names))
        rows, parts = self.inputs(task, batch), {"source": slice(CONTEXT), "target": slice(CONTEXT, None)}
        for name in names:
            part, _, output = name.partition("_")
            rows[name] = batch[f"frames_{output}"][:, parts[part]]
        return rows

    def tiles(self, shape: Shape, example: Rows, output: np.ndarray) -> list[Tile]:
        middle, guess = len(output) // 4, as_picture(output)
        pictures = [guess[middle], example["target"][middle], guess[-1], example["target"][-1]]
        return [Tile(f"prediction and truth at steps {middle + 1} and {len(output)}", np.stack(pictures))]


class Sprites(Pixels):
    """`Pixels` for a model that follows flat shapes by their colours.

    It also gets the `past_actions` between the context's frames, and `slots`, which is zeros [episodes, O] and so says
    only how many objects a table of the task has at most.
    """

    tasks = (
        f"a 2D interactive task with all its frames, {CONTEXT} steps or more, sizes up to {_LARGEST_SPRITE}, and no "
        "occluders or contact_rule, such as dynamics/dsprites/S-A"
    )
    given = (*Pixels.given, "past_actions", "slots")  # type: ignore[assignment]

    def fits(self, task: Task) -> bool:
        if not (isinstance(task, DynamicsTask) and super().fits(task)):
            return False
        is_plain = not (task.world.is_3d or task.options["occluders"] or task.contact_rule)
        return is_plain and max(task.world.space.sizes) <= _LARGEST_SPRITE

    def inputs(self, task: DynamicsTask, batch: Record) -> Rows:  # type: ignore[override]
        slots = jnp.zeros((len(batch.actions), task.slots), jnp.uint8)
        return super().inputs(task, batch) | {"past_actions": batch.actions[:, : CONTEXT - 1], "slots": slots}


PROBLEMS = Problems({"states": States(), "pixels": Pixels(), "sprites": Sprites()})
