"""The contract test, which checks that a family of tasks works with all of svibjax. It needs no test framework."""

import functools
import json
import pickle
import tempfile
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import PyTree, jaxtyped

from svibjax.auditing.run import audit
from svibjax.core.records import Record
from svibjax.files.pictures import picture_modes
from svibjax.io.dataset import load
from svibjax.io.exports import export
from svibjax.io.previews import preview
from svibjax.io.verification import verify
from svibjax.registry import family_of, make
from svibjax.tasks.task import Task, remake

__all__ = ["check_family"]

_COUNT, _SIDE = 8, 32
_JPEG_LEVELS = 4  # the mean error, in levels of 255, that a lossy layout may leave in an image


def _require(holds: object, task: Task, fault: str) -> None:
    if not holds:
        raise AssertionError(f"{task.id}: {fault}.")


def _differences(first: Record, second: Record, pixel_levels: int = 0) -> list[str]:
    """The names of the fields of `first` that are missing or different in `second`.

    Floats need only be close, since different compiled programs may round differently. Fields of uint8 may
    differ by `pixel_levels`.
    """

    def is_same(a: np.ndarray, b: np.ndarray) -> bool:
        is_alike = (a.shape, a.dtype) == (b.shape, b.dtype)
        if is_alike and a.dtype == np.uint8:
            return np.allclose(a, b, 0, pixel_levels)
        return is_alike and (np.allclose(a, b, 1e-4, 1e-4) if a.dtype.kind == "f" else np.array_equal(a, b))

    return [
        name for name in first if name not in second or not is_same(np.asarray(first[name]), np.asarray(second[name]))
    ]


def check_fields(task: Task, batch: Record) -> None:
    """Check that each field has its annotated type and shape, and that each integer is a named code or a quantity."""
    annotations, pictures = task.record_type.__annotations__, picture_modes(task.frames)
    _require(type(batch) is task.record_type, task, f"a batch is a {type(batch).__name__}, and not its record_type")
    with jaxtyped("context"):
        for name in dict.fromkeys(["index", "valid", *batch]):
            _require(name in batch and name in annotations, task, f"the field {name} is absent or has no annotation")
            field = jnp.asarray(batch[name])
            _require(
                isinstance(field, annotations[name]), task, f"{name} is {jax.typeof(field)}, against its annotation"
            )
    integers = {name for name, field in batch.items() if field.dtype.kind in "iu"}
    unnamed = integers - {"index", *pictures, *(f"context_{name}" for name in pictures), *task.codes, *task.quantities}
    _require(not unnamed, task, f"{sorted(unnamed)} are integers, in neither codes nor quantities")
    for name in integers & task.codes.keys():
        names = task.codes[name]
        counts = [*map(len, names.values())] if isinstance(names, dict) else len(names)
        values = np.asarray(batch[name])
        _require(((values >= -1) & (values < counts)).all(), task, f"{name} holds a code that has no name")


def _check_identity(task: Task) -> None:
    """Check that the task survives JSON and pickling, and that its fingerprint ignores the image size."""
    _require({"train", "test"} <= task.split_sizes.keys(), task, "split_sizes lacks train or test")
    stored = json.loads(json.dumps(task.options))
    for how, again in {"JSON": make(task.id, **stored), "a pickle": pickle.loads(pickle.dumps(task))}.items():
        _require((again.options, again.fingerprint) == (task.options, task.fingerprint), task, f"it changes in {how}")
    _require(remake(task, image_size=_SIDE + 1).fingerprint == task.fingerprint, task, "its identity holds image_size")


def _check_sampling(task: Task, scenes: Record) -> None:
    """Check that examples depend on the split and seed, but not on order, batch size, `jit` or image size."""
    indices = np.arange(_COUNT)
    ways = {
        "in another order": jax.device_get(task.sample(indices[::-1])).select(indices[::-1]),
        "in a larger batch": jax.device_get(task.sample(np.arange(2 * _COUNT))).select(indices),
        "under jit": jax.jit(task.sample)(indices.astype(np.int32)),
        "at another image size": remake(task, image_size=2 * _SIDE).sample(indices),
    }
    for way, again in ways.items():
        _require(
            not (differing := _differences(scenes, again)), task, f"{way}, the same examples differ in {differing}"
        )
    for other in (remake(task, split="test"), remake(task, seed=task.options["seed"] + 1)):
        differs = other.fingerprint != task.fingerprint and _differences(scenes, other.sample(indices))
        _require(differs, task, f"{other!r} has the same examples or the same fingerprint")


def _check_mapping(task: Task, name: str, function: Callable[..., Record], given: list[PyTree], runs: bool) -> None:
    """Check that `function` under a `scan` of two `vmap`s gives what a loop over its four sets of arguments does."""

    def stacked(trees: list[PyTree]) -> PyTree:
        return jax.tree.map(lambda *fields: jnp.stack(fields).reshape(1, 2, 2, *fields[0].shape), *trees)

    def mapped(arguments: PyTree) -> Record:
        return jax.lax.map(lambda each: jax.vmap(jax.vmap(function))(*each), arguments)

    def looped() -> Record:
        return stacked([function(*each) for each in given])

    if runs:
        differing = _differences(looped(), jax.jit(mapped)(stacked(given)), pixel_levels=1)
        _require(not differing, task, f"under vmap and scan, {name} differs from a loop in {differing}")
    else:
        shapes = jax.eval_shape(lambda: (looped(), mapped(stacked(given))))
        _require(repr(shapes[0]) == repr(shapes[1]), task, f"under vmap and scan, {name} has other shapes")


