"""Adapt a user's Flax NNX model to the training loop. docs/train-your-model.md gives the contract."""

from collections.abc import Callable, Mapping

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array

from svibjax.baselines.models import Baseline
from svibjax.baselines.nets.layers import Inputs, weighted_mean
from svibjax.baselines.nets.model import Model, Terms
from svibjax.baselines.recipes import Recipe
from svibjax.core.errors import SvibjaxError, match_names
from svibjax.evaluation.metrics.segmentation import as_labels
from svibjax.evaluation.problem import TRUE_MASKS, Rows, Shape, named_outputs
from svibjax.registry import family_of, problems_of
from svibjax.tasks.task import Task

UserModel = nnx.Module | Callable[[Shape, nnx.Rngs], nnx.Module]
"""A Flax NNX module, or a class or function that makes one from `(shape, rngs)`."""


def name_of(model: object) -> str:
    """A user model's name in runs and reports: "own/" and the name of its class or function."""
    if not callable(model):
        raise SvibjaxError(
            f"model is {model!r:.60}; give a name from list_models(), a Flax NNX module with a __call__, or a "
            "function of (shape, rngs) that makes one."
        )
    return f"own/{getattr(model, '__name__', type(model).__name__)}"


def problem_id_for(task: Task, pixels: bool) -> str:
    """Choose the problem of the task's family that a user model is trained on, with or without images."""
    family = family_of(task)
    fitting = {name: problem for name, problem in problems_of(task).items() if problem.fits(task)}
    if not fitting:
        known = " or ".join(dict.fromkeys(problem.tasks for problem in problems_of(task).values()))
        raise SvibjaxError(f"{task.id} sets no problem to train on; use {known or 'a task of another family'}.")
    for name, problem in fitting.items():
        if problem.has_pixels in (None, pixels):
            return f"{family.name}/{name}"
    raise SvibjaxError(f"{task.id} is answered in pixels; leave pixels=False out.")


class UserModelAdapter(Model):
    """A `Model` that calls a user model on only the inputs in `Baseline.given`, none of which holds the answer."""

    def __init__(self, model: UserModel, baseline: Baseline, shape: Shape, seed: int) -> None:
        made = model if isinstance(model, nnx.Module) else model(shape, nnx.Rngs(seed))
        if not isinstance(made, nnx.Module) or not jax.tree.leaves(nnx.state(made, nnx.Param)):
            raise SvibjaxError(f"{name_of(model)} gives no Flax NNX module with parameters; return an nnx.Module.")
        self.model, self.problem, self.given, self.shape = nnx.clone(made), baseline.problem, baseline.given, shape

    def annotations(self) -> tuple[str, ...]:
        """The annotations that the model names in its attribute `loss_inputs`."""
        if (asked := getattr(self.model, "loss_inputs", ())) and not self.problem.annotations:
            raise SvibjaxError("loss_inputs is for MOVi, SVIB and dynamics tasks with pixels; remove it for this task.")
        return match_names("loss input", asked, self.problem.annotations)

    def optimizer(self, recipe: Recipe) -> optax.GradientTransformation | None:
        """The model's attribute `optimizer`, or the result of its method `optimizer(steps, learning_rate)`."""
        own = getattr(self.model, "optimizer", None)
        if callable(own):
            own = own(recipe.steps, recipe.rate)
        elif own is None:
            return None
        if not isinstance(own, optax.GradientTransformation):
            raise SvibjaxError(f"The model's optimizer is {own!r:.60}; give one of Optax's, such as optax.adam(1e-3).")
        return own

    def _outputs(self, inputs: Inputs) -> Rows:
        try:
            outputs = named_outputs(self.model({name: inputs[name] for name in self.given if name in inputs}))
        except KeyError as error:
            if not any(name in error.args and name not in self.given for name in self.problem.true_state):
                raise
            raise SvibjaxError(
                f"The model reads {error}, which is true state and no picture; to give it that, train with "
                "oracle=True, or run the benchmark with --oracle."
            ) from None
        if "masks" not in outputs:
            return outputs
        if TRUE_MASKS not in self.problem.annotations:
            raise SvibjaxError(
                "Masks are scored on MOVi, SVIB and dynamics tasks with pixels; return none for this task."
            )
        return outputs | {"masks": as_labels(outputs["masks"], inputs["source"].shape[:-1])}

    def __call__(self, inputs: Inputs, rngs: nnx.Rngs) -> Array:
        """The model's output, or its masks if it returns nothing else."""
        outputs = self._outputs(inputs)
        return outputs["output"] if "output" in outputs else outputs["masks"]

    def segment(self, inputs: Inputs, rngs: nnx.Rngs) -> Array | None:
        return self._outputs(inputs).get("masks")

    def loss_and_terms(self, inputs: Inputs, rngs: nnx.Rngs) -> tuple[Array, Terms]:
        """The user model's own `loss` if it has one, or else the problem's. The output's shape is checked first."""
        truth, has_loss = self.problem.truth(self.shape, rows := dict(inputs)), hasattr(self.model, "loss")
        outputs = self._outputs(inputs)
        is_checked = "output" in outputs or self.problem.needs_output or not has_loss
        if is_checked and (found := getattr(output := outputs.get("output"), "shape", None)) != truth.shape:
            what = list(found) if found is not None else type(output).__name__ if "output" in outputs else "only masks"
            raise SvibjaxError(
                f"The model returns {what}; return an array of shape {list(truth.shape)}, alone or as 'output' in a "
                "dictionary."
            )
        if has_loss:
            return self._own_loss(inputs)
        return weighted_mean(self.problem.losses(outputs["output"].astype(jnp.float32), truth, rows), inputs), {}

    def _own_loss(self, inputs: Inputs) -> tuple[Array, Terms]:
        try:
            returned = self.model.loss(inputs)  # type: ignore[attr-defined]
        except KeyError as error:
            if not any(name in error.args for name in self.problem.annotations):
                raise
            raise SvibjaxError(
                f"The loss reads {error}; to get it, set loss_inputs = ({error},) on the model."
            ) from None
        loss, terms = returned if isinstance(returned, tuple) and len(returned) == 2 else (returned, {})
        if isinstance(loss, Mapping | tuple | list | None) or not isinstance(terms, Mapping):
            raise SvibjaxError("The model's loss must return one number, or that and a dictionary of named terms.")
        for name, value in (("loss", loss), *((f"term {name!r}", term) for name, term in terms.items())):
            if jnp.ndim(value):
                raise SvibjaxError(f"The model's {name} has shape {list(jnp.shape(value))}; return its mean.")
        return loss, {str(name): jnp.asarray(term, jnp.float32) for name, term in terms.items()}
