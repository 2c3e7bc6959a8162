"""The record of SVIB episodes."""

from collections.abc import Mapping

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record
from svibjax.core.types import Tensor
from svibjax.tasks.rendering import SHARED_OUTPUTS

FRAMES = ("source", "target")
ROLLOUT = "frames"
# The factors and positions behind each image field. Where nothing moves, `positions` serves all of them.
DRAWN_FROM = {
    "source": ("source_factors", "positions"),
    "target": ("target_factors", "target_positions"),
    ROLLOUT: ("factors", "frame_positions"),
}


class Episodes(Record):
    """One episode, or a batch of them, with O objects and F factors. See docs/svib.md.

    The omni sets have no target. Only the 3D worlds have a camera and lights, and only CLEVRTex a ground.
    A rollout has T = steps + 1 frames, and only a rule that moves objects adds their later positions.
    """

    index: UInt32[Array, "*B 2"]
    source_factors: Int[Array, "*B O F"]
    target_factors: Int[Array, "*B O F"]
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
    """[T, O, F]: the factors of every step that one episode holds."""
    if "factors" in episode:
        return episode.factors
    return jnp.stack([episode[f"{name}_factors"] for name in FRAMES if f"{name}_factors" in episode])


def is_rendered(field: str) -> bool:
    is_input = any(field in names for names in DRAWN_FROM.values())
    return not is_input and field.startswith((*DRAWN_FROM, *SHARED_OUTPUTS))


def without_pixels(episodes: Mapping[str, Tensor]) -> Episodes:
    return Episodes({name: field for name, field in episodes.items() if not is_rendered(name)})