def _check_derivatives(task: Task, name: str, function: Callable[[Array], Array], runs: bool) -> None:
    """Check that both modes differentiate a function of two numbers, and that they agree."""

    def both(point: Array) -> tuple[Array, Array]:
        traced_once = jax.jit(lambda point: function(point).astype(jnp.float32).mean(keepdims=True).ravel())
        return jax.jacfwd(traced_once)(point), jax.jacrev(traced_once)(point)

    point = np.array([0.5, 0.25], np.float32)
    forward, reverse = jax.jit(both)(point) if runs else jax.eval_shape(both, point)
    agree = forward.shape == reverse.shape and (not runs or np.allclose(forward, reverse, 1e-2, 1e-5))
    _require(agree, task, f"jacfwd of {name} gives {forward}, and jacrev gives {reverse}")


def _check_transformations(task: Any, runs: bool) -> None:
    """Check `vmap`, `scan`, `jacfwd` and `jacrev` on `batch`, and on the methods of an interactive task."""
    indices = np.arange(4 * _COUNT, dtype=np.int32).reshape(4, _COUNT)
    mapping, derivatives = (functools.partial(check, task, runs=runs) for check in (_check_mapping, _check_derivatives))
    mapping("batch", task.batch, [(row,) for row in indices])
    derivatives("batch", lambda point: task.batch(indices[0], dtype="float32", softness=point[0])[task.frames[0]])
    if not hasattr(task, "step"):
        return
    episodes = jax.device_get(task.sample(indices[0]))
    time = episodes.actions.shape[1] // 4  # by then, bodies touch
    batch, actions = jax.device_get(task.state_at(episodes, time)), episodes.actions[:, time : time + 2]
    states = [batch.select(row) for row in range(4)]
    mapping("reset", task.reset, [(index,) for index in indices[0, :4]])
    mapping("step", task.step, [(state, actions[row, 0]) for row, state in enumerate(states)])
    mapping("rollout", task.rollout, [(state, actions[row]) for row, state in enumerate(states)])
    mapping("observe", task.observe, [(state,) for state in states])
    derivatives("reset", lambda point: task.reset(indices[0], alpha=point[0]).positions)
    derivatives("step", lambda point: task.step(batch, actions[:, 0] * point).velocities)
    derivatives("rollout", lambda point: task.rollout(batch, actions * point).positions)
    derivatives(
        "observe",
        lambda point: task.observe(batch.replace(positions=batch.positions * point), dtype="float32").image ** 2,
    )


def _check_exports(task: Task, batch: Record) -> None:
    """Check that both export formats verify, and give back the fields of `batch`."""
    for layout in ("native", "parquet"):
        with tempfile.TemporaryDirectory() as folder:
            export(task, folder, format=layout, count=_COUNT)
            _require(verify(folder), task, f"its {layout} export does not verify")
            dataset = load(folder)
            stored = jax.tree.map(lambda *fields: np.stack(fields), *(dataset[index] for index in range(_COUNT)))
        for name in _differences(batch, stored):
            is_lossy = layout == "native" and name in task.frames and name in stored
            is_near = is_lossy and np.abs(stored[name].astype(int) - batch[name]).mean() < _JPEG_LEVELS
            _require(is_near, task, f"{name} does not come back from its {layout} export")


def check_family(name: str, tasks: Iterable[str] | None = None, *, thorough: bool = False) -> None:
    """Check that an installed family keeps the contract of a task, on a few small examples of each of its tasks.

    The checks cover the fields' types, shapes and codes; determinism across batches and under `jit`; seeds and splits;
    `vmap`, `scan`, `jacfwd` and `jacrev`; the native and Parquet exports; the preview; and the audit. Call this
    function from a plug-in's tests.

    Args:
        name: The family's name, which its task ids start with.
        tasks: The ids to check; by default all of the family's. Each task takes several compilations.
        thorough: False only traces the task under JAX's transformations. True also compiles and runs them, and compares
            the results with a loop's, which takes several times as long.

    Raises:
        AssertionError: If a check fails. The message names the task and the first fault.

    Examples:
        >>> from svibjax.testing import check_family
        >>> check_family("svib", ["svib/dsprites/omni"])
    """
    for task_id in family_of(name).tasks if tasks is None else tasks:
        task = make(task_id, image_size=_SIDE)
        _check_identity(task)
        scenes = jax.device_get(task.sample(np.arange(_COUNT)))
        batch = jax.device_get(task.render(scenes))
        check_fields(task, batch)
        _require(not (differing := _differences(scenes, batch)), task, f"render changes {differing}")
        _require(all(name in batch for name in picture_modes(task.frames)), task, "render leaves out one of frames")
        _check_sampling(task, scenes)
        _check_transformations(task, thorough)
        _check_exports(task, batch)
        preview(task, count=_COUNT)
        broken = [check.name for check in audit(task, count=256, pictures=_COUNT).broken]
        _require(not broken, task, f"its audit finds broken promises: {broken}")
