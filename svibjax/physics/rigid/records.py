"""The solver's inputs and results. N counts bodies and T frames. The floor is z = 0, and time is in seconds."""

from typing import NamedTuple

from jax import Array

from svibjax.kernels.values import Scalar

MAX_BODIES = 24


class Bodies(NamedTuple):
    """What stays the same about each body, as arrays [N]. A single number serves for all bodies.

    Attributes:
        shape: The body's row in its `Shapes`.
        scale: The factor by which that shape is enlarged about its origin.
        mass: A positive mass. A body of infinite mass keeps its velocity and spin, whatever hits it.
        friction: A pair's coefficient of friction is the product of its two bodies' values.
        restitution: From 0 to 1. A pair's coefficient of restitution is the product of its two bodies' values.
        present: False marks padding, which touches nothing and stays as it starts.
    """

    shape: Scalar
    scale: Scalar = 1.0
    mass: Scalar = 1.0
    friction: Scalar = 0.5
    restitution: Scalar = 0.5
    present: Scalar = True


class State(NamedTuple):
    """Where the bodies are, and how they move, in the world's axes.

    Attributes:
        position: [N, 3], where the origin of each body's shape is.
        quaternion: [N, 4], a unit quaternion with w first, which takes the shape's frame to the world.
        velocity: [N, 3], the velocity of the centre of mass.
        spin: [N, 3], the angular velocity in radians a second.
        asleep: [N]. A sleeping body stays exactly still until a moving one touches it. Bodies at rest fall asleep.
    """

    position: Scalar
    quaternion: Scalar = (1.0, 0.0, 0.0, 0.0)
    velocity: Scalar = 0.0
    spin: Scalar = 0.0
    asleep: Scalar = False


class World(NamedTuple):
    """The acceleration of `gravity` [3], and the floor's values of `Bodies.friction` and `Bodies.restitution`."""

    gravity: Scalar = (0.0, 0.0, -10.0)
    floor_friction: Scalar = 0.3
    floor_restitution: Scalar = 0.5


class Collisions(NamedTuple):
    """What each body met since the previous frame, as arrays [T, N, N + 1]. The last column stands for the floor.

    Attributes:
        touched: Whether the two touched. Bodies affect each other in no other way. Sleeping bodies touch nothing.
        impulse: The summed impulse along the contacts' normals.
        point: With a further axis [3]: the mean of the contacts' places, weighted by impulse. It is 0 without one.
        normal: With a further axis [3]: the mean unit direction in which the row's body was pushed.
    """

    touched: Array
    impulse: Array
    point: Array
    normal: Array


class Trajectory(NamedTuple):
    """The course of a simulation, whose first frame is its start.

    Attributes:
        states: The state at each frame, with the first axis [T].
        collisions: What led up to each frame.
        overlap: [T, N], the deepest that each body was in another or in the floor, at any step since the last frame.
    """

    states: State
    collisions: Collisions
    overlap: Array
