"""The record that the motion task yields."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record


class Questions(Record):
    """A batch of clips with one question each. Of the O object slots, A and B are first. See docs/motion.md."""

    index: UInt32[Array, "*batch 2"]
    valid: Bool[Array, "*batch"]
    fallback: Bool[Array, "*batch"]
    question: Int[Array, "*batch"]
    window: Int[Array, "*batch 2"]
    targets: Bool[Array, "*batch 2"]
    options: Int[Array, "*batch 6"]
    answer: Int[Array, "*batch"]
    answer_index: Int[Array, "*batch"]
    group: Int[Array, "*batch"]
    cue: Int[Array, "*batch"]
    image_motion_index: Int[Array, "*batch"]
    traps: Bool[Array, "*batch 7"]

    background_depth: Float[Array, "*batch"]
    group_measures: Float[Array, "*batch 3"]
    camera_shift: Float[Array, "*batch 3"]
    camera_turn: Float[Array, "*batch 2"]
    object_shift: Float[Array, "*batch 3"]
    ranges: Float[Array, "*batch 2"]
    separations: Float[Array, "*batch 2"]
    travels: Float[Array, "*batch 2"]

    categories: Int[Array, "*batch O"]
    variants: Int[Array, "*batch O"]
    sizes: Float[Array, "*batch O 3"]
    positions: Float[Array, "*batch 33 O 3"]
    rotations: Float[Array, "*batch 33 O 3 3"]
    camera_position: Float[Array, "*batch 33 3"]
    camera_rotation: Float[Array, "*batch 33 3 3"]
    focal: Float[Array, "*batch"]
    colors: Float[Array, "*batch O 4 3"]
    background: Int[Array, "*batch"]
    terrain: Float[Array, "*batch 3"]
    sun: Float[Array, "*batch 3"]
    light: Float[Array, "*batch 2"]

    frame_numbers: Int[Array, "*batch F"]
    images: Shaped[Array, "*batch F H W 3"]
    masks: UInt8[Array, "*batch F H W"]
    context_images: Shaped[Array, "*batch 33 H W 3"]
    context_masks: UInt8[Array, "*batch 33 H W"]
