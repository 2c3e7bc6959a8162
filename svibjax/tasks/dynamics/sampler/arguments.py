"""Check the states, actions and episodes that users pass, and convert them for the compiled programs."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PyTree
from numpy.typing import ArrayLike

from svibjax.core.compiling import compiled, is_traced
from svibjax.core.errors import SvibjaxError
from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.renderers.rendering import Frame
from svibjax.tasks.dynamics.records import SETTING, State
from svibjax.tasks.dynamics.render import POSED
from svibjax.tasks.factor_worlds.worlds import World
from svibjax.tasks.rendering import SHARED_OUTPUTS


def _as_32_bits(field: ArrayLike) -> Tensor:
    field = field if isinstance(field, jax.Array) else np.asarray(field)
    wide = {np.dtype(np.float64): np.float32, np.dtype(np.int64): np.int32}
    return field.astype(wide[field.dtype]) if field.dtype in wide else field


def _check_factors(world: World, factors: Tensor, present: Tensor) -> None:
    """Refuse factors that do not fit the world. JAX would clamp an index out of range, and take the wrong object."""
    shape, on_host = world.space.shape, isinstance(factors, np.ndarray) and isinstance(present, np.ndarray)
    if factors.shape[-1] != len(shape) or (
        on_host and not ((factors >= 0) & (factors < np.array(shape)))[present].all()
    ):
        raise SvibjaxError(
            f"These factors do not fit the task; give indices of {', '.join(world.space.names)} below {shape}."
        )


def checked_state(world: World, state: object) -> State:
    """Check the fields and shapes of a user's state, and return it in 32-bit types without any other fields."""
    needed = State.__annotations__.keys() - {*SETTING, "angle_periods"}
    if not isinstance(state, Mapping) or not needed <= state.keys():
        raise SvibjaxError("This is no state; pass what the task's reset(), step() or state_at() returned.")
    fields = {name: _as_32_bits(state[name]) for name in State.__annotations__ if name in state}
    slots = fields["object_present"].shape
    wanted = dict.fromkeys(("positions", "velocities"), (*slots, 2)) | {"properties": (*slots, 4)}
    wanted |= dict.fromkeys(("angles", "angular_velocities"), slots)
    wanted |= dict.fromkeys(("pusher_positions", "pusher_velocities"), (*slots[:-1], 2))
    for name, shape in wanted.items():
        if fields[name].shape != shape or len(slots) > 2:
            raise SvibjaxError(
                f"state.{name} has shape {fields[name].shape}; give {shape}, with one batch axis at most."
            )
        if fields[name].dtype != np.float32:
            fields[name] = fields[name].astype(np.float32)
    _check_factors(world, fields["factors"], fields["object_present"])
    return State(fields)


def checked_actions(actions: ArrayLike, state: State, *, has_time: bool = False) -> Tensor:
    """Check that actions are finite and fit the state's batch, and return them as float32.

    They must have the shape [B, 2], or [B, T, 2] if `has_time`. Traced actions are not checked for finiteness.
    """
    lead = np.shape(state.valid)
    wanted = f"[{', '.join(map(str, (*lead, *'T' * has_time, 2)))}]"
    try:
        actions = jnp.asarray(actions) if is_traced(actions) or isinstance(actions, jax.Array) else np.asarray(actions)
    except ValueError:
        raise SvibjaxError(f"actions has rows of different lengths; give numbers of shape {wanted}.") from None
    fits = actions.shape[: len(lead)] == lead and actions.shape[len(lead) + has_time :] == (2,) and actions.size
    if not fits or not (jnp.issubdtype(actions.dtype, jnp.floating) or actions.dtype.kind in "iu"):
        raise SvibjaxError(f"actions is {actions.dtype}{list(actions.shape)}; give numbers of shape {wanted}.")
    if not is_traced(actions):
        shards = [shard.data for shard in actions.addressable_shards] if isinstance(actions, jax.Array) else [actions]
        if not all(np.isfinite(shard).all() for shard in jax.device_get(shards)):
            raise SvibjaxError("actions holds NaN or infinity; give finite numbers, from −1 to 1.")
    if isinstance(actions, np.ndarray):  # clip first, since a large float64 would overflow float32
        actions = np.clip(actions.astype(np.float64), -1, 1)
    return actions if actions.dtype == np.float32 else actions.astype(np.float32)


def drawn_fields(world: World, scenes: Record) -> Record:
    """The fields of a caller's episodes that decide their pixels, with the factors checked."""
    names = (*POSED, "factors", "step_factors", "object_present", *SETTING)
    fields = Record({name: _as_32_bits(scenes[name]) for name in names if name in scenes})
    _check_factors(world, fields.factors, fields.object_present)
    return fields


@compiled
def _with_batch_axis(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda field: field[None], tree)


@compiled
def _without_batch_axis(tree: PyTree) -> PyTree:
    return jax.tree.map(lambda field: field[0], tree)


def as_batch(function: Callable[[PyTree], PyTree], given: PyTree, *, is_bare: bool) -> Any:
    """Call a function of a batch on `given`. With `is_bare`, `given` and the result lack the batch axis."""
    return _without_batch_axis(function(_with_batch_axis(given))) if is_bare else function(given)


@compiled
def as_episodes(state: State) -> Record:
    """Give states a time axis of length 1, so that they can be rendered as episodes."""
    return Record(state, **{name: jnp.expand_dims(state[name], state.valid.ndim) for name in POSED})


@compiled
def only_frame(drawn: Record) -> Frame:
    """Remove the time axis from the rendered fields of one-frame episodes, and name them `image`, `mask` and so on."""
    axis, fields = drawn.frame_numbers.ndim - 1, {name: drawn[name] for name in SHARED_OUTPUTS if name in drawn}
    for name in (name for name in drawn if name.startswith("frames")):
        fields[name.removeprefix("frames").removeprefix("_") or "image"] = drawn[name].squeeze(axis)
    return Frame(fields)
