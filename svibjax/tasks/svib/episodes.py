"""The record of SVIB episodes."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record

FRAMES = ("source", "target")


class Episodes(Record):
    """One episode, or a batch of them, with O objects and F factors. See docs/svib.md.

    The omni sets have no target. Only the 3D worlds have a camera and lights, and only CLEVRTex a ground.
    """

    index: UInt32[Array, "*B 2"]
    source_factors: Int[Array, "*B O F"]
    target_factors: Int[Array, "*B O F"]
    positions: Float[Array, "*B O 2"]
    camera: Float[Array, "*B 3"]
    lights: Float[Array, "*B 3 3"]
    ground: Int[Array, "*B"]
    valid: Bool[Array, "*B"]
    fallback: Bool[Array, "*B"]
    source: Shaped[Array, "*B H W 3"]
    target: Shaped[Array, "*B H W 3"]
    source_mask: UInt8[Array, "*B H W"]
    target_mask: UInt8[Array, "*B H W"]
