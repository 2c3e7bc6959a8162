"""The records of interactive episodes, and of one moment in them."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record
from svibjax.tasks.rendering import SHARED_OUTPUTS

# An episode has these for each of its frames, on its second axis.
MOVING = ("positions", "angles", "velocities", "angular_velocities", "pusher_positions", "pusher_velocities")


class State(Record):
    """A table at one moment, or a batch of them. The fields are those of `Trajectories`, without their time axis.

    `time` counts the steps since `reset`, and `contacts` are those of the last step.
    """

    index: UInt32[Array, "*B 2"]
    valid: Bool[Array, "*B"]
    time: Int[Array, "*B"]
    factors: Int[Array, "*B O F"]
    properties: Float[Array, "*B O 4"]
    object_present: Bool[Array, "*B O"]
    occluders: Float[Array, "*B K 2"]
    positions: Float[Array, "*B O 2"]
    angles: Float[Array, "*B O"]
    velocities: Float[Array, "*B O 2"]
    angular_velocities: Float[Array, "*B O"]
    pusher_positions: Float[Array, "*B 2"]
    pusher_velocities: Float[Array, "*B 2"]
    contacts: Bool[Array, "*B O touched"]


class Trajectories(Record):
    """One episode, or a batch of them, with T actions, S = T + 1 states and O slots. See docs/dynamics.md.

    `factors` and `properties` are those of the first state. Only a world with a contact rule has them for every state.
    """

    index: UInt32[Array, "*B 2"]
    valid: Bool[Array, "*B"]
    start_time: Int[Array, "*B"]
    factors: Int[Array, "*B O F"]
    properties: Float[Array, "*B O 4"]
    object_present: Bool[Array, "*B O"]
    occluders: Float[Array, "*B K 2"]
    actions: Float[Array, "*B T 2"]
    positions: Float[Array, "*B S O 2"]
    angles: Float[Array, "*B S O"]
    velocities: Float[Array, "*B S O 2"]
    angular_velocities: Float[Array, "*B S O"]
    pusher_positions: Float[Array, "*B S 2"]
    pusher_velocities: Float[Array, "*B S 2"]
    contacts: Bool[Array, "*B T O touched"]
    step_factors: Int[Array, "*B S O F"]
    step_properties: Float[Array, "*B S O 4"]
    frame_numbers: Int[Array, "*B drawn"]
    frames: Shaped[Array, "*B drawn H W 3"]
    frames_mask: UInt8[Array, "*B drawn H W"]


def is_rendered(field: str) -> bool:
    return field.startswith(("frame", *SHARED_OUTPUTS))
