"""The record that the motion task yields."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record


class Questions(Record):
    """A batch of clips from a `motion` task, with one question each. docs/motion.md defines every field.

    A clip has 33 frames, and every fourth is one of the nine that a question calls F0 to F8. In the shapes, F counts
    the frames that were rendered, O the object slots and N the pieces of furniture. The first two slots are the moving
    objects A and B.

    Attributes:
        question: The type of question, as an index of `task.vocabulary["question"]`. `task.texts` gives its text.
        window: The first and the last of the frames F0 to F8 that the question is about.
        targets: Whether the question is about A, and whether it is about B.
        references: How the question picks out A and B: −1 for an outline, or else in words alone, in the way that
            `task.vocabulary["reference"]` names.
        options: Indices of `task.vocabulary["option"]` in the order of their letters, padded with −1.
        answer: The right option, as an index of `task.vocabulary["option"]`.
        answer_index: The right option's place in `options`, so 0 for the letter A.
        margin: How far the example is from having another answer, in metres.
        images: The rendered frames, with the targets outlined. `sample` leaves them out, and `batch` adds them.
        masks: For each pixel, its object's slot plus 1, or 0 for the background. The furniture follows the slots.

    Examples:
        `jax.eval_shape` shows the fields of a batch without compiling the sampler.

        >>> import jax
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("motion/qa")
        >>> questions = jax.eval_shape(task.sample, np.arange(8))
        >>> isinstance(questions, svibjax.Questions), questions.options.shape, questions.camera_position.shape
        (True, (8, 6), (8, 33, 3))
    """

    index: UInt32[Array, "*batch 2"]
    valid: Bool[Array, "*batch"]
    fallback: Bool[Array, "*batch"]
    question: Int[Array, "*batch"]
    wording: Int[Array, "*batch"]
    window: Int[Array, "*batch 2"]
    targets: Bool[Array, "*batch 2"]
    references: Int[Array, "*batch 2"]
    options: Int[Array, "*batch 6"]
    answer: Int[Array, "*batch"]
    answer_index: Int[Array, "*batch"]
    group: Int[Array, "*batch"]
    cue: Int[Array, "*batch"]
    image_motion_index: Int[Array, "*batch"]
    traps: Bool[Array, "*batch 7"]
    margin: Float[Array, "*batch"]
    image_margin: Float[Array, "*batch"]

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
    color_names: Int[Array, "*batch O"]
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

    place: Int[Array, "*batch"]
    place_bounds: Float[Array, "*batch 2 2 3"]
    wall_color: Float[Array, "*batch 3"]
    furniture: Int[Array, "*batch N"]
    furniture_sizes: Float[Array, "*batch N 3"]
    furniture_positions: Float[Array, "*batch N 3"]
    furniture_yaws: Float[Array, "*batch N"]
    furniture_colors: Float[Array, "*batch N 2 3"]

    margin_pixels: Float[Array, "*batch"]
    frame_numbers: Int[Array, "*batch F"]
    images: Shaped[Array, "*batch F H W 3"]
    masks: UInt8[Array, "*batch F H W"]
    context_images: Shaped[Array, "*batch 33 H W 3"]
    context_masks: UInt8[Array, "*batch 33 H W"]
