"""The record of SVIB episodes."""

from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.tasks.rendering import SHARED_OUTPUTS

FRAMES = ("source", "target")
# The name of the image field that holds all steps of a rollout.
ROLLOUT = "frames"
# For each image field, the fields of factors and positions from which it is rendered. If the rule moves nothing,
# `positions` serves for all of them.
DRAWN_FROM = {
    "source": ("source_factors", "positions"),
    "target": ("target_factors", "target_positions"),
    ROLLOUT: ("factors", "frame_positions"),
}


class Episodes(Record):
    """One SVIB episode, or a batch of them: a source scene, and the target that a rule makes of it.

    The shapes below follow the batch axis. O is the number of object slots, F the number of factors, and T is the
    option `steps` plus 1. A field that does not apply is absent; an omni set (single images without a rule), for
    example, has no target. A *rollout* is an episode in which the rule is applied `steps` times.

    Attributes:
        index: uint32 [2]: the example's 64-bit index, as its upper and then its lower 32 bits.
        source_factors: [O, F]: each object's indices into `task.vocabulary`.
        target_factors: [O, F]: the factors after the rule is applied.
        object_present: [O]: which slots hold an object, in a world with several counts of objects. An absent object's
            factors are −1.
        positions: [O, 2]: x and y, in the unit square or on the 3D floor.
        target_positions: [O, 2]: the positions in the target, if the rule moves objects.
        factors: [T, O, F]: the factors at every step of a rollout.
        frame_positions: [T, O, 2]: the positions at every step of a rollout, if the rule moves objects.
        camera: [3]: the camera's position, in a 3D world.
        lights: [3, 3]: the positions of the key, back and fill lamps, in a 3D world.
        ground: The index of the ground's material, in a world with textured grounds such as CLEVRTex.
        valid: Whether a valid scene was found.
        fallback: Whether random placement failed, so that the objects stand at fixed, safe positions or, in a user's
            world, their factors were drawn again.
        source: [H, W, 3]: the source image.
        target: [H, W, 3]: the target image.
        source_mask: [H, W]: 0 for the background, and i + 1 for object i.
        target_mask: [H, W]: the target's mask, numbered in the same way.
        frames: [T, H, W, 3]: the images of a rollout.
        frames_mask: [T, H, W]: the masks of a rollout.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("svib/dsprites/S-A", image_size=32)
        >>> episodes = task.batch(np.arange(8))
        >>> episodes.source.shape, episodes["source_factors"].shape
        ((8, 32, 32, 3), (8, 2, 3))
        >>> shape = list(task.vocabulary).index("shape")  # this rule swaps the two objects' shapes
        >>> np.array_equal(episodes.target_factors[..., shape], episodes.source_factors[:, ::-1, shape])
        True
    """

    index: UInt32[Array, "*B 2"]
    source_factors: Int[Array, "*B O F"]
    target_factors: Int[Array, "*B O F"]
    object_present: Bool[Array, "*B O"]
    positions: Float[Array, "*B O 2"]
    target_positions: Float[Array, "*B O 2"]
    factors: Int[Array, "*B T O F"]
    frame_positions: Float[Array, "*B T O 2"]
    camera: Float[Array, "*B 3"]
    lights: Float[Array, "*B 3 3"]
    ground: Int[Array, "*B"]
    valid: Bool[Array, "*B"]
    fallback: Bool[Array, "*B"]
    source: Shaped[Array, "*B H W 3"]
    target: Shaped[Array, "*B H W 3"]
    source_mask: UInt8[Array, "*B H W"]
    target_mask: UInt8[Array, "*B H W"]
    frames: Shaped[Array, "*B T H W 3"]
    frames_mask: UInt8[Array, "*B T H W"]


def factors_by_step(episode: Episodes) -> Array:
    """The factors [T, O, F] of every frame of one episode: its rollout, or else its source and any target."""
    if "factors" in episode:
        return episode.factors
    return jnp.stack([episode[f"{name}_factors"] for name in FRAMES if f"{name}_factors" in episode])


def is_rendered(field: str) -> bool:
    """Whether a field comes from the renderer, as `source_mask` does and `source_factors` does not."""
    is_input = any(field in names for names in DRAWN_FROM.values())
    return not is_input and field.startswith((*DRAWN_FROM, *SHARED_OUTPUTS))


def without_pixels(episodes: Mapping[str, Tensor]) -> Episodes:
    return Episodes({name: field for name, field in episodes.items() if not is_rendered(name)})
