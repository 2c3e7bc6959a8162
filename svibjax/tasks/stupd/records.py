"""The record that the STUPD tasks yield."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record
from svibjax.tasks.stupd.labels.intervals import TEMPORAL
from svibjax.tasks.stupd.vocabulary import SPATIAL

_WHOLE_EXAMPLE = ("index", "valid", "labels", "drawn_for", "present")  # the fields that have no stream axis
STREAMS = "ABC"


class Clips(Record):
    """A batch of stills or clips from a STUPD task. docs/stupd.md defines every field.

    In the shapes, T counts a clip's frames, F the frames that were rendered, O the object slots, N the slots for
    furniture and P the boxes round an object's parts. `*B` is the batch's own axes. An example of `stupd/temporal` has
    up to three videos, the *streams* A, B and C, so there `*batch` is [*B, 3]; elsewhere it is `*B`.

    Attributes:
        relation: The spatial sense (one meaning of a preposition), as an index of `task.vocabulary["relation"]`. It is
            the label of a spatial task.
        subject: The subject's category, as an index of `task.vocabulary["category"]`.
        object: The object's category, or −1 if the sense has no object.
        dynamic: True for a clip, and false for a still.
        named_color: Among look-alikes, the colour of the subject or of its landmark, as an index of
            `task.vocabulary["color_name"]`. Otherwise −1.
        landmark: The category of the object to which the subject is nearer than its look-alikes are, or −1.
        margin: In the spatial tasks only: how far the example is from having another answer, in metres.
        labels: In `stupd/temporal` only: which of the ten `task.vocabulary["labels"]` hold.
        intervals: In `stupd/temporal` only: each stream's start and exclusive end, on a timeline of 150 frames.
        images: The rendered frames. `sample` leaves them out, and `render` and `batch` add them.
        masks: For each pixel, its object's slot plus 1, or 0 for the background.

    Examples:
        `jax.eval_shape` shows the fields of a batch without compiling the sampler.

        >>> import jax
        >>> import numpy as np
        >>> import svibjax
        >>> task = svibjax.make("stupd/dynamic")
        >>> clips = jax.eval_shape(task.sample, np.arange(8))
        >>> isinstance(clips, svibjax.Clips), clips.relation.shape, clips.positions.shape
        (True, (8,), (8, 30, 10, 3))
    """

    index: UInt32[Array, "*B 2"]
    valid: Bool[Array, "*B"]
    fallback: Bool[Array, "*batch"]
    relation: Int[Array, "*batch"]
    subject: Int[Array, "*batch"]
    object: Int[Array, "*batch"]
    dynamic: Bool[Array, "*batch"]
    named_color: Int[Array, "*batch"]
    landmark: Int[Array, "*batch"]
    margin: Float[Array, "*B"]
    image_margin: Float[Array, "*B"]
    margin_pixels: Float[Array, "*B"]
    roles: Int[Array, "*batch O"]
    categories: Int[Array, "*batch O"]
    variants: Int[Array, "*batch O"]
    sizes: Float[Array, "*batch O 3"]
    masses: Float[Array, "*batch 2"]
    part_centers: Float[Array, "*batch 2 P 3"]
    part_sizes: Float[Array, "*batch 2 P 3"]
    part_rotations: Float[Array, "*batch 2 P 3 3"]
    cavity: Float[Array, "*batch 2 3"]
    positions: Float[Array, "*batch T O 3"]
    rotations: Float[Array, "*batch T O 3 3"]
    projected_boxes: Float[Array, "*batch T O 4"]
    camera_position: Float[Array, "*batch T 3"]
    camera_rotation: Float[Array, "*batch T 3 3"]
    focal: Float[Array, "*batch"]
    seconds: Float[Array, "*batch"]
    colors: Float[Array, "*batch O 4 3"]
    color_names: Int[Array, "*batch O"]
    place: Int[Array, "*batch"]
    place_bounds: Float[Array, "*batch 2 2 3"]
    wall_color: Float[Array, "*batch 3"]
    furniture: Int[Array, "*batch N"]
    furniture_sizes: Float[Array, "*batch N 3"]
    furniture_positions: Float[Array, "*batch N 3"]
    furniture_yaws: Float[Array, "*batch N"]
    furniture_colors: Float[Array, "*batch N 2 3"]
    background: Int[Array, "*batch"]
    terrain: Float[Array, "*batch 3"]
    sun: Float[Array, "*batch 3"]
    light: Float[Array, "*batch 2"]

    labels: Bool[Array, "*B 10"]
    drawn_for: Int[Array, "*B"]
    intervals: Int[Array, "*B 3 2"]

    frame_numbers: Int[Array, "*batch F"]
    frame_valid: Bool[Array, "*batch F"]
    images: Shaped[Array, "*batch F H W 3"]
    masks: UInt8[Array, "*batch F H W"]
    videos: UInt8[Array, "*batch 150 H W 3"]
    boxes_2d: Int[Array, "*batch F slots 4"]


def relation_of(example: Clips) -> str:
    """The name of the spatial sense or the temporal relation that one example was drawn for."""
    return TEMPORAL[example.drawn_for] if "intervals" in example else SPATIAL[example.relation]


def streams_of(example: Clips) -> dict[str, Clips]:
    """Split one temporal example into the streams that it has, by letter. A spatial example is one stream named ""."""
    if "intervals" not in example:
        return {"": example}
    fields = Clips({name: field for name, field in example.items() if name not in _WHOLE_EXAMPLE})
    return {name: fields.select(row) for row, name in enumerate(STREAMS) if example.relation[row] >= 0}
