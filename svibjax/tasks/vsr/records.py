"""The record that the caption tasks yield."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record

SLOTS = 9
TWIN, MARK, OBSERVER = 3, 6, 8
"""The slots of the other couple's subject, of the mark that the caption names, and of the observer."""


class Captions(Record):
    """A batch of captioned pictures from a `vsr` task. docs/captions.md defines every field.

    A picture shows two *couples*, each of a subject and an object, and the caption names one of them. A couple may also
    have a *prop*: an unnamed third object that its relation needs, such as the rod in "connected to". The O = 9 object
    slots are the named couple's subject, object and prop, then the other couple's, and then the *landmarks* by which a
    caption may tell like subjects apart: two marks and an observer. In the shapes, P counts the boxes round one
    object's parts, N the pieces of furniture, and L the tokens.

    Attributes:
        tokens: The caption, as indices of `task.vocabulary["token"]`, padded with 0. `task.captions` gives its text.
        label: Whether the caption is true of the picture.
        subject: The subject, as an index of `task.vocabulary["noun"]`.
        relation: The relation, as an index of `task.vocabulary["relation"]`.
        object: The object, as an index of `task.vocabulary["noun"]`.
        true_in: The frame of reference that the caption names (whose left or front it means), as an index of
            `task.vocabulary["true_in"]`.
        cue: What tells the subject from the other couple's, as an index of `task.vocabulary["cue"]`.
        wording: Which of a relation's four wordings the caption has. The last, 3, occurs only in `test`.
        margin: How far the scene is from having the other label, in metres.
        image_margin: That length at the subject's distance from the camera, as a share of the image's shorter side.
        margin_pixels: The same in pixels. `render` and `batch` add it.
        pair: A number that is shared by the two rows that have the same caption and opposite labels. It has 64 bits,
            stored as two uint32 values with the upper half first.
        image: The picture. `sample` leaves it out, and `render` and `batch` add it.
        mask: For each pixel, its object's slot plus 1, or 0 for the background. Furniture has values above O.

    Examples:
        Here `captions` is a folder that `svibjax.export` wrote.

        >>> import svibjax
        >>> examples = svibjax.load("captions")
        >>> first, second = examples[0], examples[1]
        >>> isinstance(first, svibjax.Captions), bool(first.label), bool(second.label)
        (True, True, False)
        >>> examples.task.captions(first)
        ['The vase is left of the plank.']
    """

    index: UInt32[Array, "*batch 2"]
    pair: UInt32[Array, "*batch 2"]
    valid: Bool[Array, "*batch"]
    fallback: Bool[Array, "*batch"]
    tokens: Int[Array, "*batch L"]
    label: Bool[Array, "*batch"]
    subject: Int[Array, "*batch"]
    relation: Int[Array, "*batch"]
    object: Int[Array, "*batch"]
    true_in: Int[Array, "*batch"]
    cue: Int[Array, "*batch"]
    wording: Int[Array, "*batch"]
    measures: Float[Array, "*batch 2"]
    limits: Float[Array, "*batch 2"]
    margin: Float[Array, "*batch"]
    image_margin: Float[Array, "*batch"]
    categories: Int[Array, "*batch O"]
    variants: Int[Array, "*batch O"]
    sizes: Float[Array, "*batch O 3"]
    positions: Float[Array, "*batch O 3"]
    rotations: Float[Array, "*batch O 3 3"]
    facing: Float[Array, "*batch 2 3"]
    part_centers: Float[Array, "*batch 2 P 3"]
    part_sizes: Float[Array, "*batch 2 P 3"]
    part_kinds: Int[Array, "*batch 2 P"]
    seats: Float[Array, "*batch 2 2 3"]
    cavities: Float[Array, "*batch 2 2 3"]
    camera_position: Float[Array, "*batch 3"]
    camera_rotation: Float[Array, "*batch 3 3"]
    focal: Float[Array, "*batch"]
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

    image: Shaped[Array, "*batch H W 3"]
    mask: UInt8[Array, "*batch H W"]
    margin_pixels: Float[Array, "*batch"]
