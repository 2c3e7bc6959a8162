"""The records of dynamics episodes (`Trajectories`), and of one moment in them (`State`)."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record
from svibjax.tasks.rendering import SHARED_OUTPUTS

# The fields that an episode has for each of its states, on the axis after the batch axis.
MOVING = ("positions", "angles", "velocities", "angular_velocities", "pusher_positions", "pusher_velocities")
# The fields that stay the same through an episode and change only its pictures. A task has those that its options need.
SETTING = ("occluders", "camera", "ground", "sun")


class State(Record):
    """The state of a dynamics task's table at one moment, or a batch of such states.

    `reset`, `step` and `state_at` return it. The shapes below follow the batch axis, and the units are those of
    `Trajectories`. O counts object slots (places for objects, which may be empty), F factors and K occluders (plates
    that hide part of the table).

    Attributes:
        index: uint32 [2]: the episode's 64-bit index, as its upper and then its lower 32 bits.
        valid: False if the episode is invalid, for example after an action that was not finite.
        time: The number of steps since `reset`.
        factors: [O, F]: each object's indices into `task.vocabulary`, or −1 for an empty slot.
        properties: [O, 4]: each object's mass, drag, bounce and charge.
        object_present: [O]: false for an empty slot.
        occluders: [K, 2]: the centres of the occluders, if the task has any.
        camera: [3]: the camera's position in the renderer's units, with `camera="varied"`.
        ground: An index into `task.codes["ground"]`, in the natural look or in a world that lists grounds.
        sun: [3]: the unit direction towards the sun, in the natural look.
        positions: [O, 2]: the objects' centres.
        angles: [O]: the objects' rotations.
        velocities: [O, 2]: the objects' velocities.
        angular_velocities: [O]: the objects' rates of rotation.
        pusher_positions: [2]: the pusher's centre.
        pusher_velocities: [2]: the pusher's velocity.
        contacts: [O, O + 2]: whether each object touched each object, the pusher or any wall in the last step.
        angle_periods: [O]: only in the goal of a pose: the turn after which each outline repeats, or 0 if it is round.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> state = svibjax.make("dynamics/dsprites/S-A").reset(np.arange(8))
        >>> state.positions.shape, state.properties.shape, state.time.tolist()
        ((8, 3, 2), (8, 3, 4), [0, 0, 0, 0, 0, 0, 0, 0])
    """

    index: UInt32[Array, "*B 2"]
    valid: Bool[Array, "*B"]
    time: Int[Array, "*B"]
    factors: Int[Array, "*B O F"]
    properties: Float[Array, "*B O 4"]
    object_present: Bool[Array, "*B O"]
    occluders: Float[Array, "*B K 2"]
    camera: Float[Array, "*B 3"]
    ground: Int[Array, "*B"]
    sun: Float[Array, "*B 3"]
    positions: Float[Array, "*B O 2"]
    angles: Float[Array, "*B O"]
    velocities: Float[Array, "*B O 2"]
    angular_velocities: Float[Array, "*B O"]
    pusher_positions: Float[Array, "*B 2"]
    pusher_velocities: Float[Array, "*B 2"]
    contacts: Bool[Array, "*B O touched"]
    angle_periods: Float[Array, "*B O"]


class Trajectories(Record):
    """One episode of a dynamics task, or a batch of them, with T actions, S = T + 1 states and O object slots.

    The shapes below follow the batch axis. Lengths are in table widths, from 0 to 1; time is in steps; and angles are
    in radians, anticlockwise. F counts factors, and K occluders (plates that hide part of the table). A *contact rule*
    changes objects' factors when they meet.

    Attributes:
        index: uint32 [2]: the episode's 64-bit index, as its upper and then its lower 32 bits.
        valid: False if the episode is invalid, for example after an action that was not finite.
        start_time: The `time` of the first state.
        factors: [O, F]: each object's indices into `task.vocabulary` in the first state, or −1 for an empty slot.
        properties: [O, 4]: each object's mass, drag, bounce and charge in the first state.
        object_present: [O]: false for an empty slot.
        occluders: [K, 2]: the centres of the occluders, if the task has any.
        camera: [3]: the camera's position in the renderer's units, with `camera="varied"`.
        ground: An index into `task.codes["ground"]`, in the natural look or in a world that lists grounds.
        sun: [3]: the unit direction towards the sun, in the natural look.
        actions: [T, 2]: action t leads from state t to state t + 1.
        positions: [S, O, 2]: the objects' centres.
        angles: [S, O]: the objects' rotations.
        velocities: [S, O, 2]: the objects' velocities.
        angular_velocities: [S, O]: the objects' rates of rotation.
        pusher_positions: [S, 2]: the pusher's centre.
        pusher_velocities: [S, 2]: the pusher's velocity.
        contacts: [T, O, O + 2]: whether each object touched each object, the pusher or any wall in each step.
        step_factors: [S, O, F]: the factors in every state, if the world has a contact rule.
        step_properties: [S, O, 4]: the properties in every state, if the world has a contact rule.
        goal_present: [O]: which objects have a goal. Like the next three fields, it is there only if the policy is
            "expert" or a function.
        goal_positions: [O, 2]: where those objects must be pushed.
        goal_angles: [O]: their angles there, which count only with `goal="pose"`.
        success: [S]: whether each state meets the goal.
        frame_numbers: [N]: the numbers of the N states that were rendered.
        frames: [N, H, W, 3]: the images of those states.
        frames_mask: [N, H, W]: 0 for the background, 1 to O for the objects, and then the pusher and the occluders.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> episodes = svibjax.make("dynamics/dsprites/S-A", steps=4, image_size=32).batch(np.arange(8))
        >>> episodes.actions.shape, episodes.positions.shape, episodes.frames.shape
        ((8, 4, 2), (8, 5, 3, 2), (8, 5, 32, 32, 3))
    """

    index: UInt32[Array, "*B 2"]
    valid: Bool[Array, "*B"]
    start_time: Int[Array, "*B"]
    factors: Int[Array, "*B O F"]
    properties: Float[Array, "*B O 4"]
    object_present: Bool[Array, "*B O"]
    occluders: Float[Array, "*B K 2"]
    camera: Float[Array, "*B 3"]
    ground: Int[Array, "*B"]
    sun: Float[Array, "*B 3"]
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
    goal_present: Bool[Array, "*B O"]
    goal_positions: Float[Array, "*B O 2"]
    goal_angles: Float[Array, "*B O"]
    success: Bool[Array, "*B S"]
    frame_numbers: Int[Array, "*B drawn"]
    frames: Shaped[Array, "*B drawn H W 3"]
    frames_mask: UInt8[Array, "*B drawn H W"]


def is_rendered(field: str) -> bool:
    """Whether a field comes from rendering, as `frames`, `frames_mask` and `frame_numbers` do."""
    return field.startswith(("frame", *SHARED_OUTPUTS))
