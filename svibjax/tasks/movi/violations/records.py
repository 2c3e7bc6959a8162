"""`ViolationClips`, the record of the examples of `movi/violations`."""

from jaxtyping import Array, Bool, Float, Int, UInt8

from svibjax.tasks.movi.records import Clips


class ViolationClips(Clips):
    """One clip of `movi/violations`, or a batch of them. It has the fields of `Clips`, and those below.

    A scene has two possible worlds, 0 and 1, that differ in one thing. A clip begins in one and ends in the same or in
    the other. Slot 0 has the *subject* of world 0, the object that the difference is about, and slot 1 that of world 1.
    Slot 2 has the wall, which is in world 0 alone, slots 3 to 6 the bystanders, and slots 7 and 8 the screens. A slot's
    object never changes: at the swap, one stops existing and another starts. Its poses run on through the whole clip.
    The `factors` are shape and colour, and the wall and the screens have mass 0, as nothing can push them.

    Attributes:
        possible: Whether the clip ends in the world in which it begins.
        principle: What the scene tests, as an index into `task.codes["principle"]`.
        difference: What its worlds differ in, as an index into `task.codes["difference"]`.
        worlds: [2]: the world before the swap, and the world from the swap on.
        swap_frame: The first frame of the ending. In the two frames before it, and in it and the next, all four clips
            of the scene show the same pictures.
        violation_frame: The first frame after the swap in which the centre of the subject is in view, or would be if
            the clip were possible. It is −1 in a possible clip.
        exists: [T, O]: whether each object exists in each frame.
        concealed: [T, O]: true where a screen hides all of a subject or the wall, and all of its shadow.
        projected_boxes: [T, O, 4]: the left, top, right and bottom of each object's 3D box in a square picture, from 0
            to 1. They are zeros if it does not exist, or its centre is outside the picture or behind a screen.
        stretches: [O, 3]: multiply each model's sides. They are a screen's width, thickness and height, and else ones.
        textures: [O]: indices into `task.codes["textures"]`.
        violation_mask: [H, W]: rendered. 1 where `violation_frame` shows the subject, or would show it if the clip were
            possible, and 0 elsewhere. It is all zeros in a possible clip.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> clips = svibjax.make("movi/violations", split="test", image_size=32).batch(np.arange(8))
        >>> clips.frames.shape, clips.violation_mask.shape
        ((8, 36, 32, 32, 3), (8, 32, 32))
        >>> clips.possible.reshape(2, 4).sum(axis=1).tolist()
        [2, 2]
    """

    possible: Bool[Array, "*B"]
    principle: Int[Array, "*B"]
    difference: Int[Array, "*B"]
    worlds: Int[Array, "*B 2"]
    swap_frame: Int[Array, "*B"]
    violation_frame: Int[Array, "*B"]
    exists: Bool[Array, "*B T O"]
    concealed: Bool[Array, "*B T O"]
    projected_boxes: Float[Array, "*B T O 4"]
    stretches: Float[Array, "*B O 3"]
    textures: Int[Array, "*B O"]
    violation_mask: UInt8[Array, "*B H W"]


# A record's fields are read from its own annotations, which Python does not inherit.
ViolationClips.__annotations__ = Clips.__annotations__ | ViolationClips.__annotations__
