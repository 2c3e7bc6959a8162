"""`Clips`, the record of MOVi's examples."""

from jaxtyping import Array, Bool, Float, Int, Shaped, UInt8, UInt32

from svibjax.core.records import Record
from svibjax.tasks.rendering import SHARED_OUTPUTS

TRACK_FIELDS = ("query_points", "target_points", "occluded", "track_objects")


class Clips(Record):
    """One clip of a MOVi task, or a batch of them, with T frames and O object slots (places that may be empty).

    The shapes below follow the batch axis. z is up, the floor is at z = 0, gravity is 10, and a frame lasts 1/12 s. As
    in Kubric, frame 0 comes one frame after the toss. An object's origin is its centre of mass. An empty slot has −1 in
    integer fields, the identity for a rotation, and otherwise zeros. F counts factors, N the frames that were rendered,
    and Q point tracks.

    Attributes:
        index: uint32 [2]: the clip's 64-bit index, as its upper and then its lower 32 bits.
        valid: False if the clip is invalid, for example because a counterfactual's object does not fit.
        object_present: [O]: false for an empty slot.
        tossed: [O]: false for an object that starts at rest on the floor, and for an empty slot.
        factors: [O, F]: each object's indices into `task.vocabulary`.
        variants: [O]: each object's 3D model, as an index into `task.codes["variants"]`.
        sizes: [O]: each object's scale. It is the side of a cube, and the longest side of an object in sets C to E.
        colors: [O, 3]: each object's main colour, in linear RGB.
        accent_colors: [O, 3, 3]: in sets C to E, the colours of each object's trim, skin and fur.
        masses: [O]: the objects' masses.
        frictions: [O]: their coefficients of friction. A contact has the product of its two bodies' coefficients.
        restitutions: [O]: their coefficients of restitution, which are multiplied likewise.
        positions: [T, O, 3]: the objects' centres of mass.
        rotations: [T, O, 3, 3]: take each object's own axes to the world's.
        velocities: [T, O, 3]: in units per second.
        angular_velocities: [T, O, 3]: about the world's axes, in radians per second.
        collisions: [T, O, O + 1]: the impulse with which each object and each other object, or in the last column the
            floor, pushed each other apart in the 1/12 s before each frame. It is 0 where they did not touch,
            and under an object that has not moved since it started at rest.
        collision_points: [T, O, O + 1, 3]: where they did so, as a mean that is weighted by impulse.
        collision_normals: [T, O, O + 1, 3]: the direction in which the row's object was pushed.
        contacts: [T, O, O + 1]: whether the two came close enough in that time to affect each other.
        overlaps: [T, O]: the deepest that each object sank into anything, at any of the solver's steps in that time.
        start_positions: [O, 3]: the positions at the toss.
        start_rotations: [O, 3, 3]: the rotations at the toss.
        start_velocities: [O, 3]: the velocities at the toss, when nothing spins.
        end_positions: [O, 3]: the positions one frame after the last, to which the last forward flow leads.
        end_rotations: [O, 3, 3]: the rotations at that time.
        camera_positions: [T, 3]: where the camera is.
        camera_targets: [T, 3]: the point at the centre of the picture.
        focal: The focal length, in image widths.
        lights: [4, 3]: in sets A and B, the positions of the key, back and fill lamps and the sun. All face the origin.
        floor_color: [3]: in sets A and B, in linear RGB.
        background: In sets C to E, an index into `task.codes["background"]`.
        terrain: [3]: in sets C to E, the scale, heading and offset of the background's pattern.
        sun: [3]: in sets C to E, the unit direction towards the sun.
        light: [2]: in sets C to E, the strengths of the sun and of the sky.
        frame_numbers: [N]: the numbers of the frames that were rendered.
        frames: [N, H, W, 3]: their images.
        frames_mask: [N, H, W]: 0 for the background, and i + 1 for the object in slot i.
        frames_depth: [N, H, W]: along the camera's z axis, and infinite in the sky. It and the fields below come only
            on request, through `outputs`.
        frames_normals: [N, H, W, 3]: unit vectors in the world.
        frames_forward_flow: [N, H, W, 2]: the pixels right and down that each point moves until the next frame.
        frames_backward_flow: [N, H, W, 2]: the same, to the frame before.
        frames_object_coordinates: [N, H, W, 3]: from 0 to 1 across the object's own box, and 0 on the background.
        frames_amodal_masks: [N, O, H, W]: where each object would show if the others were absent.
        frames_boxes_2d: [N, O, 4]: the left, top, right and bottom edges of each object's visible pixels.
        frames_boxes_3d: [N, O, 8, 3]: the world corners of each object's own box.
        intrinsics: [N, 3, 3]: from the output "camera_matrices", as in `svibjax.renderers.Frame`.
        camera_from_world: [N, 4, 4]: from the same output.
        query_points: [Q, 3]: from the output "tracks": the rendered frame, y and x at which each track is queried.
        target_points: [Q, N, 2]: each track's x and y in each frame.
        occluded: [Q, N]: whether the point is hidden, or outside the picture.
        track_objects: [Q]: the id in the mask of what each point lies on.

    Examples:
        >>> import numpy as np
        >>> import svibjax
        >>> clips = svibjax.make("movi/a", image_size=32).batch(np.arange(8))
        >>> clips.positions.shape, clips.collisions.shape, clips.frames.shape
        ((8, 24, 10, 3), (8, 24, 10, 11), (8, 24, 32, 32, 3))
    """

    index: UInt32[Array, "*B 2"]
    valid: Bool[Array, "*B"]
    object_present: Bool[Array, "*B O"]
    tossed: Bool[Array, "*B O"]
    factors: Int[Array, "*B O F"]
    variants: Int[Array, "*B O"]
    sizes: Float[Array, "*B O"]
    colors: Float[Array, "*B O 3"]
    accent_colors: Float[Array, "*B O 3 3"]
    masses: Float[Array, "*B O"]
    frictions: Float[Array, "*B O"]
    restitutions: Float[Array, "*B O"]
    positions: Float[Array, "*B T O 3"]
    rotations: Float[Array, "*B T O 3 3"]
    velocities: Float[Array, "*B T O 3"]
    angular_velocities: Float[Array, "*B T O 3"]
    collisions: Float[Array, "*B T O touched"]
    collision_points: Float[Array, "*B T O touched 3"]
    collision_normals: Float[Array, "*B T O touched 3"]
    contacts: Bool[Array, "*B T O touched"]
    overlaps: Float[Array, "*B T O"]
    start_positions: Float[Array, "*B O 3"]
    start_rotations: Float[Array, "*B O 3 3"]
    start_velocities: Float[Array, "*B O 3"]
    end_positions: Float[Array, "*B O 3"]
    end_rotations: Float[Array, "*B O 3 3"]
    camera_positions: Float[Array, "*B T 3"]
    camera_targets: Float[Array, "*B T 3"]
    focal: Float[Array, "*B"]
    lights: Float[Array, "*B 4 3"]
    floor_color: Float[Array, "*B 3"]
    background: Int[Array, "*B"]
    terrain: Float[Array, "*B 3"]
    sun: Float[Array, "*B 3"]
    light: Float[Array, "*B 2"]
    frame_numbers: Int[Array, "*B N"]
    frames: Shaped[Array, "*B N H W 3"]
    frames_mask: UInt8[Array, "*B N H W"]
    frames_depth: Float[Array, "*B N H W"]
    frames_normals: Float[Array, "*B N H W 3"]
    frames_forward_flow: Float[Array, "*B N H W 2"]
    frames_backward_flow: Float[Array, "*B N H W 2"]
    frames_object_coordinates: Float[Array, "*B N H W 3"]
    frames_amodal_masks: Bool[Array, "*B N O H W"]
    frames_boxes_2d: Int[Array, "*B N O 4"]
    frames_boxes_3d: Float[Array, "*B N O 8 3"]
    intrinsics: Float[Array, "*B N 3 3"]
    camera_from_world: Float[Array, "*B N 4 4"]
    query_points: Float[Array, "*B Q 3"]
    target_points: Float[Array, "*B Q N 2"]
    occluded: Bool[Array, "*B Q N"]
    track_objects: UInt8[Array, "*B Q"]


def is_rendered(field: str) -> bool:
    """Whether a field comes from rendering, as `frames`, `frames_mask` and `frame_numbers` do."""
    return field.startswith("frame") or field in (*SHARED_OUTPUTS, *TRACK_FIELDS)
